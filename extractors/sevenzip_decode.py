"""The plain bytes of a 7z archive: from 7-Zip if it is there, else block by block in Python."""

import lzma
import shutil
import subprocess
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from sdkpack.extractors.bcj2 import decode_bcj2
from sdkpack.extractors.compression import FETCH_AGAIN
from sdkpack.extractors.sevenzip_index import Block
from sdkpack.model import (
    CHUNK,
    Chunk,
    ChunkReader,
    IntegrityError,
    SdkpackError,
    read_chunks,
    read_span,
)

PROGRAMS = ("7zz", "7z", "7za", "7zr")
_COPY = "00"
_DELTA = "03"
_LZMA = "030101"
_LZMA2 = "21"
_BCJ2 = "0303011b"
_BRANCH_FILTERS = {
    "03030103": lzma.FILTER_X86,
    "03030205": lzma.FILTER_POWERPC,
    "03030401": lzma.FILTER_IA64,
    "03030501": lzma.FILTER_ARM,
    "03030701": lzma.FILTER_ARMTHUMB,
    "03030805": lzma.FILTER_SPARC,
}
_STORED_PIECE = 1 << 16


def find_program() -> str | None:
    return next(filter(None, map(shutil.which, PROGRAMS)), None)


def through_program(program: str, path: Path) -> Generator[Chunk, None, None]:
    """Every file's content, one after the other. 7-Zip writes nothing to disk."""
    command = [program, "x", "-so", "-t7z", "-spd", "-y", "-bso0", "-bsp0", "--", str(path)]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        assert process.stdout is not None
        try:
            yield from read_chunks(process.stdout)
            status = process.wait()
        finally:
            process.kill()
        if status not in (0, 1):  # 1 is a warning, as for the code signature after the archive
            log.seek(0)
            said = " ".join(log.read(400).decode(errors="replace").split())
            raise IntegrityError(f"altered, or {program} failed: {said or status}", FETCH_AGAIN)


def decode_block(path: Path, block: Block) -> Generator[Chunk, None, None]:
    import py7zr

    coders = range(len(block.coding.coders))
    try:
        (last,) = set(coders) - {pair.outcoder for pair in block.coding.bindpairs}
        yield from _output(path, block, last)
    except py7zr.exceptions.UnsupportedCompressionMethodError as error:
        raise SdkpackError(
            "it is compressed with a method that py7zr lacks", "Install 7-Zip, and run again."
        ) from error
    except (OSError, SdkpackError):
        raise
    except Exception as error:  # each decoder has errors of its own
        raise IntegrityError(f"altered: bad 7z data ({error})", FETCH_AGAIN) from error


def _output(path: Path, block: Block, number: int) -> Iterator[Chunk]:
    """A coder's inputs are other coders' outputs, or packed streams."""
    coding, coder = block.coding, block.coding.coders[number]
    feeds = {pair.incoder: pair.outcoder for pair in coding.bindpairs}
    first = sum(earlier["numinstreams"] for earlier in coding.coders[:number])
    inputs: list[tuple[Iterator[Chunk], int]] = []
    for slot in range(first, first + coder["numinstreams"]):
        if slot in feeds:
            inputs.append((_output(path, block, feeds[slot]), coding.unpacksizes[feeds[slot]]))
        else:
            nth = coding.packed_indices.index(slot) if len(block.packed) > 1 else 0
            inputs.append((read_span(path, *block.packed[nth]), block.packed[nth][1]))
    size = coding.unpacksizes[number]
    if coder["method"].hex() == _BCJ2:
        return ChunkReader(decode_bcj2(*(chunks for chunks, _ in inputs))).take(size)
    return ChunkReader(_decoded(coder, *inputs[0], size)).take(size)


def _decoded(coder: Any, chunks: Iterator[Chunk], packed_size: int, size: int) -> Iterator[Chunk]:
    # py7zr's own decoder for LZMA takes in faster than it gives out, until all is in memory.
    method = coder["method"].hex()
    properties = coder["properties"]
    stored = {"id": lzma.FILTER_LZMA2, "dict_size": _STORED_PIECE}
    if method == _COPY:
        return chunks
    if method == _LZMA:
        bits = {"lc": properties[0] % 9, "lp": properties[0] // 9 % 5, "pb": properties[0] // 45}
        window = min(int.from_bytes(properties[1:], "little"), size + 4096)
        return _through_lzma(chunks, {"id": lzma.FILTER_LZMA1, "dict_size": window, **bits})
    if method == _LZMA2:
        window = min((2 | properties[0] & 1) << properties[0] // 2 + 11, size + 4096)
        return _through_lzma(chunks, {"id": lzma.FILTER_LZMA2, "dict_size": window})
    if method == _DELTA:
        delta = {"id": lzma.FILTER_DELTA, "dist": properties[0] + 1}
        return _through_lzma(_as_lzma2(chunks), delta, stored)
    if method in _BRANCH_FILTERS:
        return _through_lzma(_as_lzma2(chunks), {"id": _BRANCH_FILTERS[method]}, stored)
    return _through_py7zr(coder, ChunkReader(chunks), packed_size, size)


def _through_lzma(chunks: Iterator[Chunk], *filters: dict[str, int]) -> Iterator[Chunk]:
    decoder = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=filters)
    for chunk in chunks:
        yield decoder.decompress(chunk, CHUNK)
        while not (decoder.eof or decoder.needs_input):
            yield decoder.decompress(b"", CHUNK)
        if decoder.eof:
            return
    while not decoder.eof and (rest := decoder.decompress(b"", CHUNK)):
        yield rest


def _as_lzma2(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """The same bytes as stored LZMA2 pieces, because liblzma runs no filter alone."""
    reader = ChunkReader(chunks)
    while piece := reader.read(_STORED_PIECE):
        yield b"\x01" + (len(piece) - 1).to_bytes(2) + piece
    yield b"\x00"


def _through_py7zr(coder: Any, packed: ChunkReader, packed_size: int, size: int) -> Iterator[Chunk]:
    from py7zr.compressor import SevenZipDecompressor

    decoder = SevenZipDecompressor([coder], packed_size, [size], None)
    while size > 0:
        before = packed.tell()
        plain = decoder.decompress(packed, min(size, CHUNK))
        if not plain and packed.tell() == before:
            return
        size -= len(plain)
        yield bytes(plain)
