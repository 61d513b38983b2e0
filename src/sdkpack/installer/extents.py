"""The extent table of a compact bundle, or of a patch made from a chunk index.

It gives each content as a row of extents. An extent is a range of a source: of a pack, which is
the next bytes that were never seen before, of an earlier content, or of a base on the target.
docs/compact.md has the layout.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sdkpack.base.streams import Readable, read_chunks
from sdkpack.tree.manifest import Entry

TABLE_MEMBER = "extents.zst"
MAX_CHUNKS = 8_000_000  # about 160 GB of files
MAX_BYTES = 512 << 30  # of all the contents, and of any base: more than that many chunks hold

COUNTS = struct.Struct("<IIII")  # of bases, packs, contents and extents
BASE_ROW = struct.Struct("<32sQ")  # hash and size
CONTENT_ROW = struct.Struct("<II")  # its row in the manifest, and its number of extents
# Sources are numbered through: the manifest's rows, then the bases, then the packs.
EXTENT_ROW = struct.Struct("<IQQ")  # source, offset and length


def pack_member(number: int) -> str:
    return f"packs/{number + 1}.zst"


class Extent(NamedTuple):
    source: str | int  # the hash of a content or a base, or the number of a pack
    offset: int
    length: int


class ExtentTable:
    """Raises ValueError unless every content can be made in the table's order."""

    def __init__(self, stream: Readable, files: Sequence[Entry]) -> None:
        counts = COUNTS.unpack(_read(stream, COUNTS.size))
        bases, self.packs, contents, extents = counts
        if max(counts) > MAX_CHUNKS:
            raise ValueError(f"it has over {MAX_CHUNKS:,} rows, the limit")
        if contents > len(files) or max(bases, self.packs) > extents:
            raise ValueError("it has more rows than its files can use")
        self._files = files
        self._bases = _read(stream, bases * BASE_ROW.size)
        if any(size > MAX_BYTES for _, size in BASE_ROW.iter_unpack(self._bases)):
            raise ValueError(f"a base has over {MAX_BYTES >> 30} GiB, the limit")
        self._first_pack = len(files) + bases
        total = 0
        rows = _read(stream, contents * CONTENT_ROW.size)
        self._extents = bytearray()
        self._spans: dict[str, tuple[int, int]] = {}  # of `_extents`, by the content's hash
        self._next_packed = (0, 0)
        for row, count in CONTENT_ROW.iter_unpack(rows):
            extents -= count
            if extents < 0 or row >= len(files) or files[row].kind != "file":
                raise ValueError("a content is not a file of the manifest")
            if (total := total + files[row].size) > MAX_BYTES:
                raise ValueError(f"its files have over {MAX_BYTES >> 30} GiB, the limit")
            self._add(files[row], stream, count)
        if extents or stream.read(1):
            raise ValueError("its counts do not add up")

    def __contains__(self, sha256: str) -> bool:
        return sha256 in self._spans

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    @property
    def has_bases(self) -> bool:
        return bool(self._bases)

    def extents(self, sha256: str) -> Iterator[Extent]:
        start, end = self._spans[sha256]
        for source, offset, length in EXTENT_ROW.iter_unpack(self._extents[start:end]):
            if source >= self._first_pack:
                yield Extent(source - self._first_pack, offset, length)
            else:
                yield Extent(self._file(source)[0], offset, length)

    def _file(self, source: int) -> tuple[str, int]:
        """Its hash and size."""
        if source < len(self._files):
            return self._files[source].sha256, self._files[source].size
        digest, size = BASE_ROW.unpack_from(
            self._bases, (source - len(self._files)) * BASE_ROW.size
        )
        return digest.hex(), size

    def _add(self, entry: Entry, stream: Readable, count: int) -> None:
        """Row by row, so that a false count is refused before it costs memory."""
        if entry.sha256 in self._spans:
            raise ValueError(f"it gives {entry.path} twice")
        start = len(self._extents)
        made = 0
        for _ in range(count):
            row = _read(stream, EXTENT_ROW.size)
            source, offset, length = EXTENT_ROW.unpack(row)
            if source >= self._first_pack:
                is_there = self._take_packed(source - self._first_pack, offset, length)
            else:
                is_there = offset + length <= self._available(source, entry, made)
            made += length
            if not (length and is_there and made <= entry.size):
                raise ValueError(f"a chunk of {entry.path} points outside its file")
            self._extents += row
        if made != entry.size:
            raise ValueError(f"the chunks of {entry.path} do not add up to its size")
        self._spans[entry.sha256] = (start, len(self._extents))

    def _take_packed(self, pack: int, offset: int, length: int) -> bool:
        """Packs are read once, from front to back."""
        current, position = self._next_packed
        self._next_packed = (pack, offset + length)
        return pack < self.packs and (pack, offset) in ((current, position), (current + 1, 0))

    def _available(self, source: int, entry: Entry, made: int) -> int:
        """How much of a source exists once `made` bytes of `entry` do."""
        sha256, size = self._file(source)
        if sha256 == entry.sha256:
            return made
        return size if source >= len(self._files) or sha256 in self._spans else 0


def _read(stream: Readable, size: int) -> bytes:
    data = b"".join(read_chunks(stream, size))
    if len(data) < size:
        raise ValueError("it ends early")
    return data
