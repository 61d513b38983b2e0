"""Finds a 7z archive behind a program, and reads its table of contents with py7zr."""

import io
import stat
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdkpack.extractors.compression import FETCH_AGAIN
from sdkpack.model import IntegrityError, SdkpackError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAGIC = b"7z\xbc\xaf\x27\x1c"
MAX_STUB_BYTES = 16 << 20
_START = struct.Struct("<8xIQQ4x")
_HAS_UNIX_MODE = 0x8000
_FOLDER = 0x10
_AES = b"\x06\xf1\x07\x01"


@dataclass(frozen=True)
class SevenZipMember:
    path: str
    mode: int  # with the file's type
    size: int
    crc: int | None


@dataclass(frozen=True)
class Block:
    """Files that were compressed as one."""

    coding: Any  # py7zr's Folder
    packed: list[tuple[int, int]]  # offset in the file and size, of each packed stream
    items: list[SevenZipMember]


@dataclass(frozen=True)
class SevenZipIndex:
    offset: int
    blocks: list[Block]
    empty: list[SevenZipMember]


def find_archive(path: Path) -> int | None:
    """The first signature whose checksum is right. The stub's own code has the bytes too."""
    with path.open("rb") as stream:
        head = stream.read(MAX_STUB_BYTES + _START.size)
    at = -1
    while 0 <= (at := head.find(MAGIC, at + 1)) <= len(head) - _START.size:
        if _START.unpack_from(head, at)[0] == zlib.crc32(head[at + 12 : at + _START.size]):
            return at
    return None


class _View(io.RawIOBase):
    """A file from an offset on; py7zr wants the signature at the start."""

    def __init__(self, stream: io.BufferedReader, offset: int) -> None:
        self._stream = stream
        self._offset = offset
        stream.seek(offset)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        return self._stream.readinto(buffer)

    def seek(self, position: int, whence: int = 0) -> int:
        return self._stream.seek(position + (0 if whence else self._offset), whence) - self._offset


def read_index(path: Path) -> SevenZipIndex:
    import py7zr  # slow to import

    if (offset := find_archive(path)) is None:
        raise IntegrityError(
            "truncated, altered or not an installer: it holds no 7z archive", FETCH_AGAIN
        )
    with path.open("rb") as stream:
        stream.seek(offset)
        _, header_at, header_size = _START.unpack(stream.read(_START.size))
        size, needed = path.stat().st_size, offset + _START.size + header_at + header_size
        if size < needed:
            raise IntegrityError(f"truncated, {size} of at least {needed} bytes", FETCH_AGAIN)
        try:
            with py7zr.SevenZipFile(_View(stream, offset)) as archive:  # type: ignore[arg-type]
                index = _index(archive.header, offset)
        except py7zr.PasswordRequired:
            index = None
        except Exception as error:  # py7zr lets many kinds through
            raise IntegrityError(
                f"altered: the 7z directory is unreadable ({error})", FETCH_AGAIN
            ) from error
    if index is None or any(c["method"] == _AES for b in index.blocks for c in b.coding.coders):
        raise SdkpackError("it is encrypted", "Use an archive without a password.")
    return index


def _index(header: Any, offset: int) -> SevenZipIndex:
    files = header.files_info.files if header.files_info else []
    items: dict[int, list[SevenZipMember]] = {}
    for file in files:
        attributes = file.get("attributes") or 0
        plain = stat.S_IFDIR if attributes & _FOLDER else stat.S_IFREG | 0o644
        mode = attributes >> 16 if attributes & _HAS_UNIX_MODE else plain
        item = SevenZipMember(file["filename"], mode, file["uncompressed"], file.get("digest"))
        items.setdefault(id(file["folder"]), []).append(item)
    blocks = []
    if streams := header.main_streams:
        sizes = iter(streams.packinfo.packsizes)
        at = offset + _START.size + streams.packinfo.packpos
        for coding in streams.unpackinfo.folders:
            packed = []
            for _ in range(sum(c["numinstreams"] for c in coding.coders) - len(coding.bindpairs)):
                size = next(sizes)
                packed.append((at, size))
                at += size
            blocks.append(Block(coding, packed, items.get(id(coding), [])))
    return SevenZipIndex(offset, blocks, items.get(id(None), []))
