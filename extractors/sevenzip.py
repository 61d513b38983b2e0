"""7z archives, alone or behind a Windows program that would unpack them. That is never run."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from isal import isal_zlib

from sdkpack.extractors.compression import FETCH_AGAIN
from sdkpack.extractors.sevenzip_decode import decode_block, find_program, through_program
from sdkpack.extractors.sevenzip_index import MAGIC, Block, SevenZipMember, read_index
from sdkpack.extractors.tar import READ_AHEAD_CHUNKS
from sdkpack.extractors.unix_modes import member_by_mode
from sdkpack.model import (
    Advance,
    Chunk,
    ChunkReader,
    Extractor,
    IntegrityError,
    Members,
    read_ahead,
)


class SevenZipExtractor(Extractor):
    name = "7z"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith((MAGIC, b"MZ"))

    def describe(self, path: Path) -> dict[str, str]:
        index = read_index(path)
        return {
            "archive at": str(index.offset),
            "blocks": str(len(index.blocks)),
            "decoder": find_program() or "py7zr",
        }

    def members(self, path: Path, advance: Advance) -> Members:
        index = read_index(path)
        for item in index.empty:
            yield member_by_mode(item.path, item.mode, 0, ())
        if program := find_program():
            yield from _members(index.blocks, through_program(program, path), advance)
            return
        for block in index.blocks:  # one of which nothing is wanted is never decoded
            yield from _members([block], decode_block(path, block), advance)


def _members(
    blocks: Sequence[Block], chunks: Generator[Chunk, None, None], advance: Advance
) -> Members:
    with closing(read_ahead(chunks, READ_AHEAD_CHUNKS)) as plain:
        reader = ChunkReader(plain)
        start = 0
        for block in blocks:
            packed = sum(size for _, size in block.packed)
            total = sum(item.size for item in block.items) or 1
            for item in block.items:
                yield member_by_mode(item.path, item.mode, item.size, _content(reader, start, item))
                start += item.size
                advance(item.size * packed // total)


def _content(reader: ChunkReader, start: int, item: SevenZipMember) -> Iterator[Chunk]:
    reader.seek(start)
    crc = size = 0
    for chunk in reader.take(item.size):
        crc = isal_zlib.crc32(chunk, crc)
        size += len(chunk)
        yield chunk
    if size != item.size or item.crc not in (None, crc):
        raise IntegrityError(f"altered: {item.path} fails its checksum", FETCH_AGAIN)
