"""A repack's packages: other people's names and layout, with no manifest or activation."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from sdkpack.base.text import licenses_in
from sdkpack.base.versions import version_key
from sdkpack.model import Entry, Job, Manifest, Write
from sdkpack.model.repack import RepackTarget
from sdkpack.stages.emit.conda.contents import (
    Metadata,
    NewPackage,
    Package,
    Packaging,
    license_name,
)
from sdkpack.stages.emit.repacks import Repacker, fanned_out


class RepackPackages(Packaging):
    def __init__(self, job: Job, new_package: NewPackage) -> None:
        super().__init__(job, new_package)
        self._repacker = Repacker(job.lock)

    def _of(self, target: RepackTarget) -> Package:
        companion = self.components.get(target.companion or "")
        return self.package(target.name, companion.version if companion else self.job.lock.version)

    def _for(self, entry: Entry) -> Package:
        return self._of(self._repacker.target_of(entry.component))

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        package = self._for(entry)
        if name := license_name(entry):
            package.licenses[name] = bytearray()
            return nullcontext(package.licenses[name].extend)
        paths = self._repacker.paths(entry)
        return fanned_out(paths, lambda p: package.file(p, entry.mode, entry.size), self.job.work)

    def link(self, entry: Entry) -> None:
        """Links wait for the manifest, which tells where each ends."""

    def finish(self, manifest: Manifest) -> Iterator[Package]:
        for entry in manifest.files:
            if entry.kind == "file":
                for path in self._repacker.paths(entry):
                    self._for(entry).record(path, entry, manifest)
        for entry, path, text in self._repacker.links(manifest):
            self._for(entry).link(path, text)
            self._for(entry).record(path, entry, manifest)
        for target in self._repacker.targets.values():
            self._of(target).close(self._metadata(target, manifest))
            yield self._of(target)

    def _metadata(self, target: RepackTarget, manifest: Manifest) -> Metadata:
        parts = [p for p in manifest.components if self._repacker.target_of(p.name) is target]
        glibc = max((part.glibc for part in parts), key=version_key)
        return Metadata(
            depends=[spec for item in target.requirements for spec in item.depends]
            + ([f"__glibc >={glibc}"] if glibc else []),
            constrains=[spec for item in target.requirements for spec in item.constrains],
            license=" AND ".join(licenses_in(part.license for part in parts)),
            summary=target.summary,
            run_exports=list(target.run_exports),
            fullness=len(self._of(target).paths),
            degraded=manifest.degraded,
            fallback=manifest.is_fallback,
        )
