"""POSIX `cksum`: a CRC-32 of the data, and then of its length."""

from fastcrc import crc32

from sdkpack.model import Chunk


class Cksum:
    def __init__(self) -> None:
        self._crc, self._length = crc32.cksum(b""), 0

    def update(self, chunk: Chunk) -> None:
        self._crc = crc32.cksum(chunk, self._crc)
        self._length += len(chunk)

    def hexdigest(self) -> str:
        """In decimal, as cksum prints it; named so as to stand in for a hashlib object."""
        length = self._length.to_bytes((self._length.bit_length() + 7) // 8, "little")
        return str(crc32.cksum(length, self._crc))
