"""Reads what an ELF file needs while it streams past, so that it never has to land."""

import re
import struct
from collections import deque
from dataclasses import dataclass

from sdkpack.base.versions import version_key
from sdkpack.model import Chunk

# Linkers put the names near the start; patchelf moves them to the end.
_KEEP_HEAD = 32 << 20
_KEEP_TAIL = 16 << 20
_MAX_DYNAMIC = 1 << 20
_MAGIC = b"\x7fELF\x02\x01"  # 64-bit little-endian, as on every platform that we build for
_HEADER = struct.Struct("<18xH12xQ14xHH")
_SEGMENT = struct.Struct("<I4xQQ8xQ")
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL = 0
_DT_NEEDED = 1
_DT_STRTAB = 5
_DT_STRSZ = 10
_DT_SONAME = 14

GLIBC_LIBRARY = re.compile(r"(ld-linux.*|ld64|lib(c|m|dl|rt|pthread|util|resolv|anl|mvec))\.so.*")


@dataclass(frozen=True)
class Elf:
    machine: int
    soname: str = ""
    needed: tuple[str, ...] = ()
    glibc: str = ""


class ElfProbe:
    """Keeps only the chunks that can hold the dynamic section and its strings."""

    def __init__(self) -> None:
        self._size = 0
        self._kept: list[tuple[int, Chunk]] = []
        self._tail: deque[tuple[int, Chunk]] = deque()
        self._dynamic: tuple[int, int] | None = None
        self._is_elf = True

    def feed(self, chunk: Chunk) -> None:
        if not self._is_elf:
            return
        start = self._size
        self._size += len(chunk)
        if start == 0 and chunk and chunk[0] != _MAGIC[0]:
            self._is_elf = False
        elif start < _KEEP_HEAD:
            self._kept.append((start, chunk))
            if start < len(_MAGIC) <= self._size:
                self._is_elf = self._read(0, len(_MAGIC)) == _MAGIC
        else:
            self._feed_tail(start, chunk)

    def _feed_tail(self, start: int, chunk: Chunk) -> None:
        offset, size = self._dynamic = self._dynamic or self._dynamic_extent()
        if start < offset + size and offset < self._size:
            self._kept.append((start, chunk))
        else:
            self._tail.append((start, chunk))
        while self._tail and self._tail[0][0] < self._size - _KEEP_TAIL:
            self._tail.popleft()

    def result(self) -> Elf | None:
        if not self._is_elf or self._size < _HEADER.size:
            return None
        machine = _HEADER.unpack(self._read(0, _HEADER.size))[0]
        dynamic = self._read(*self._dynamic_extent())
        tags = []
        for tag, value in struct.iter_unpack("<qQ", dynamic[: len(dynamic) // 16 * 16]):
            if tag == _DT_NULL:
                break
            tags.append((tag, value))
        strings = self._strings(dict(tags))

        def names(wanted: int) -> list[str]:
            found = (
                strings[at : at + 256].partition(b"\0")[0] for tag, at in tags if tag == wanted
            )
            return [name.decode(errors="replace") for name in found if name]

        versions = [
            v.decode() for v in re.findall(rb"\0GLIBC_(\d{1,3}(?:\.\d{1,3})+)(?=\0)", strings)
        ]
        glibc = max(versions, key=version_key, default="")
        return Elf(machine, "".join(names(_DT_SONAME)[:1]), tuple(names(_DT_NEEDED)), glibc)

    def _segments(self, wanted: int) -> list[tuple[int, int, int]]:
        """File offset, address and size of each segment of one type."""
        _, start, step, count = _HEADER.unpack(self._read(0, _HEADER.size))
        table = self._read(start, step * min(count, 256)) if step >= _SEGMENT.size else b""
        rows = (_SEGMENT.unpack_from(table, at) for at in range(0, len(table), step or 1))
        return [(offset, address, size) for kind, offset, address, size in rows if kind == wanted]

    def _dynamic_extent(self) -> tuple[int, int]:
        extents = ((at, min(size, _MAX_DYNAMIC)) for at, _, size in self._segments(_PT_DYNAMIC))
        return next(extents, (0, 0))

    def _strings(self, tags: dict[int, int]) -> bytes:
        wanted = tags.get(_DT_STRTAB, -1)
        for offset, address, size in self._segments(_PT_LOAD):
            if address <= wanted < address + size:
                return self._read(offset + wanted - address, tags.get(_DT_STRSZ, 0))
        return b""

    def _read(self, offset: int, size: int) -> bytes:
        """Those bytes, or nothing if they were not all kept."""
        chunks = sorted([*self._kept, *self._tail], key=lambda kept: kept[0])
        found = b"".join(
            chunk[max(0, offset - start) : offset + size - start]
            for start, chunk in chunks
            if start < offset + size and offset < start + len(chunk)
        )
        return found if len(found) == size else b""
