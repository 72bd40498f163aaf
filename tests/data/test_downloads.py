import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from covjax.cache import cache_dir
from covjax.data.downloads import PublishedFile, fetch, github_url, is_at_hand
from covjax.errors import InputError

CONTENT = b"district,cases\r\n" + b"01001,3\r\n" * 1000


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        fault = self.server.fault if self.server.requests <= self.server.lasting else ""
        if fault == "hung up":
            return
        self.send_response({"gone": 404, "busy": 503}.get(fault, 200))
        if fault != "cut without a length":
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        body = CONTENT.replace(b"3", b"4") if fault == "altered" else CONTENT
        self.wfile.write(body[:5000] if fault.startswith("cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("covjax.data.downloads._PAUSES", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.fault, server.lasting = 0, "", 100
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def file(server):
    url = f"http://127.0.0.1:{server.server_port}/counts.csv"
    return PublishedFile("land", "counts.csv", url, hashlib.sha256(CONTENT).hexdigest(), "", "")


@pytest.fixture(autouse=True)
def cached(tmp_path, monkeypatch):
    monkeypatch.setenv("COVJAX_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("COVJAX_DATA_DIR", raising=False)
    return tmp_path / "cache" / "data" / "land" / "counts.csv"


@pytest.fixture
def mirrored(tmp_path, monkeypatch):
    monkeypatch.setenv("COVJAX_DATA_DIR", str(tmp_path / "mirror"))
    (tmp_path / "mirror" / "land").mkdir(parents=True)
    return tmp_path / "mirror" / "land" / "counts.csv"


def test_downloads_once(server, file, cached, capfd):
    assert not is_at_hand(file)
    assert fetch(file) == fetch(file) == cached
    assert cached.read_bytes() == CONTENT
    assert is_at_hand(file)
    assert server.requests == 1
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("fault", ["hung up", "gone", "cut", "cut without a length", "altered"])
def test_failed_download_leaves_nothing_and_says_what_to_do(server, file, cached, fault):
    server.fault = fault
    with pytest.raises(InputError) as failure:
        fetch(file)
    for needed in (file.url, str(cached), file.sha256, "COVJAX_DATA_DIR"):
        assert needed in str(failure.value)
    assert list(cached.parent.iterdir()) == []

    server.fault = ""
    assert fetch(file).read_bytes() == CONTENT


@pytest.mark.parametrize("fault", ["hung up", "busy", "cut", "cut without a length"])
def test_a_passing_failure_is_tried_again(server, file, fault):
    server.fault, server.lasting = fault, 2
    assert fetch(file).read_bytes() == CONTENT
    assert server.requests == 3


def test_a_missing_file_is_asked_for_once(server, file):
    server.fault = "gone"
    with pytest.raises(InputError, match="404"):
        fetch(file)
    assert server.requests == 1


def test_colleagues_can_read_a_download(file):
    before = os.umask(0o022)
    try:
        assert fetch(file).stat().st_mode & 0o777 == 0o644
    finally:
        os.umask(before)


def test_damaged_cache_is_replaced(file, cached):
    fetch(file).write_bytes(CONTENT[:-1])
    assert not is_at_hand(file)
    assert fetch(file).read_bytes() == CONTENT


def test_mirror_needs_neither_network_nor_cache(server, file, mirrored):
    mirrored.write_bytes(CONTENT)
    assert is_at_hand(file)
    assert fetch(file) == mirrored
    assert server.requests == 0
    assert not cache_dir().exists()


def test_wrong_file_in_the_mirror_is_refused_and_left_alone(server, file, mirrored):
    converted = CONTENT.replace(b"\r\n", b"\n")
    mirrored.write_bytes(converted)
    assert not is_at_hand(file)
    with pytest.raises(InputError, match="not the published") as failure:
        fetch(file)
    assert str(mirrored) in str(failure.value)
    assert mirrored.read_bytes() == converted
    assert server.requests == 0


def test_what_the_mirror_lacks_goes_to_the_cache(server, file, mirrored, cached):
    server.fault = "gone"
    with pytest.raises(InputError) as failure:
        fetch(file)
    assert str(mirrored) in str(failure.value)

    server.fault = ""
    assert fetch(file) == cached
    assert list(mirrored.parent.iterdir()) == []


def test_unusable_paths_are_the_users_to_fix(file, mirrored):
    cache_dir().write_text("a file where the folder should be")
    with pytest.raises(InputError, match="Not a directory"):
        fetch(file)
    mirrored.mkdir()
    with pytest.raises(InputError, match="Cannot read"):
        fetch(file)


def test_empty_cache_variable_does_not_mean_the_working_folder(monkeypatch):
    monkeypatch.setenv("COVJAX_CACHE_DIR", "")
    assert cache_dir().is_absolute()
    assert "covjax" in cache_dir().parts


def test_github_address_escapes_spaces():
    url = github_url("owner/repo", "abc", "data/United Kingdom.csv")
    assert url == "https://raw.githubusercontent.com/owner/repo/abc/data/United%20Kingdom.csv"
