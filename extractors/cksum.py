"""POSIX `cksum`, at the speed of a C library."""

from isal import isal_zlib

from sdkpack.model import Chunk

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Cksum:
    """cksum is zlib's CRC-32 with every bit mirrored, no initial value, and the length added."""

    def __init__(self) -> None:
        self._crc = 0xFFFFFFFF  # cancels zlib's initial value
        self._length = 0

    def update(self, chunk: Chunk) -> None:
        # bytearray's translate is quicker than that of bytes.
        self._crc = isal_zlib.crc32(bytearray(chunk).translate(_MIRRORED), self._crc)
        self._length += len(chunk)

    def hexdigest(self) -> str:
        """In decimal, as cksum prints it; named so as to stand in for a hashlib object."""
        length = self._length.to_bytes((self._length.bit_length() + 7) // 8, "little")
        crc = isal_zlib.crc32(length.translate(_MIRRORED), self._crc)
        return str(int(f"{crc:032b}"[::-1], 2))
