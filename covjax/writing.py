"""The one way to write: a file or folder appears whole, or not at all."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def whole(
    path: str | os.PathLike, *, folder: bool = False, scratch: Path | None = None
) -> Iterator[Path]:
    """Give an empty draft to fill, which takes the place of `path` if the block succeeds.

    Whatever is at `path` is replaced, so the caller checks that it may be. The draft has that
    one's permissions, or else those of any new file there. With `folder`, it is a folder.
    It is hidden beside `path`, or in `scratch`, which must be on the same file system.
    """
    if not folder and os.path.exists(path) and not os.path.isfile(path):
        yield Path(path)  # a pipe or a device, which must stay in its place
        return
    path = Path(os.path.realpath(path))  # so that a link goes on pointing to it
    path.parent.mkdir(parents=True, exist_ok=True)
    place = scratch or path.parent
    with tempfile.TemporaryDirectory("", ".covjax-", place, ignore_cleanup_errors=True) as hidden:
        draft = Path(hidden, "new")
        if folder:
            draft.mkdir()
        else:
            draft.touch()
        if path.exists():
            _copy_permissions(path, draft)
        yield draft
        for file in draft.rglob("*") if folder else [draft]:
            _flush(file)
        if folder and path.exists():
            _swap_folders(draft, path, aside=Path(hidden, "old"))
        else:
            draft.replace(path)


def _copy_permissions(source: Path, draft: Path) -> None:
    """The owner and group, as far as this user may give them, then the mode and access lists."""
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(draft, -1, source.stat().st_gid)
            os.chown(draft, source.stat().st_uid, -1)
    with contextlib.suppress(OSError):  # some file systems have no permissions to set
        shutil.copystat(source, draft)


def _flush(path: Path) -> None:
    """Force a file onto the disk, or a power cut could leave it with zeros for its content."""
    if path.is_file():
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _swap_folders(draft: Path, path: Path, aside: Path) -> None:
    """No rename replaces a folder that holds files, so the old one steps aside first."""
    try:
        path.rename(aside)
        draft.rename(path)
    finally:
        if not path.exists():
            aside.rename(path)
