"""Published files: found in the mirror or the cache, or downloaded, and always checked by hash."""

import hashlib
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from covjax.cache import cache_dir
from covjax.errors import InputError
from covjax.writing import whole

# Seconds before each further try. They are short, since someone offline waits for every file.
_PAUSES = (0.5, 2.0)


class PublishedFile(NamedTuple):
    """One version of a public file. It lies at `folder/name` in the mirror and in the cache."""

    folder: str
    name: str
    url: str
    sha256: str
    publisher: str
    licence: str


def github_url(repository: str, commit: str, path: str) -> str:
    """The address of a file as it was at one commit."""
    return f"https://raw.githubusercontent.com/{repository}/{commit}/{quote(path)}"


def fetch(file: PublishedFile) -> Path:
    """The path of a checked copy: the mirror's, the cache's, or a fresh download into the cache.

    The mirror, named by `COVJAX_DATA_DIR`, is only read, so a wrong file in it is an error.
    A wrong file in the cache is downloaded again.
    """
    mirrored = _mirror_path(file)
    if mirrored and mirrored.exists():
        if not _is_copy(mirrored, file):
            raise InputError(
                f"{mirrored} is not the published {file.name}, whose SHA-256 is {file.sha256}. "
                f"Replace it with an unchanged copy of {file.url}"
            )
        return mirrored
    cached = _cache_path(file)
    if not _is_copy(cached, file):
        _download(file, cached)
    return cached


def is_at_hand(file: PublishedFile) -> bool:
    """Whether `fetch` would succeed without the network."""
    mirrored = _mirror_path(file)
    return _is_copy(mirrored if mirrored and mirrored.exists() else _cache_path(file), file)


def _mirror_path(file: PublishedFile) -> Path | None:
    mirror = os.environ.get("COVJAX_DATA_DIR")
    return Path(mirror).expanduser() / file.folder / file.name if mirror else None


def _cache_path(file: PublishedFile) -> Path:
    return cache_dir() / "data" / file.folder / file.name


def _is_copy(path: Path, file: PublishedFile) -> bool:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() == file.sha256
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _download(file: PublishedFile, path: Path) -> None:
    import pooch

    print(f"Downloading {file.url}", file=sys.stderr)
    for pause in (*_PAUSES, None):
        try:
            with whole(path) as draft:
                pooch.HTTPDownloader()(file.url, str(draft), None)
                if not _is_copy(draft, file):  # as when a transfer of unstated length breaks off
                    raise ConnectionError("what arrived has a different SHA-256")
            return
        except OSError as error:
            if pause is None or not _may_pass(error):
                raise _unavailable(file, cause=str(error)) from error
            time.sleep(pause)


def _may_pass(error: OSError) -> bool:
    """A broken connection or a busy server may. A missing file or a full disk will not."""
    if (response := getattr(error, "response", None)) is not None:
        return response.status_code in (408, 429) or response.status_code >= 500
    return error.errno is None  # only the errors of this machine's own disk have a number


def _unavailable(file: PublishedFile, cause: str) -> InputError:
    mirrored = (
        _mirror_path(file) or f"{file.folder}/{file.name} in a folder named by COVJAX_DATA_DIR"
    )
    return InputError(
        f"There is no intact copy of {file.name} here, and downloading it failed.\n"
        f"  Get it from  {file.url}\n"
        f"  Save it as   {_cache_path(file)}\n"
        f"  or as        {mirrored}\n"
        f"  SHA-256      {file.sha256}\n"
        f"  Cause        {cause}"
    )
