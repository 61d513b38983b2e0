"""zip output: the tree under one top folder, deflated in blocks side by side."""

import stat
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from sdkpack.model import Chunk, Emitter, Entry, Job, Manifest, Staged, Write, stage_file
from sdkpack.stages.emit.compressors import GZIP_LEVELS
from sdkpack.stages.emit.zip_writer import ZipWriter
from sdkpack.tree.manifest import MANIFEST_NAME

_BLOCK = 2 << 20


class ZipEmitter(Emitter):
    usual_size = 1.5

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._top = f"{job.lock.sdk}-{job.lock.version}"
        self._draft = job.work / "tree.zip.part"
        self._zip = ZipWriter(job.cleanup.enter_context(self._draft.open("xb")))
        self._pool = job.cleanup.enter_context(ThreadPoolExecutor(job.jobs))
        self._steps: deque[Callable[[], object]] = deque()  # writes that wait their turn

    @contextmanager
    def file(self, entry: Entry) -> Iterator[Write]:
        name = f"{self._top}/{entry.path}"
        held = bytearray()
        kind = stat.S_IFLNK if entry.kind == "link" else stat.S_IFREG
        self._later(lambda: self._zip.begin(name, kind | entry.mode, deflated=True))

        def write(chunk: Chunk) -> None:
            held.extend(chunk)
            while len(held) > _BLOCK:
                self._deflate(bytes(held[:_BLOCK]), zlib.Z_SYNC_FLUSH)
                del held[:_BLOCK]

        yield write
        self._deflate(bytes(held), zlib.Z_FINISH)

    def link(self, entry: Entry) -> None:
        with self.file(entry) as write:
            write(entry.target.encode())

    def finish(self, manifest: Manifest) -> list[Staged]:
        with self.file(Entry(MANIFEST_NAME, "")) as write:
            write(manifest.to_bytes())
        while self._steps:
            self._steps.popleft()()
        self._zip.close()
        return [stage_file(self._draft, "zip", f"{self.job.lock.stem}.zip")]

    def _deflate(self, block: bytes, ending: int) -> None:
        def pack() -> bytes:
            packer = zlib.compressobj(GZIP_LEVELS[self.job.lock.compression], wbits=-15)
            return packer.compress(block) + packer.flush(ending)

        packed = self._pool.submit(pack)
        self._later(lambda: self._zip.write(block, packed.result()))

    def _later(self, step: Callable[[], object]) -> None:
        self._steps.append(step)
        if len(self._steps) > 4 * self.job.jobs:
            self._steps.popleft()()
