"""POSIX `cksum`: a CRC-32 of the data, and then of its length."""

import anycrc

from sdkpack.model import Chunk

_CRC = anycrc.Model("CRC32-CKSUM")


class Cksum:
    def __init__(self) -> None:
        self._crc = _CRC.calc(b"")
        self._length = 0

    def update(self, chunk: Chunk) -> None:
        self._crc = _CRC.calc(chunk, self._crc)
        self._length += len(chunk)

    def hexdigest(self) -> str:
        """In decimal, as cksum prints it; named so as to stand in for a hashlib object."""
        length = self._length.to_bytes((self._length.bit_length() + 7) // 8, "little")
        return str(_CRC.calc(length, self._crc))
