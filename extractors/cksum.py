"""POSIX `cksum`: a CRC-32 of the data, and then of its length."""

from collections.abc import Callable

from isal import isal_zlib

from sdkpack.model import Chunk

_OF_NOTHING = 0xFFFFFFFF
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _mirrored(crc: int) -> int:
    return int(f"{crc:032b}"[::-1], 2)


def _through_zlib(chunk: Chunk, crc: int) -> int:
    """zlib's CRC-32 is the same with every bit mirrored, which costs a copy."""
    return _mirrored(isal_zlib.crc32(bytearray(chunk).translate(_MIRRORED), _mirrored(crc)))


def _quickest() -> Callable[[Chunk, int], int]:
    try:
        from fastcrc import crc32
    except ImportError:  # it needs a system DLL that wine 8 lacks
        return _through_zlib
    return crc32.cksum


class Cksum:
    def __init__(self) -> None:
        self._extend, self._crc, self._length = _quickest(), _OF_NOTHING, 0

    def update(self, chunk: Chunk) -> None:
        self._crc = self._extend(chunk, self._crc)
        self._length += len(chunk)

    def hexdigest(self) -> str:
        """In decimal, as cksum prints it; named so as to stand in for a hashlib object."""
        length = self._length.to_bytes((self._length.bit_length() + 7) // 8, "little")
        return str(self._extend(length, self._crc))
