"""tree output: a plain folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sdkpack.model import Artifact, Entry, Manifest, Write
from sdkpack.model.emitters import Emitter, Job, Staged
from sdkpack.tree.manifest import MANIFEST_NAME
from sdkpack.tree.writer import TreeWriter


class TreeEmitter(Emitter):
    least_size = 1.0
    usual_size = 2.2

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._writer = TreeWriter(job.work / "tree")

    @contextmanager
    def file(self, entry: Entry) -> Iterator[Write]:
        with self._writer.file(entry.path, entry.mode, entry.size) as stream:
            yield stream.write

    def link(self, entry: Entry) -> None:
        self._writer.link(entry.path, entry.target)

    def finish(self, manifest: Manifest) -> list[Staged]:
        content = manifest.to_bytes()
        with self._writer.file(MANIFEST_NAME, 0o644, len(content)) as stream:
            stream.write(content)
        self._writer.finish()
        sha256 = hashlib.sha256(content).hexdigest()
        size = sum(e.size for e in manifest.files)
        return [Staged(self._writer.root, Artifact("tree", Path(self.job.lock.stem), sha256, size))]
