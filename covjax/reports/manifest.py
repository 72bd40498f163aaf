"""`manifest.json`: how a run was made, and the proof that covjax wrote each of its files."""

import hashlib
import json
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import covjax
from covjax.saving import FORMAT_VERSION

MANIFEST = "manifest.json"

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "pandas")
# What Finder and Explorer leave in any folder that they show.
_LITTER = re.compile(r"(?i)\.DS_Store|\._.*|Thumbs\.db|desktop\.ini")
# FAT, the coarsest file system, keeps times to two seconds.
_CLOCK_SECONDS = 2


def describe(folder: Path, about: Mapping[str, Any]) -> dict[str, Any]:
    """The manifest of a finished `folder`: `about`, with versions and each file's SHA-256."""
    versions = {"python": platform.python_version(), "covjax": covjax.__version__}
    versions |= {name: version(name) for name in _LIBRARIES}
    files = {name: _sha256(path) for name, path in contents(folder).items()}
    return {"format_version": FORMAT_VERSION, **about, "versions": versions, "files": files}


def contents(folder: Path) -> dict[str, Path]:
    """The files, links and empty folders at any depth, by their names within `folder`."""
    return {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"))
        if not _LITTER.fullmatch(path.name)
        and (path.is_symlink() or not path.is_dir() or not any(path.iterdir()))
    }


def listed_files(folder: Path) -> dict[str, str | None] | None:
    """The files that covjax wrote there, with their hashes. None if the folder is no run."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if "covjax" not in manifest["versions"]:
            return None
        files = manifest["files"]
        return dict.fromkeys(files) if manifest["format_version"] == 1 else dict(files)
    except (OSError, ValueError, KeyError, TypeError):
        return None


def foreign_files(folder: Path, listed: Mapping[str, str | None]) -> list[str]:
    """What has been added to a run, or changed in it, since covjax wrote it."""

    def is_own(name: str, path: Path) -> bool:
        if path.is_dir() and not path.is_symlink():
            return any(file.startswith(f"{name}/") for file in listed)
        if name not in listed or path.is_symlink() or not path.is_file():
            return False
        if listed[name] is None:  # format 1 has no hashes, but its manifest was written last
            return path.stat().st_mtime <= (folder / MANIFEST).stat().st_mtime + _CLOCK_SECONDS
        return _sha256(path) == listed[name]

    files = contents(folder)
    return [name for name, path in files.items() if name != MANIFEST and not is_own(name, path)]


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
