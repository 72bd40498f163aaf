"""Run folders. A run is built in a hidden folder beside its place, and appears in one rename."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

import covjax
from covjax.data import write_csv
from covjax.errors import InputError
from covjax.options import option
from covjax.reports import manifest
from covjax.reports.page import write_page
from covjax.reports.report import Report, plain
from covjax.saving import save
from covjax.writing import whole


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
        identity = plain({**identity, "covjax version": covjax.__version__})
        record = self.work / "identity.json"
        if resume and self.chunks.exists():
            before = json.loads(record.read_bytes())
            if changed := [
                key for key in before | identity if before.get(key) != identity.get(key)
            ]:
                raise InputError(
                    f"Cannot resume {self.folder}; changed since it began: {', '.join(changed)}. "
                    f"Repeat the earlier command, or leave out {option('resume', True)} to start "
                    "again."
                )
            return
        shutil.rmtree(self.chunks, ignore_errors=True)
        _write_json(identity, record)

    def publish(self, report: Report, about: Mapping[str, Any]) -> None:
        """Write the run, with `about` in its manifest, and put it in its place."""
        with whole(self.folder, folder=True, scratch=self.work) as results:
            _write_json(report.summary, results / "summary.json")
            if report.model is not None:
                save(report.model, results)
            # Drawing holds the interpreter's lock and writing tables does not, so they overlap.
            with ThreadPoolExecutor(1) as pool:
                written = pool.submit(_write_files, report, results)
                write_page(report, results)
                written.result()
            _write_json(manifest.describe(results, about), results / manifest.MANIFEST)
            _check_free(self.folder, self.overwrite)  # again: training may have taken hours
        shutil.rmtree(self.chunks, ignore_errors=True)


@contextlib.contextmanager
def draft(out: Path | None, name: str, overwrite: bool) -> Iterator[Draft]:
    """Claim `out`, or else the first free one of runs/NAME, runs/NAME-2, …

    If the run breaks off, its finished chunks stay for `--resume`.
    """
    numbered = (Path("runs", name + f"-{n}" * (n > 1)) for n in itertools.count(1))
    for folder in [out] if out else (folder for folder in numbered if not folder.exists()):
        run = Draft(folder.expanduser().resolve(), overwrite)
        try:
            _check_free(run.folder, overwrite)
            run.work.mkdir(0o700, parents=True, exist_ok=True)  # the run's folder may be private
            lock = filelock.FileLock(run.work / "lock").acquire(blocking=False)
            break
        except filelock.Timeout:
            if out:
                raise InputError(
                    f"Another covjax is writing to {out}. Choose another {option('folder')}."
                ) from None
        except OSError as error:
            raise InputError(
                f"Cannot write {folder}: {error.strerror}. Choose another {option('folder')}."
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
        raise InputError(f"{folder} is a file. Name a folder with {option('folder')}.")
    if folder == Path.cwd() or os.path.ismount(folder):
        raise InputError(f"A run cannot replace {folder} itself. Name a new folder inside it.")
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise InputError(f"You may not write to {folder}. Choose another {option('folder')}.")
    if not manifest.contents(folder):
        return
    listed = manifest.listed_files(folder)
    if listed is None:
        raise InputError(
            f"{folder} is not empty, and is no covjax run. Choose another {option('folder')}."
        )
    if not overwrite:
        raise InputError(
            f"{folder} holds a finished run. Choose another {option('folder')}, or add "
            f"{option('overwrite', True)}."
        )
    if foreign := manifest.foreign_files(folder, listed):
        raise InputError(
            f"{folder} holds {foreign[0]}, which was added or changed after covjax wrote the run. "
            f"Move it away, or choose another {option('folder')}."
        )


def _write_files(report: Report, folder: Path) -> None:
    for name, content in report.files.items():
        if not (isinstance(content, bytes) or name.endswith(".parquet")):
            write_csv(content, folder / name)
            continue
        with whole(folder / name) as file:
            if isinstance(content, bytes):
                file.write_bytes(content)
            else:
                # Measurements seldom repeat, so a dictionary of them would only cost time.
                labels = list(content.select_dtypes(exclude=float))
                content.to_parquet(file, compression=None, use_dictionary=labels)


def _write_json(value: Any, path: Path) -> None:
    with whole(path) as file:
        file.write_text(json.dumps(plain(value), indent=2) + "\n", encoding="utf-8")
