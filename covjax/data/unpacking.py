"""A file's bytes, out of whatever it was compressed with. Content decides, not the extension."""

import io
import tarfile
import zipfile
from pathlib import PurePosixPath
from typing import IO

from xopen import xopen

from covjax.data.cells import quote
from covjax.data.limits import require_size
from covjax.errors import InputError

ZIP = b"PK\x03\x04"

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".ods"}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def unpack(name: str, data: bytes) -> bytes:
    """The table's own bytes. A workbook, though a zip archive, stays as it is."""
    try:
        packed = io.BytesIO(data)
        stream = xopen(packed, "rb", threads=0)
        data = data if stream is packed else drain(name, stream)
        if data[257:262] == b"ustar":
            with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                member = tar.getmember(_only_table(name, [one.name for one in tar if one.isfile()]))
            return data[member.offset_data : member.offset_data + member.size]
        return _unzip(name, data) if data.startswith(ZIP) else data
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"Cannot unpack {name} ({error}). Download or save it again.") from None


def drain(name: str, stream: IO[bytes]) -> bytes:
    """Read a stream of unknown length, stopping as soon as it is too long."""
    buffer = io.BytesIO()
    while block := stream.read(2**24):
        buffer.write(block)
        require_size(name, buffer.tell())
    return buffer.getvalue()


def _unzip(name: str, data: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_size(name, sum(member.file_size for member in archive.infolist()))
        if _WORKBOOK_PARTS & set(archive.namelist()):
            return data
        files = [member.filename for member in archive.infolist() if not member.is_dir()]
        return archive.read(_only_table(name, files))


def _only_table(name: str, files: list[str]) -> str:
    files = [file for file in files if not PurePosixPath(file).name.startswith(".")]
    tables = [f for f in files if PurePosixPath(f).suffix.lower() in _TABLE_SUFFIXES] or files
    if len(tables) != 1:
        listed = ", ".join(map(quote, tables[:5])) or "none"
        raise InputError(
            f"{name} must hold one table, and its files are: {listed}. "
            "Unpack it and name the file that you mean."
        )
    return tables[0]
