"""conda output: a package for each component, and a metapackage that pins them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from sdkpack.installer import activation
from sdkpack.installer.channel import CHANNEL_FOLDER
from sdkpack.installer.files import in_parallel
from sdkpack.installer.manifest import LICENSE_FOLDER, MANIFEST_NAME, Part, version_key
from sdkpack.installer.paths import follow
from sdkpack.installer.trees import conda_folder
from sdkpack.model import Chunk, Entry, Manifest, Write
from sdkpack.model.layout import BASE
from sdkpack.stages.emit.compressors import Zstd
from sdkpack.stages.emit.conda_package import Metadata, Package
from sdkpack.stages.emit.emitter import Emitter, Job, Staged, stage_file

_NO_CONTENT = hashlib.sha256().hexdigest()


class CondaEmitter(Emitter):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._components = {component.name: component for component in job.lock.components}
        self._folder = conda_folder(job.lock.sdk)
        self._compressor = Zstd(job.lock.compression, job.jobs)
        self._packages: dict[str, Package] = {}

    def _package(self, name: str) -> Package:
        if name not in self._packages:
            component = self._components[name]
            self._packages[name] = Package(
                self.job, self._compressor, component.package, component.version
            )
        return self._packages[name]

    @contextmanager
    def file(self, entry: Entry) -> Iterator[Write]:
        package = self._package(entry.component)
        with package.tar.file(f"{self._folder}/{entry.path}", entry.mode, entry.size) as write:
            name = entry.path.removeprefix(f"{LICENSE_FOLDER}/{entry.component}/")
            if name == entry.path:
                yield write
                return

            def write_and_keep(chunk: Chunk) -> None:
                package.licenses.setdefault(name, bytearray()).extend(chunk)
                write(chunk)

            yield write_and_keep

    def link(self, entry: Entry) -> None:
        self._package(entry.component).tar.link(f"{self._folder}/{entry.path}", entry.target)

    def finish(self, manifest: Manifest) -> list[Staged]:
        for entry in manifest.files:
            self._record(entry, manifest)
        self._add_hooks(manifest)
        exports = []
        for part in manifest.components:
            metadata = self._metadata(part, manifest)
            exports += metadata.run_exports
            self._package(part.name).close(metadata)
        packages = [self._package(part.name) for part in manifest.components]
        packages.append(self._metapackage(manifest, packages, exports))
        folder = f"{CHANNEL_FOLDER}/{manifest.platform}"
        # More threads than cores, because some wait for the disk.
        return in_parallel(
            lambda p: stage_file(p.draft, "conda", f"{folder}/{p.stem}.conda"),
            packages,
            self.job.jobs + 2,
        )

    def _record(self, entry: Entry, manifest: Manifest) -> None:
        # A link is recorded with its target's hash and size; one to a folder, as empty.
        end = manifest.by_path.get(follow(entry.path, manifest.links) or "")
        sha256, size = (end.sha256, end.size) if end else (_NO_CONTENT, 0)
        path_type = "softlink" if entry.kind == "link" else "hardlink"
        self._package(entry.component).record(
            f"{self._folder}/{entry.path}", path_type, sha256, size
        )

    def _add_hooks(self, manifest: Manifest) -> None:
        sdk, environment = manifest.sdk, manifest.environment
        hooks = {
            "activate.d": activation.conda_hook(sdk, environment, self._folder),
            "deactivate.d": activation.deactivate_script(sdk, environment),
        }
        for folder, script in hooks.items():
            self._package(BASE).add_file(f"etc/conda/{folder}/sdkpack-{sdk}.sh", script.encode())

    def _metadata(self, part: Part, manifest: Manifest) -> Metadata:
        component, package = self._components[part.name], self._package(part.name)
        depends = [self._dependency(part.name, need) for need in part.needs]
        has_library = any(str(row["_path"]).endswith(".so") for row in package.paths)
        export = f"{part.package} >={part.version},<{_next_major(part.version)}"
        return Metadata(
            depends=depends + ([f"__glibc >={part.glibc}"] if part.glibc else []),
            constrains=list(component.constrains),
            license=part.license,
            summary=f"{component.summary} ({manifest.sdk} {manifest.version})"
            if not component.companion
            else component.summary,
            run_exports=[export] if has_library else [],
            fullness=len(package.paths),
        )

    def _dependency(self, dependent: str, name: str) -> str:
        need = self._components[name]
        if self._components[dependent].companion or need.companion:
            return f"{need.package} >={version_key(need.version)[0]},<{_next_major(need.version)}"
        # Any build from the same source will do, so a slim and a full one can be mixed.
        return f"{need.package} {need.version} {self.job.lock.source.replace('-', '_')}_*"

    def _metapackage(
        self, manifest: Manifest, packages: list[Package], exports: list[str]
    ) -> Package:
        package = Package(self.job, self._compressor, self.job.lock.metapackage, manifest.version)
        package.add_file(f"{self._folder}/{MANIFEST_NAME}", manifest.to_bytes())
        metadata = Metadata(
            depends=[f"{p.name} {p.version} {p.build}" for p in packages],
            constrains=[],
            license=" AND ".join(sorted({part.license for part in manifest.components})),
            summary=manifest.title,
            run_exports=exports,
            fullness=len(manifest.files),
            degraded=manifest.degraded,
        )
        package.close(metadata)
        return package


def _next_major(version: str) -> str:
    return f"{version_key(version)[0] + 1}.0a0"
