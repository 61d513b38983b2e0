"""tar output: the tree under one top folder."""

from contextlib import AbstractContextManager
from functools import partial

from sdkpack.model import Entry, Manifest, Write
from sdkpack.model.emitters import Emitter, Job, Staged, stage_file
from sdkpack.stages.emit.compressors import Gzip, Zstd
from sdkpack.stages.emit.tar_writer import TreeTar
from sdkpack.tree.manifest import MANIFEST_NAME


class TarEmitter(Emitter):
    suffix = ".tar.zst"
    compressor: type[Zstd | Gzip] = Zstd

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._draft = job.work / f"tree{self.suffix}.part"
        self._stream = job.cleanup.enter_context(self._draft.open("xb"))
        self._compressor = self.compressor(job.lock.compression, job.jobs)
        self._tar = TreeTar(
            partial(self._compressor.write, self._stream.write),
            f"{job.lock.sdk}-{job.lock.version}",
        )

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        return self._tar.file(entry.path, entry.mode, entry.size)

    def link(self, entry: Entry) -> None:
        self._tar.link(entry.path, entry.target)

    def finish(self, manifest: Manifest) -> list[Staged]:
        self._tar.whole_file(MANIFEST_NAME, manifest.to_bytes())
        self._tar.end()
        self._compressor.flush()
        self._stream.close()
        return [stage_file(self._draft, "tar", self.job.lock.stem + self.suffix)]


class GzipTarEmitter(TarEmitter):
    suffix = ".tar.gz"
    compressor = Gzip
