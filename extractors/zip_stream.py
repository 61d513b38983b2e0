"""A zip that lies inside another archive, read from front to back by its local headers."""

import struct
import zlib
from collections.abc import Iterable, Iterator

from isal import isal_zlib

from sdkpack.extractors.compression import FETCH_AGAIN
from sdkpack.model import CHUNK, Chunk, ChunkReader, IntegrityError, Member, Members, SdkpackError

_LOCAL = struct.Struct("<4s2xHH4xIIIHH")
_MAGIC = b"PK\x03\x04"
_DESCRIPTOR = b"PK\x07\x08"
_ENCRYPTED, _SIZES_FOLLOW = 0x1, 0x8
_STORED, _DEFLATED = 0, 8
_IN_ZIP64 = 0xFFFFFFFF


def streamed_members(chunks: Iterable[Chunk]) -> Members:
    """Members have no mode here, and the size 0 if the zip gives it only after the content."""
    reader = ChunkReader(chunks)
    try:
        while reader.peek(4).startswith(_MAGIC):
            _, flags, method, crc, packed, size, *lengths = _LOCAL.unpack(reader.read(_LOCAL.size))
            name = reader.read(lengths[0]).decode(errors="replace")
            extra = reader.read(lengths[1])
            if flags & _ENCRYPTED or method not in (_STORED, _DEFLATED):
                raise SdkpackError(f"{name} is encrypted or oddly packed", "Unzip it by hand.")
            zip64 = _zip64_sizes(extra)
            size, packed = zip64 if zip64 and _IN_ZIP64 in (size, packed) else (size, packed)
            plain = _inflated(reader) if method == _DEFLATED else reader.take(packed)
            late = (16 if zip64 else 8) if flags & _SIZES_FOLLOW else 0
            content = _checked(name, plain, crc, reader, late)
            yield Member(
                name, "folder" if name.endswith("/") else "file", size=size, content=content
            )
            for _ in content:
                pass
    except struct.error as error:
        raise IntegrityError("truncated: the inner zip ends early", FETCH_AGAIN) from error
    for _ in reader.rest():
        pass


def _zip64_sizes(extra: bytes) -> tuple[int, ...]:
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == 1:
            return struct.unpack_from("<QQ", extra, 4)
        extra = extra[4 + length :]
    return ()


def _inflated(reader: ChunkReader) -> Iterator[Chunk]:
    decoder = zlib.decompressobj(-15)
    while not decoder.eof:
        data = reader.ahead()
        try:
            plain = decoder.decompress(data, 4 * CHUNK)
        except zlib.error as error:
            raise IntegrityError(f"altered: bad deflate data ({error})", FETCH_AGAIN) from error
        if not (data or plain or decoder.eof):
            raise IntegrityError("truncated: the inner zip ends early", FETCH_AGAIN)
        left = decoder.unused_data if decoder.eof else decoder.unconsumed_tail
        reader.seek(reader.tell() + len(data) - len(left))
        yield plain


def _checked(
    name: str, plain: Iterator[Chunk], crc: int, reader: ChunkReader, late_sizes: int
) -> Iterator[Chunk]:
    found = 0
    for chunk in plain:
        found = isal_zlib.crc32(chunk, found)
        yield chunk
    if late_sizes:
        first = reader.read(4)
        crc = int.from_bytes(reader.read(4) if first == _DESCRIPTOR else first, "little")
        reader.read(late_sizes)
    if found != crc:
        raise IntegrityError(f"altered: {name} fails its checksum", FETCH_AGAIN)
