"""RPM packages: two headers, then a compressed cpio archive. No scriptlet is run."""

import stat
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from sdkpack.extractors.compression import FETCH_AGAIN, SNIFF_BYTES, compression_of, decompressed
from sdkpack.extractors.tar import READ_AHEAD_CHUNKS
from sdkpack.extractors.unix_modes import member_by_mode
from sdkpack.model import (
    Advance,
    Chunk,
    ChunkReader,
    Extractor,
    IntegrityError,
    Member,
    Members,
    SdkpackError,
    read_ahead,
    read_chunks,
    tapped,
)

_LEAD_BYTES = 96
_HEADER = struct.Struct(">4s4xII")
_CPIO_BYTES = 110
_CPIO = (b"070701", b"070702")
_CPIO_WITHOUT_NAMES = b"07070X"
_MAX_NAME_BYTES = 4096


class RpmExtractor(Extractor):
    name = "rpm"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith(b"\xed\xab\xee\xdb")

    def describe(self, path: Path) -> dict[str, str]:
        with path.open("rb") as stream:
            stream.seek(_payload_offset(path))
            return {"compression": compression_of(stream.read(SNIFF_BYTES)) or "none"}

    def is_slow(self, path: Path) -> bool:
        return self.describe(path)["compression"] in ("xz", "bzip2")

    def members(self, path: Path, advance: Advance) -> Members:
        with path.open("rb") as stream:
            stream.seek(_payload_offset(path))
            packed = tapped(read_chunks(stream), lambda chunk: advance(len(chunk)))
            with closing(read_ahead(decompressed(packed), READ_AHEAD_CHUNKS)) as plain:
                yield from _cpio_members(ChunkReader(plain))


def _payload_offset(path: Path) -> int:
    at = _LEAD_BYTES
    with path.open("rb") as stream:
        for alignment in (8, 1):  # the signature header is padded
            stream.seek(at)
            magic, entries, size = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size))
            if magic != b"\x8e\xad\xe8\x01":
                raise IntegrityError("truncated or altered: an rpm header is lost", FETCH_AGAIN)
            at += _HEADER.size + 16 * entries + size + -size % alignment
    return at


def _cpio_members(reader: ChunkReader) -> Members:
    # Of the names of one file, only the last has the content.
    earlier_names: dict[int, list[str]] = defaultdict(list)
    while True:
        inode, mode, names, size, name = _record(reader)
        if name == "TRAILER!!!":
            break
        end = reader.tell() + size + -size % 4
        if stat.S_ISREG(mode) and len(earlier_names[inode]) + 1 < names and not size:
            earlier_names[inode].append(name)
        elif stat.S_ISREG(mode):
            yield Member(name, "file", stat.S_IMODE(mode), size, content=_content(reader, size))
            yield from (Member(n, "hardlink", target=name) for n in earlier_names.pop(inode))
        else:
            yield member_by_mode(name, mode, size, _content(reader, size))
        reader.seek(end)
    yield from (Member(name, "file") for empty in earlier_names.values() for name in empty)
    for _ in reader.rest():  # the compression's checksum comes last
        pass


def _record(reader: ChunkReader) -> tuple[int, int, int, int, str]:
    header = reader.read(_CPIO_BYTES)
    if header.startswith(_CPIO_WITHOUT_NAMES):
        raise SdkpackError(
            "it has the payload of rpm 6, or of a package with a file over 4 GiB",
            "Convert it with rpm2archive, and give the result with --installer.",
        )
    try:
        fields = struct.unpack(">13I", bytes.fromhex(header[6:].decode()))
        if not header.startswith(_CPIO) or fields[11] > _MAX_NAME_BYTES:
            raise ValueError
    except (ValueError, struct.error) as error:
        raise IntegrityError("truncated or altered: bad cpio data", FETCH_AGAIN) from error
    name = reader.read(fields[11] + -(_CPIO_BYTES + fields[11]) % 4).partition(b"\0")[0]
    return fields[0], fields[1], fields[4], fields[6], name.decode(errors="surrogateescape")


def _content(reader: ChunkReader, size: int) -> Iterator[Chunk]:
    end = reader.tell() + size
    yield from reader.take(size)
    if reader.tell() != end:
        raise IntegrityError("truncated: the cpio data ends inside a file", FETCH_AGAIN)
