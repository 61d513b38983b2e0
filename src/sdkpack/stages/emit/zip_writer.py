"""A zip, streamed, with zip64 throughout.

zipfile will not do: its bytes differ between Python releases, and it wants a member's name
first, while a package's name holds the hash of its content.
"""

import struct
from dataclasses import dataclass
from typing import BinaryIO

from isal import isal_zlib

from sdkpack.base.folders import EarlyWriteback
from sdkpack.model import Chunk

_VERSION = 45  # zip64
_MADE_ON_UNIX = 3 << 8
_DATE = (2020 - 1980) << 9 | 1 << 5 | 1
_IN_ZIP64 = 0xFFFFFFFF
_UTF8_NAME = 1 << 11
_DEFLATED = 8
PLAIN_FILE = 0o100644


@dataclass
class _ZipMember:
    offset: int
    name: bytes
    mode: int
    method: int
    crc: int = 0
    size: int = 0
    packed: int = 0

    def shared_fields(self, extra: bytes) -> bytes:
        fields = (
            _VERSION,
            0 if self.name.isascii() else _UTF8_NAME,
            self.method,
            0,
            _DATE,
            self.crc,
            _IN_ZIP64,
            _IN_ZIP64,
        )
        return struct.pack("<5H3I2H", *fields, len(self.name), len(extra))

    def local_header(self) -> bytes:
        extra = struct.pack("<2H2Q", 1, 16, self.size, self.packed)
        return b"PK\x03\x04" + self.shared_fields(extra) + self.name + extra

    def directory_record(self) -> bytes:
        extra = struct.pack("<2H3Q", 1, 24, self.size, self.packed, self.offset)
        opening = b"PK\x01\x02" + struct.pack("<H", _MADE_ON_UNIX | _VERSION)
        closing = struct.pack("<3H2I", 0, 0, 0, self.mode << 16, _IN_ZIP64)
        return opening + self.shared_fields(extra) + closing + self.name + extra


class ZipWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._output = EarlyWriteback(stream)
        self._members: list[_ZipMember] = []

    def begin(self, name: str, mode: int = PLAIN_FILE, deflated: bool = False) -> None:
        method = _DEFLATED if deflated else 0
        self._members.append(_ZipMember(self._stream.tell(), name.encode(), mode, method))
        self._stream.write(self._members[-1].local_header())

    def write(self, chunk: Chunk, deflated: bytes | None = None) -> None:
        member = self._members[-1]
        stored = chunk if deflated is None else deflated
        member.crc = isal_zlib.crc32(chunk, member.crc)
        member.size += len(chunk)
        member.packed += len(stored)
        self._output.write(stored)

    def add(self, name: str, content: bytes) -> None:
        self.begin(name)
        self.write(content)

    @property
    def written(self) -> tuple[int, int]:
        """The current member's CRC and size."""
        return self._members[-1].crc, self._members[-1].size

    def rename(self, name: str) -> None:
        """Give the current member another name of the same length."""
        assert len(name) == len(self._members[-1].name)
        self._members[-1].name = name.encode("ascii")

    def close(self) -> None:
        start = self._stream.tell()
        count = len(self._members)
        directory = b"".join(member.directory_record() for member in self._members)
        extent = (count, count, len(directory), start)
        short_count = min(count, 0xFFFF)
        clipped = (short_count, short_count, len(directory), min(start, _IN_ZIP64))
        self._stream.write(
            directory
            + struct.pack("<4sQ2H2I4Q", b"PK\x06\x06", 44, _VERSION, _VERSION, 0, 0, *extent)
            + struct.pack("<4sIQI", b"PK\x06\x07", 0, start + len(directory), 1)
            + struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, *clipped, 0)
        )
        for member in self._members:
            self._stream.seek(member.offset)
            self._stream.write(member.local_header())
        self._stream.close()
