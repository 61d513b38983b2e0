"""Making files from extents. A compact bundle is a patch from nothing, so this serves both."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.errors import IntegrityError, is_out_of_memory
from sdkpack.base.folders import ensure_folder
from sdkpack.base.streams import CHUNK, Chunk, ChunkReader, Readable, read_chunks, read_span
from sdkpack.base.threads import read_ahead
from sdkpack.base.zstd import decoded, zstd
from sdkpack.installer.cargo import Cargo, FileStream, Find, Places
from sdkpack.installer.extents import Extent, ExtentTable, pack_member
from sdkpack.installer.volumes import COPY_AGAIN
from sdkpack.tree.manifest import Entry

_DECODED_AHEAD = 16
_OPEN_FILES = 8


class Packs(Cargo):
    def __init__(self, table: ExtentTable, member: Callable[[str], Readable]) -> None:
        self._table = table
        self._member = member

    def carries(self, entry: Entry) -> bool:
        return entry.sha256 in self._table

    def bases(self, entry: Entry) -> set[str]:
        if not self._table.has_bases:
            return set()
        sources = (extent.source for extent in self._table.extents(entry.sha256))
        return {name for name in sources if isinstance(name, str) and name not in self._table}

    def scratch_bytes(self, wanted: Collection[Entry], find: Find) -> int:
        lent = self._lent({entry.sha256 for entry in wanted}, find)
        sizes = (sum(extent.length for extent in self._table.extents(name)) for name in lent)
        return sum(map(min, sizes, (len(blocks) * CHUNK for blocks in lent.values())))

    def streams(self, wanted: Collection[Entry], places: Places) -> list[FileStream]:
        return [self._files(wanted, places)] if wanted else []

    def _lent(self, wanted: Collection[str], find: Find) -> dict[str, set[int]]:
        """Contents that nobody wants, with the numbers of their blocks that a wanted one needs."""
        lent: dict[str, set[int]] = {}
        for sha256 in wanted:
            for source, offset, length in self._table.extents(sha256):
                if isinstance(source, str) and source not in wanted and not find(source):
                    blocks = range(offset // CHUNK, (offset + length - 1) // CHUNK + 1)
                    lent.setdefault(source, set()).update(blocks)
        return lent

    def _files(self, wanted: Collection[Entry], places: Places) -> FileStream:
        first: dict[str, Entry] = {}
        twins = [entry for entry in wanted if first.setdefault(entry.sha256, entry) is not entry]
        lent = self._lent(first, places.find)

        def path_of(sha256: str) -> Path:
            if sha256 in first:
                return places.path_of(first[sha256])
            return places.find(sha256) or places.scratch / sha256

        with closing(_Sources(self._member, path_of)) as sources:
            for sha256 in self._table:
                if sha256 in first:
                    yield first[sha256], _content(sha256, self._table.extents(sha256), sources)
                elif sha256 in lent:
                    ensure_folder(places.scratch)
                    with path_of(sha256).open("wb") as stream:
                        _set_by(self._table.extents(sha256), lent[sha256], sources, stream)
        for entry in twins:
            yield entry, read_span(path_of(entry.sha256))


class _Sources:
    """Reads extents. It keeps one pack open, and a few files."""

    def __init__(self, member: Callable[[str], Readable], path_of: Callable[[str], Path]) -> None:
        self._member = member
        self._path_of = path_of
        self._files: dict[str, BinaryIO] = {}
        self._pack_number = -1
        self._pack = ChunkReader(())
        self._decoding = ExitStack()

    def read(self, extent: Extent) -> Iterator[Chunk]:
        """A source that is too short gives too little, which the file's hash then shows."""
        source, offset, length = extent
        if isinstance(source, str):
            stream = self._file(source)
            stream.seek(offset)
            return read_chunks(stream, length)
        if source != self._pack_number:
            self._decoding.close()
            chunks = read_ahead(self._decoded(pack_member(source)), _DECODED_AHEAD)
            self._pack = ChunkReader(self._decoding.enter_context(closing(chunks)))
            self._pack_number = source
        self._pack.seek(offset)
        return self._pack.take(length)

    def close(self) -> None:
        self._decoding.close()
        self._close_files()

    def _decoded(self, name: str) -> Generator[bytes, None, None]:
        try:
            yield from decoded(self._member(name))
        except (zstd.ZstdError, EOFError) as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            raise IntegrityError(f"{name} is damaged: {error}", COPY_AGAIN) from error

    def _file(self, sha256: str) -> BinaryIO:
        if sha256 not in self._files:
            if len(self._files) == _OPEN_FILES:
                self._close_files()
            self._files[sha256] = self._path_of(sha256).open("rb", buffering=0)
        return self._files[sha256]

    def _close_files(self) -> None:
        while self._files:
            self._files.popitem()[1].close()


def _content(sha256: str, extents: Iterable[Extent], sources: _Sources) -> Iterator[Chunk]:
    """In large pieces, as few writes are quick. Each is in the file before the next is made."""
    written = 0
    gathered: list[Chunk] = []
    size = 0

    def piece() -> Chunk:
        nonlocal written, size
        whole = gathered[0] if len(gathered) == 1 else b"".join(gathered)
        gathered.clear()
        written += size
        size = 0
        return whole

    for extent in extents:
        if extent.source == sha256 and extent.offset + extent.length > written:
            yield piece()
        for chunk in sources.read(extent):
            gathered.append(chunk)
            size += len(chunk)
            if size >= CHUNK // 2:
                yield piece()
    if gathered:
        yield piece()


def _set_by(
    extents: Iterable[Extent], blocks: Collection[int], sources: _Sources, stream: BinaryIO
) -> None:
    """Write some blocks of a content, each at its own place. Others refer only to packed bytes."""
    position = 0
    for extent in extents:
        if isinstance(extent.source, str):
            position += extent.length
            continue
        for chunk in sources.read(extent):
            if position // CHUNK in blocks or (position + len(chunk) - 1) // CHUNK in blocks:
                stream.seek(position)
                stream.write(chunk)
            position += len(chunk)
