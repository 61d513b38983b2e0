"""Which version of a companion, such as cuDNN, goes with a release, and from which files."""

from collections.abc import Iterator
from dataclasses import dataclass

from sdkpack.catalog import Catalog, Release, expand, version_variables
from sdkpack.catalog.recipes import Companion
from sdkpack.catalog.tables import File
from sdkpack.installer.errors import UsageError, some
from sdkpack.installer.versions import version_key


@dataclass(frozen=True)
class Matcher:
    catalog: Catalog
    release: Release
    platform: str
    source: str

    def choose(self, name: str, companion: Companion, wish: str) -> tuple[str, list[File]] | None:
        """`wish` is the start of a version. Files that need no help from the user come first."""
        first = None
        for version in self._preferred(name, companion, wish):
            if files := self._files(companion, version, self.release):
                first = first or (version, files)
                if all(file.unattended for file in files):
                    return version, files
        if wish and not first:
            raise UsageError(
                f"no {name} {wish} fits {self.release.id} ({self.platform}, from {self.source})",
                f"Valid pairs: {'; '.join(self._pairs(name, companion, wish)) or 'none'}.",
            )
        return first

    def _preferred(self, name: str, companion: Companion, wish: str) -> list[str]:
        """The usual version, then later ones and earlier ones, each from the nearest."""
        release, versions = self.release, self.catalog.versions(companion.table)
        own = release.old_name.companions if release.old_name else {}
        usual = own.get(name) or release.table.companions.get(name, "")
        if wish:
            versions = [version for version in versions if f"{version}.".startswith(f"{wish}.")]
        elif limit := release.repack and release.repack.companions_before.get(name):
            versions = [v for v in versions if version_key(v) < version_key(limit)]
        if usual not in versions:
            return versions[::-1]
        index = versions.index(usual)
        return versions[index:] + versions[:index][::-1]

    def _files(self, companion: Companion, version: str, release: Release) -> list[File]:
        table = self.catalog.table(companion.table, version)
        line = expand(companion.variant, version_variables(release.version))
        sources = release.recipe.sources[self.source].companions_from or (self.source,)
        first = release.old_name.companions_from if release.old_name else ()
        found = []
        for source in (*first, *sources):
            offered = table.find(source, self.platform)
            if files := [file for file in offered if file.fits(release.version, line)]:
                found.append(files)
        return min(found, key=lambda files: not all(f.unattended for f in files), default=[])

    def _pairs(self, name: str, companion: Companion, wish: str) -> Iterator[str]:
        versions = self.catalog.versions(companion.table)[::-1]
        if fitting := [v for v in versions if self._files(companion, v, self.release)]:
            yield f"{self.release.id} with {name} {some(fitting, 12)}"
        wished = self._preferred(name, companion, wish)[:1]
        for version in wished:
            others = [
                other.id
                for other in self.catalog.releases()
                if other.recipe is self.release.recipe and self._files(companion, version, other)
            ]
            if others:
                yield f"{name} {version} with {others[0]} to {others[-1]}"
