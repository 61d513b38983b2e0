"""Limits on tar headers. Before 3.11.10 and 3.12.6, tarfile takes quadratic time over some."""

import re
import tarfile
from typing import Any

from sdkpack.base.streams import ChunkReader

MAX_HEADER_BYTES = 1 << 20
_PAX_TYPES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE)
_LONG_NAME_TYPES = (tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
_RECORD_START = re.compile(rb"([0-9]{1,20}) [^=\n]+=")
_ENDLESS_NUMBER = re.compile(rb"(?<![0-9])[0-9]{256}")  # longer than any file's name


class CheckedTarInfo(tarfile.TarInfo):
    """For TarFile's `tarinfo`."""

    def _proc_member(self, archive: Any) -> tarfile.TarInfo:  # tarfile's hook for subclasses
        if self.type in (*_PAX_TYPES, *_LONG_NAME_TYPES) and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise tarfile.ReadError(f"a header claims {self.size} bytes")
        if self.type in _PAX_TYPES:
            _check_records(_peek(archive.fileobj, self.size + -self.size % tarfile.BLOCKSIZE))
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def _peek(stream: Any, size: int) -> bytes:
    if isinstance(stream, ChunkReader):
        return stream.peek(size)
    content: bytes = stream.read(size)
    stream.seek(stream.tell() - len(content))
    return content


def _check_records(header: bytes) -> None:
    if _ENDLESS_NUMBER.search(header):
        raise tarfile.ReadError("a pax header holds a number of over 255 digits")
    header = header.rstrip(b"\0")
    start = 0
    while start < len(header):
        found = _RECORD_START.match(header, start)
        start += int(found[1]) if found else 0
        if not found or start <= found.end() or header[start - 1 : start] != b"\n":
            raise tarfile.ReadError("a pax header is malformed or cut short")
