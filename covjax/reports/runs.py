"""Run folders. A run is built in a hidden folder beside its place, and appears in one rename."""

import contextlib
import itertools
import json
import os
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from covjax.data import write_csv
from covjax.errors import InputError
from covjax.reports.page import write_page
from covjax.reports.report import Report, plain
from covjax.saving import FORMAT_VERSION, save

_LIBRARIES = ("covjax", "jax", "jaxlib", "flax", "optax", "numpy", "scipy", "pandas")
# What Finder and Explorer leave in any folder that they show.
_LITTER = re.compile(r"(?i)\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")


@dataclass
class Draft:
    """A run under way. `folder` is where it will appear."""

    folder: Path
    overwrite: bool

    @property
    def work(self) -> Path:
        return self.folder.with_name(f".{self.folder.name}.partial")

    @property
    def chunks(self) -> Path:
        return self.work / "chunks"

    def begin(self, identity: Mapping[str, Any], resume: bool) -> None:
        """Start afresh, or with `resume` keep the chunks of a run of the same `identity`."""
        identity = plain({**identity, "covjax version": version("covjax")})
        record = self.work / "identity.json"
        if resume and self.chunks.exists():
            before = json.loads(record.read_bytes())
            if changed := [
                key for key in before | identity if before.get(key) != identity.get(key)
            ]:
                raise InputError(
                    f"Cannot resume {self.folder}; changed since it began: {', '.join(changed)}. "
                    "Repeat the earlier command, or leave out --resume to start again."
                )
            return
        shutil.rmtree(self.chunks, ignore_errors=True)
        _write_json(identity, record)

    def publish(self, report: Report, manifest: Mapping[str, Any]) -> None:
        results = self.work / "results"
        shutil.rmtree(results, ignore_errors=True)
        results.mkdir()
        _write_json(report.summary, results / "summary.json")
        for name, table in report.files.items():
            write_csv(table, results / name)
        if report.model is not None:
            save(report.model, results)
        write_page(report, results)
        versions = {"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
        about = {"format_version": FORMAT_VERSION, **manifest, "versions": versions}
        _write_json(about | {"files": _files(results)}, results / "manifest.json")
        _check_free(self.folder, self.overwrite)  # again: training may have taken hours
        if self.folder.exists():
            shutil.rmtree(self.work / "replaced", ignore_errors=True)
            self.folder.rename(self.work / "replaced")
        results.rename(self.folder)
        shutil.rmtree(self.chunks, ignore_errors=True)


@contextlib.contextmanager
def draft(out: Path | None, name: str, overwrite: bool) -> Iterator[Draft]:
    """Claim `out`, or else the first free one of runs/NAME, runs/NAME-2, …

    If the run breaks off, its finished chunks stay for `--resume`.
    """
    numbered = (Path("runs", name + f"-{n}" * (n > 1)) for n in itertools.count(1))
    for folder in [out] if out else (folder for folder in numbered if not folder.exists()):
        run = Draft(folder.expanduser().resolve(), overwrite)
        _check_free(run.folder, overwrite)
        try:
            run.work.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(run.work / "lock").acquire(blocking=False)
            break
        except filelock.Timeout:
            if out:
                raise InputError(
                    f"Another covjax is writing to {out}. Choose another --out."
                ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write {folder}: {error.strerror}. Choose another --out."
            ) from None
    try:
        with lock:
            yield run
    finally:
        if not run.chunks.exists():
            shutil.rmtree(run.work, ignore_errors=True)


def _check_free(folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. --out names a folder.")
    if folder == Path.cwd() or os.path.ismount(folder):
        raise InputError(f"A run cannot replace {folder} itself. Name a new folder inside it.")
    if all(_LITTER.fullmatch(path.name) for path in folder.iterdir()):
        return
    try:
        own = {"manifest.json", *json.loads((folder / "manifest.json").read_bytes())["files"]}
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is not empty. Name a new folder with --out.") from None
    if not overwrite:
        raise InputError(
            f"{folder} holds a finished run. Choose another --out, or add --overwrite."
        )
    if foreign := sorted(set(_files(folder)) - own):
        raise InputError(
            f"{folder} holds {foreign[0]}, which covjax did not write. Move it away, or choose "
            "another --out."
        )


def _files(folder: Path) -> list[str]:
    files = (p for p in folder.rglob("*") if not (p.is_dir() or _LITTER.fullmatch(p.name)))
    return sorted(file.relative_to(folder).as_posix() for file in files)


def _write_json(value: Any, path: Path) -> None:
    path.write_text(json.dumps(plain(value), indent=2) + "\n", encoding="utf-8")
