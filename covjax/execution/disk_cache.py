"""Compiled programs on disk. JAX reads and writes them, and this module keeps their folder sound.

JAX never replaces a damaged entry. Its own size limit reads the whole folder for each new entry,
and fails on entries that were written without a limit.
"""

import contextlib
import os
from pathlib import Path

import jax
from jax._src.compilation_cache import decompress_executable

from covjax.cache import cache_dir

# This leaves room for a few thousand programs. A judgement.
MAX_BYTES = 2**29


def enable() -> None:
    """Keep compiled programs in the cache folder, unless the user has given JAX a folder."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(_folder()))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    tidy()


def tidy() -> None:
    """Delete the entries that are damaged, and the least recently used beyond `MAX_BYTES`."""
    folder = _folder()
    if jax.config.values["jax_compilation_cache_dir"] != str(folder):
        return
    # The folder may be missing or read-only, or another process may be tidying it.
    with contextlib.suppress(OSError):
        stamp = folder / "checked"
        checked = stamp.stat().st_mtime if stamp.exists() else 0
        entries = [entry for entry in os.scandir(folder) if entry.name.endswith("-cache")]
        total = 0
        for entry in sorted(entries, key=_last_use, reverse=True):
            total += entry.stat().st_size
            if total > MAX_BYTES or (_last_use(entry) >= checked and _is_damaged(entry)):
                os.unlink(entry)
        stamp.touch()


def _folder() -> Path:
    return cache_dir() / "compiled"


def _last_use(entry: os.DirEntry) -> float:
    return max(entry.stat().st_atime, entry.stat().st_mtime)


def _is_damaged(entry: os.DirEntry) -> bool:
    content = Path(entry).read_bytes()
    try:
        return not decompress_executable(content)
    except Exception:  # its type depends on the compressor that JAX has found
        return True
