"""zip archives, and wheels, which are zip archives with a few conventions."""

import dataclasses
import lzma
import re
import stat
import struct
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from isal import isal_zlib

from sdkpack.extractors.compression import FETCH_AGAIN, decode
from sdkpack.extractors.tar import READ_AHEAD_CHUNKS
from sdkpack.extractors.unix_modes import member_by_mode
from sdkpack.extractors.zip_stream import streamed_members
from sdkpack.model import (
    CHUNK,
    Advance,
    Chunk,
    Extractor,
    IntegrityError,
    Member,
    Members,
    SdkpackError,
    read_ahead,
    read_chunks,
)

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_MAGIC = b"PK\x03\x04"
_ENCRYPTED = 0x1
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, EOFError, struct.error)


class ZipExtractor(Extractor):
    name = "zip"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith(_MAGIC)

    def names(self, path: Path) -> list[str]:
        with _open(path) as archive:
            return archive.namelist()

    def describe(self, path: Path) -> dict[str, str]:
        with _open(path) as archive:
            return {"unpacked bytes": str(sum(info.file_size for info in archive.infolist()))}

    def members(self, path: Path, advance: Advance) -> Members:
        with _open(path) as archive:
            for info in archive.infolist():
                with closing(_content(path, archive, info)) as content:
                    yield _member(info, content)
                advance(info.compress_size)

    def nested_members(self, content: Iterable[Chunk], size: int | None) -> Members:
        return streamed_members(content)


class WheelExtractor(ZipExtractor):
    """Yields the files as they would lie in site-packages."""

    name = "wheel"
    priority = 1

    def recognises(self, path: Path, head: bytes) -> bool:
        if not super().recognises(path, head) or not zipfile.is_zipfile(path):
            return False
        return any(re.fullmatch(r"[^/]+\.dist-info/WHEEL", name) for name in self.names(path))

    def members(self, path: Path, advance: Advance) -> Members:
        with closing(super().members(path, advance)) as members:
            for member in members:
                installed = re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member.path)
                yield dataclasses.replace(member, path=installed)


def _open(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except _ZIP_ERRORS as error:
        raise IntegrityError(
            f"truncated or altered: the zip directory is unreadable ({error})", FETCH_AGAIN
        ) from error


def _member(info: zipfile.ZipInfo, content: Iterator[Chunk]) -> Member:
    if not info.create_system:  # made on Windows, where some tools write backslashes
        info.filename = info.filename.replace("\\", "/")
    mode = stat.S_IFDIR if info.filename.endswith("/") else info.external_attr >> 16
    return member_by_mode(info.filename, mode, info.file_size, content)


def _content(
    path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo
) -> Generator[Chunk, None, None]:
    checked = _checked(info, _raw_content(path, archive, info))
    yield from read_ahead(checked, READ_AHEAD_CHUNKS) if info.file_size > 4 * CHUNK else checked


def _raw_content(path: Path, archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[Chunk]:
    if info.flag_bits & _ENCRYPTED:
        raise SdkpackError(f"{info.filename} is encrypted", "Use an archive without a password.")
    try:
        if info.compress_type != zipfile.ZIP_DEFLATED or not info.compress_size:
            with archive.open(info) as member:
                yield from read_chunks(member)
            return
        # zipfile can only inflate with zlib, which takes twice as long as isal.
        with path.open("rb") as stream:
            stream.seek(info.header_offset)
            magic, name_size, extra_size = _LOCAL_HEADER.unpack(stream.read(_LOCAL_HEADER.size))
            if magic != _MAGIC:
                raise zipfile.BadZipFile("no local header")
            stream.seek(name_size + extra_size, 1)
            yield from decode("deflate", read_chunks(stream, info.compress_size))
    except (*_ZIP_ERRORS, lzma.LZMAError, OSError) as error:
        raise IntegrityError(
            f"altered: cannot read {info.filename} ({error})", FETCH_AGAIN
        ) from error


def _checked(info: zipfile.ZipInfo, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    crc = size = 0
    for chunk in chunks:
        crc = isal_zlib.crc32(chunk, crc)
        size += len(chunk)
        if size > info.file_size:
            break
        yield chunk
    if (crc, size) != (info.CRC, info.file_size):
        raise IntegrityError(f"altered: {info.filename} fails its checksum", FETCH_AGAIN)
