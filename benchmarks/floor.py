"""The CPU floor: what inflating, hashing and compressing cost alone, spread over every core."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import CORES

from sdkpack.base.files import hash_file
from sdkpack.extractors.makeself import MakeselfExtractor
from sdkpack.extractors.zip import ZipExtractor
from sdkpack.model import Chunk, Members
from sdkpack.stages.emit.compressors import Zstd


def contents(members: Members) -> Iterator[Chunk]:
    for member in members:
        if member.path.endswith(".run"):
            yield from contents(MakeselfExtractor().nested_members(member.content, member.size))
        else:
            yield from member.content


def floor_s(inputs: Iterable[Path], compression: str, pinned: bool = False) -> float:
    """No path is routed or checked, no ELF file is read, and nothing is written."""
    start, compressor = time.process_time(), Zstd(compression, CORES)
    plain, packed = hashlib.sha256(), [hashlib.sha256(), hashlib.md5()]

    def output(chunk: Chunk) -> None:
        for digest in packed:
            digest.update(chunk)

    for path in inputs:
        hash_file(path)
        makeself = MakeselfExtractor(checks_payload=not pinned)
        extractor = makeself if path.suffix == ".run" else ZipExtractor()
        for chunk in contents(extractor.members(path, lambda _: None)):
            plain.update(chunk)
            compressor.write(output, chunk)
    compressor.flush()
    return (time.process_time() - start) / CORES
