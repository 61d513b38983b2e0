"""conda output, written by sdkpack itself."""

from abc import abstractmethod
from contextlib import AbstractContextManager

from sdkpack.base.threads import in_parallel
from sdkpack.model import Emitter, Entry, Job, Manifest, Staged, Write
from sdkpack.stages.emit.conda.components import ComponentPackages
from sdkpack.stages.emit.conda.contents import Package
from sdkpack.stages.emit.conda.package import CondaPackage, ReusedPackage, TracedPackage
from sdkpack.stages.emit.conda.repacks import RepackPackages
from sdkpack.stages.emit.conda.zstd_frames import SharedCompressor


class PackagesEmitter(Emitter):
    """Sorts the tree into packages of the kind that `new_package` makes."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        repacked = job.lock.repack and job.lock.repack.kind == "packages"
        self.packaging = (RepackPackages if repacked else ComponentPackages)(job, self.new_package)

    @abstractmethod
    def new_package(self, name: str, version: str) -> Package: ...

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        return self.packaging.file(entry)

    def link(self, entry: Entry) -> None:
        self.packaging.link(entry)


class CondaEmitter(PackagesEmitter):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._compressor = SharedCompressor(job.lock.compression, job.jobs)

    def new_package(self, name: str, version: str) -> Package:
        kind = ReusedPackage if name in self.job.kept else CondaPackage
        return kind(self.job, self._compressor, name, version)

    def finish(self, manifest: Manifest) -> list[Staged]:
        def stage(package: Package) -> Staged:
            assert isinstance(package, TracedPackage)
            return package.stage()

        # More threads than cores, because some wait for the disk.
        return in_parallel(stage, self.packaging.finish(manifest), self.job.jobs + 2)
