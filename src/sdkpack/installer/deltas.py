"""Binary deltas: zstd, with a part of the old file as its dictionary.

A file goes in segments, each against the nearby part of the old one, so that memory stays flat
however large it is. A segment is its place in the old file, two sizes and a zstd frame.
"""

import struct
from collections.abc import Iterator
from pathlib import Path

from sdkpack.base.errors import IntegrityError
from sdkpack.base.streams import CHUNK, Readable, read_chunks
from sdkpack.base.zstd import zstd

SEGMENT = 32 << 20
_MARGIN = 32 << 20
_SMALLEST_DICTIONARY = 8
_RECORD = struct.Struct("<QII")


def _prefix(old: bytes) -> "tuple[zstd.ZstdDict, int] | None":
    return zstd.ZstdDict(old, is_raw=True).as_prefix if len(old) >= _SMALLEST_DICTIONARY else None


def make(old: Path, new: Path, level: int) -> Iterator[bytes]:
    parameter = zstd.CompressionParameter
    options: dict[int, int] = {
        parameter.compression_level: level,
        parameter.enable_long_distance_matching: 1,
        parameter.window_log: (2 * SEGMENT + 2 * _MARGIN - 1).bit_length(),
    }
    old_size = old.stat().st_size
    new_size = new.stat().st_size
    with old.open("rb") as before, new.open("rb") as after:
        for offset in range(0, new_size, SEGMENT):
            start = max(0, offset * old_size // new_size - _MARGIN)
            before.seek(start)
            nearby = before.read(SEGMENT + 2 * _MARGIN)
            frame = zstd.compress(after.read(SEGMENT), options=options, zstd_dict=_prefix(nearby))
            yield _RECORD.pack(start, len(nearby), len(frame)) + frame
            del nearby  # before the next one is read


def apply(old: Path, delta: Readable, size: int) -> Iterator[bytes]:
    """The caller checks the result's hash."""
    with old.open("rb") as before:
        for _ in range(0, size, SEGMENT):
            try:
                start, length, frame_size = _RECORD.unpack(delta.read(_RECORD.size))
                before.seek(start)
                prefix = _prefix(before.read(min(length, SEGMENT + 2 * _MARGIN)))
                decoder = zstd.ZstdDecompressor(zstd_dict=prefix)
                for packed in read_chunks(delta, frame_size):
                    yield decoder.decompress(packed, CHUNK)
                    while not (decoder.needs_input or decoder.eof):
                        yield decoder.decompress(b"", CHUNK)
                del prefix, decoder  # before the next ones are made
            except (struct.error, zstd.ZstdError, EOFError) as error:
                raise IntegrityError(f"the delta for {old.name} is damaged: {error}") from error
