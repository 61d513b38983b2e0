"""The CPU floor: what inflating, hashing and compressing cost alone, spread over every core."""

import hashlib
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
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
    """No path is routed or checked, no ELF file is read, and nothing is written.

    Prints the CPU time of each part. Decoding and compressing run on other threads at once, so
    they are told apart by a pass that only decodes.
    """
    makeself = MakeselfExtractor(checks_payload=not pinned)
    compressor = Zstd(compression, CORES, checksum=False)
    parts: defaultdict[str, float] = defaultdict(float)

    def hashing(name: str, algorithm: str) -> Callable[[Chunk], None]:
        digest = hashlib.new(algorithm)

        def update(chunk: Chunk) -> None:
            start = time.thread_time()
            digest.update(chunk)
            parts[name] += time.thread_time() - start

        return update

    plain = hashing("SHA-256 of the files", "sha256")
    packed = [hashing(f"{name} of the packages", name) for name in ("sha256", "md5")]

    def output(chunk: Chunk) -> None:
        for update in packed:
            update(chunk)

    def chunks_of(path: Path) -> Iterator[Chunk]:
        extractor = makeself if path.suffix == ".run" else ZipExtractor()
        return contents(extractor.members(path, lambda _: None))

    total = 0.0
    for path in inputs:
        start = time.process_time()
        deque(chunks_of(path), maxlen=0)
        parts["inflating"] += time.process_time() - start
        start = time.process_time()
        hash_file(path)
        parts["SHA-256 of the input"] += time.process_time() - start
        for chunk in chunks_of(path):
            plain(chunk)
            compressor.write(output, chunk)
        compressor.flush()
        total += time.process_time() - start
    parts["compressing"] = total - sum(parts.values())
    print(f"The floor of {compression}, in CPU s:", {k: round(v, 1) for k, v in parts.items()})
    return total / CORES
