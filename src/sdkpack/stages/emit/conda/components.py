"""sdkpack's own packages: one for each component, and a metapackage that pins them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property

from sdkpack.base.text import licenses_in
from sdkpack.base.versions import version_key
from sdkpack.model import Chunk, Entry, Manifest, Write
from sdkpack.model.layout import BASE
from sdkpack.stages.emit.conda.activation import declared_variables, hooks, launchers
from sdkpack.stages.emit.conda.contents import Metadata, Package, Packaging, license_name
from sdkpack.tree.manifest import MANIFEST_NAME, PackagedComponent, conda_folder


class ComponentPackages(Packaging):
    @cached_property
    def _folder(self) -> str:
        return conda_folder(self.job.lock.sdk)

    def _of(self, component: str) -> Package:
        own = self.components[component]
        return self.package(own.package, own.version)

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        package = self._of(entry.component)
        file = package.file(f"{self._folder}/{entry.path}", entry.mode, entry.size)
        if (name := license_name(entry)) is None:
            return file
        return _copying(file, package.licenses.setdefault(name, bytearray()))

    def link(self, entry: Entry) -> None:
        self._of(entry.component).link(f"{self._folder}/{entry.path}", entry.target)

    def finish(self, manifest: Manifest) -> Iterator[Package]:
        for entry in manifest.files:
            self._of(entry.component).record(f"{self._folder}/{entry.path}", entry, manifest)
        for path, script in hooks(manifest).items():
            self._of(BASE).add_file(f"etc/conda/{path}", script.encode())
        if not self.job.lock.for_windows:
            declared = f"etc/conda/env_vars.d/sdkpack-{manifest.sdk}.json"
            self._of(BASE).add_template(declared, declared_variables(manifest))
            for component, name, script in launchers(manifest):
                self._of(component).add_file(f"bin/{name}", script.encode(), 0o755)
        exports = []
        for part in manifest.components:
            metadata = self._metadata(part, manifest)
            exports += metadata.run_exports
            self._of(part.name).close(metadata)
            yield self._of(part.name)
        packages = [self._of(part.name) for part in manifest.components]
        yield self._metapackage(manifest, packages, exports)

    def _metadata(self, part: PackagedComponent, manifest: Manifest) -> Metadata:
        component = self.components[part.name]
        package = self._of(part.name)
        depends = [self._dependency(part.name, need) for need in part.needs]
        has_library = any(row.path.endswith((".so", ".dll")) for row in package.paths)
        if component.companion and not component.pkgconfig:
            has_library = False  # a tool's own libraries are not for linking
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
            degraded=manifest.degraded,
            fallback=manifest.is_fallback,
        )

    def _dependency(self, dependent: str, name: str) -> str:
        need = self.components[name]
        if self.components[dependent].companion or need.companion:
            return f"{need.package} >={version_key(need.version)[0]},<{_next_major(need.version)}"
        # Any build from the same source will do, so a slim and a full one can be mixed.
        return f"{need.package} {need.version} {self.job.lock.flavour.replace('-', '_')}_*"

    def _metapackage(
        self, manifest: Manifest, packages: list[Package], exports: list[str]
    ) -> Package:
        package = self.package(self.job.lock.metapackage, manifest.version)
        package.add_file(f"{self._folder}/{MANIFEST_NAME}", manifest.to_bytes())
        metadata = Metadata(
            depends=[f"{p.name} {p.version} {p.build}" for p in packages],
            constrains=[],
            license=" AND ".join(licenses_in(part.license for part in manifest.components)),
            summary=manifest.title,
            run_exports=exports,
            fullness=len(manifest.files),
            degraded=manifest.degraded,
            fallback=manifest.is_fallback,
        )
        package.close(metadata)
        return package


@contextmanager
def _copying(file: AbstractContextManager[Write], copy: bytearray) -> Iterator[Write]:
    with file as write:

        def write_and_keep(chunk: Chunk) -> None:
            copy.extend(chunk)
            write(chunk)

        yield write_and_keep


def _next_major(version: str) -> str:
    return f"{version_key(version)[0] + 1}.0a0"
