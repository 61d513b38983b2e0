"""Cuts files by content, and stores each chunk once: the packs and their extent table."""

import hashlib
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pyfastcdc import FastCDC

from sdkpack.installer.extents import (
    BASE_ROW,
    CONTENT_ROW,
    COUNTS,
    EXTENT_ROW,
    MAX_CHUNKS,
    TABLE_MEMBER,
    pack_member,
)
from sdkpack.model import Chunk, Entry, Manifest, SdkpackError, Write, zstd
from sdkpack.model.chunk_index import CHUNK_ROW, HASH_BYTES, contents_of
from sdkpack.stages.emit.bundle.seen_chunks import SeenChunks
from sdkpack.stages.emit.bundle.volumes import Piece
from sdkpack.stages.emit.compressors import Zstd

# Part of the chunk index's format: other sizes would share no chunk with an older index.
_SMALLEST_CHUNK = 4 << 10
_USUAL_CHUNK = 16 << 10
_LARGEST_CHUNK = 64 << 10
_CUT_AT_ONCE = 512 << 10
# From this size on, a pack ends with its component, so that a choice of components skips packs.
_FULL_PACK = 32 << 20

# A place is one number, because there is one for each chunk: the kind of source, which one, and
# the offset in it. The end of a chunk is then the place of the one that follows it.
_FILE, _BASE, _PACK = range(3)
_OFFSET_BITS = 38
_NUMBER_BITS = 24


def _place(kind: int, number: int, offset: int = 0) -> int:
    return (((kind << _NUMBER_BITS) | number) << _OFFSET_BITS) | offset


def _parts(place: int) -> tuple[int, int, int]:
    source, offset = divmod(place, 1 << _OFFSET_BITS)
    return (*divmod(source, 1 << _NUMBER_BITS), offset)


class Bases:
    """Chunks of the files that the target has, by hash."""

    def __init__(self) -> None:
        self.files: list[Entry] = []
        self.by_component: dict[str, dict[bytes, int]] = {}

    def add(self, file: Entry, offset: int, digest: bytes) -> None:
        if offset == 0:
            self.files.append(file)
        chunks = self.by_component.setdefault(file.component, {})
        chunks.setdefault(digest, _place(_BASE, len(self.files) - 1, offset))


class Packer:
    def __init__(self, work: Path, compressor: Zstd, cleanup: ExitStack) -> None:
        self._work = work
        self._compressor = compressor
        self._cutter = FastCDC(_USUAL_CHUNK, min_size=_SMALLEST_CHUNK, max_size=_LARGEST_CHUNK)
        self._seen = SeenChunks()
        self._numbers: dict[str, int] = {}  # of the files, by path
        self._chunk_rows = bytearray()
        self._extents = array("Q")  # a place, then a length
        # Where each file's rows start in those two.
        self._first_chunk_row = array("Q", [0])
        self._first_extent = array("Q", [0])
        self._packs: list[_Pack] = []
        self._open_pack = cleanup.enter_context(ExitStack())
        self._is_pack_due = True
        self._component = ""

    @contextmanager
    def file(self, entry: Entry, on_target: Mapping[bytes, int] = {}) -> Iterator[Write]:
        """`on_target` are the chunks of `Bases` that this file may rely on."""
        if entry.component != self._component and self._packs:
            self._is_pack_due = self._packs[-1].plain_size >= _FULL_PACK
        self._component = entry.component
        number = self._numbers[entry.path] = len(self._numbers)
        place = _place(_FILE, number)
        waiting: list[Chunk] = []
        size = 0

        def cut(is_last: bool) -> None:
            nonlocal place, size
            data = memoryview(b"".join(waiting))
            taken = self._cut(data, place, on_target, is_last)
            waiting[:] = [data[taken:]]
            place += taken
            size -= taken

        def write(chunk: Chunk) -> None:
            nonlocal size
            waiting.append(chunk)
            size += len(chunk)
            if size >= _CUT_AT_ONCE:
                cut(is_last=False)

        yield write
        cut(is_last=True)
        self._first_chunk_row.append(len(self._chunk_rows))
        self._first_extent.append(len(self._extents))
        if len(self._chunk_rows) > MAX_CHUNKS * CHUNK_ROW.size:
            raise SdkpackError(
                f"the files have over {MAX_CHUNKS:,} chunks, the limit",
                "Leave out some components, or do without --compact and its chunk index.",
            )

    def _cut(
        self, data: memoryview, place: int, on_target: Mapping[bytes, int], is_last: bool
    ) -> int:
        """Takes the chunks that more data could not change, and returns their size."""
        last_start = len(data) if is_last else len(data) - _LARGEST_CHUNK
        start = 0
        new_from = 0  # new chunks in a row are packed as one
        for chunk in self._cutter.cut_buf(data) if data else ():
            if start > last_start:
                break
            digest = hashlib.sha256(chunk.data).digest()[:HASH_BYTES]
            self._chunk_rows += CHUNK_ROW.pack(chunk.length, digest)
            known = on_target.get(digest) or self._seen.place_or_add(digest, place + start)
            if known is not None:
                self._pack(data[new_from:start])
                self._extend(known, chunk.length)
                new_from = start + chunk.length
            start += chunk.length
        self._pack(data[new_from:start])
        return start

    def _pack(self, data: memoryview) -> None:
        if not data:
            return
        if self._is_pack_due:
            self._end_pack()
            self._packs.append(_Pack(self._work, len(self._packs), self._open_pack))
            self._is_pack_due = False
        pack = self._packs[-1]
        self._extend(_place(_PACK, len(self._packs) - 1, pack.plain_size), len(data))
        self._compressor.write(pack.write, data)
        pack.plain_size += len(data)

    def _end_pack(self) -> None:
        self._compressor.flush()
        self._open_pack.close()

    def _extend(self, place: int, length: int) -> None:
        extents = self._extents
        if len(extents) > self._first_extent[-1] and extents[-2] + extents[-1] == place:
            extents[-1] += length
        else:
            extents.extend((place, length))

    def finish(self, manifest: Manifest, bases: Sequence[Entry] = ()) -> list[Piece]:
        """The extent table, then the packs. `bases` are the files of `Bases`."""
        self._end_pack()
        self._compressor.shrink()
        self._seen = SeenChunks()
        table = Piece.of(TABLE_MEMBER, zstd.compress(self._table(manifest, bases), 9))
        return [table, *(pack.piece() for pack in self._packs)]

    def chunk_rows(self, manifest: Manifest) -> Iterator[bytes]:
        """What the chunk index has for each content."""
        for entry in contents_of(manifest):
            number = self._numbers[entry.path]
            start, end = self._first_chunk_row[number : number + 2]
            yield bytes(self._chunk_rows[start:end])

    def _table(self, manifest: Manifest, bases: Sequence[Entry]) -> bytes:
        files = manifest.files
        row_of = array("L", [0]) * len(self._numbers)
        for row, entry in enumerate(files):
            if entry.path in self._numbers:
                row_of[self._numbers[entry.path]] = row
        sources = map(_parts, self._extents[::2])
        used = sorted({number for kind, number, _ in sources if kind == _BASE})
        source_numbers: dict[int, Mapping[int, int] | Sequence[int]] = {
            _FILE: row_of,
            _BASE: {number: row for row, number in enumerate(used, len(files))},
            _PACK: range(len(files) + len(used), 1 << 32),
        }
        given = set()
        content_rows = bytearray()
        extent_rows = bytearray()
        for file_number, row in enumerate(row_of):
            if files[row].sha256 in given:
                continue  # all its chunks were known, so nothing refers to it
            given.add(files[row].sha256)
            start, end = self._first_extent[file_number : file_number + 2]
            content_rows += CONTENT_ROW.pack(row, (end - start) // 2)
            for at in range(start, end, 2):
                kind, number, offset = _parts(self._extents[at])
                source = source_numbers[kind][number]
                extent_rows += EXTENT_ROW.pack(source, offset, self._extents[at + 1])
        extents = len(extent_rows) // EXTENT_ROW.size
        counts = COUNTS.pack(len(used), len(self._packs), len(given), extents)
        base_rows = (BASE_ROW.pack(bytes.fromhex(bases[n].sha256), bases[n].size) for n in used)
        return b"".join([counts, *base_rows, content_rows, extent_rows])


class _Pack:
    def __init__(self, work: Path, number: int, cleanup: ExitStack) -> None:
        self._name = pack_member(number)
        self._path = work / f"pack-{number}.part"
        self._stream = cleanup.enter_context(self._path.open("xb"))
        self._digest = hashlib.sha256()
        self.plain_size = 0

    def write(self, packed: Chunk) -> None:
        self._stream.write(packed)
        self._digest.update(packed)

    def piece(self) -> Piece:
        return Piece(self._name, self._path, self._path.stat().st_size, self._digest.hexdigest())
