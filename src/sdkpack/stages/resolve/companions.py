"""Which version of a companion, such as cuDNN, goes with a release, and from which files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from sdkpack.base.errors import UsageError, some
from sdkpack.base.versions import (
    has_reached,
    is_prerelease,
    nearest_first,
    release_key,
    version_key,
)
from sdkpack.catalog import Catalog, Release, expand, version_variables
from sdkpack.catalog.recipes import Companion
from sdkpack.catalog.tables import File
from sdkpack.model.plan import Preferences


@dataclass(frozen=True)
class CompanionMatcher:
    catalog: Catalog
    release: Release
    platform: str
    source: str
    oldest: Mapping[str, str] = field(default_factory=dict)  # by companion
    preferences: Preferences = field(default_factory=Preferences)

    def choose(
        self, name: str, companion: Companion, wanted: str | None
    ) -> tuple[str, list[File]] | None:
        """`wanted` is the start of a version, or None if the user did not name the companion.

        One that was named may come from any source, if the usual ones do not have it.
        """
        self._refuse_too_new(name, companion, wanted or "")
        versions = self._in_order(name, companion, wanted or "")
        found = self._from_sources(companion, versions, is_named=wanted is not None)
        if wanted and not found:
            if oldest := self.oldest.get(name):
                wanted += f" from {oldest}" if oldest != wanted else ""
            raise UsageError(
                f"no {name} {wanted} fits {self.release.id} ({self.platform}, from {self.source})",
                f"Valid pairs: {'; '.join(self._pairs(name, companion, wanted)) or 'none'}.",
            )
        if found and not wanted and name in self.release.table.companions:
            # Another major version than the release's usual one must be asked for.
            versions = [v for v in versions if version_key(v)[0] == version_key(found[0])[0]]
        return self._by_preferences(name, companion, versions, wanted is not None) or found

    def _by_preferences(
        self, name: str, companion: Companion, allowed: Sequence[str], is_named: bool
    ) -> tuple[str, list[File]] | None:
        locked = self.preferences.versions.get(name, "")
        versions = [locked] if locked in allowed else []
        if name in self.preferences.newest:
            versions = sorted(allowed, key=release_key, reverse=True)
        for version in versions:
            sources = self._usual_sources
            if version == locked or is_named or self.preferences.any_source:
                sources += self.release.recipe.other_companion_sources
            for source in sources:
                files = self._files(companion, version, self.release, [source])
                if files and all(map(self._is_as_easy_to_get, files)):
                    return version, files
            if version == locked:  # an update never goes back
                break
        # One that needs a login or has no hash was the user's own choice.
        return self._from_sources(companion, [locked], is_named) if locked in allowed else None

    def _is_as_easy_to_get(self, file: File) -> bool:
        """A site that takes the SDK from a registry may not reach the vendor at all."""
        if not file.blob.pinned or file.login:
            return False
        table = self.release.table
        if any(own.url for own in table.find(self.source, self.platform)):
            return True
        vendors = {urlsplit(own.url).hostname for own in table.files if own.url}
        return not file.url or urlsplit(file.url).hostname not in vendors

    def _from_sources(
        self, companion: Companion, versions: Sequence[str], is_named: bool
    ) -> tuple[str, list[File]] | None:
        found = self._best(companion, versions, self._usual_sources)
        if is_named:
            for source in self.release.recipe.other_companion_sources:
                found = found or self._best(companion, versions, [source])
        return found

    @property
    def _usual_sources(self) -> list[str]:
        release = self.release
        first = release.old_name.companions_from if release.old_name else ()
        return [*first, *(release.recipe.sources[self.source].companions_from or [self.source])]

    def _best(
        self, companion: Companion, versions: Sequence[str], sources: Sequence[str]
    ) -> tuple[str, list[File]] | None:
        """Files that need no help from the user come first."""
        first = None
        for version in versions:
            if files := self._files(companion, version, self.release, sources):
                first = first or (version, files)
                if all(file.unattended for file in files):
                    return version, files
        return first

    def _newest_major(self, companion: Companion, release: Release) -> int | None:
        """A release that does not say takes what the one before it took."""
        if not companion.newest_fact:
            return None
        sdk = release.recipe.name
        versions = self.catalog.versions(sdk)
        for version in reversed(versions[: versions.index(release.version) + 1]):
            text = self.catalog.table(sdk, version).facts.get(companion.newest_fact, "")
            if text.isdecimal():
                return int(text)
        return None

    def _refuse_too_new(self, name: str, companion: Companion, wanted: str) -> None:
        newest = self._newest_major(companion, self.release)
        if newest is not None and version_key(wanted)[:1] > (newest,):
            raise UsageError(
                f"{self.release.id} takes {name} up to {newest}, not {wanted}",
                f"Write --with {name} for the newest that it takes, or choose a later release.",
            )

    def _in_order(self, name: str, companion: Companion, wanted: str) -> list[str]:
        """The usual version, then later ones and earlier ones, each from the nearest."""
        release = self.release
        versions = self.catalog.versions(companion.table)
        versions = [v for v in versions if has_reached(v, self.oldest.get(name, ""))]
        own = release.old_name.companions if release.old_name else {}
        usual = own.get(name) or release.table.companions.get(name, "")
        if not is_prerelease(wanted):
            is_default = not wanted
            versions = [v for v in versions if not is_prerelease(v) or (is_default and v == usual)]
        if wanted:
            versions = [version for version in versions if f"{version}.".startswith(f"{wanted}.")]
        elif limit := release.repack and release.repack.companions_before.get(name):
            versions = [v for v in versions if version_key(v) < version_key(limit)]
        if usual not in versions:
            return versions[::-1]
        index = versions.index(usual)
        return versions[index:] + versions[:index][::-1]

    def _files(
        self, companion: Companion, version: str, release: Release, sources: Sequence[str]
    ) -> list[File]:
        newest = self._newest_major(companion, release)
        if newest is not None and version_key(version)[0] > newest:
            return []
        table = self.catalog.table(companion.table, version)
        line = expand(companion.variant, version_variables(release.version))
        offered = (file for file in table.files if file.platform == self.platform)
        fitting = [file for file in offered if file.fits(release.version, line)]
        if chosen := [file.source for file in fitting if file.preferred]:  # by the site
            sources = [source for source in sources if source in chosen] or chosen[-1:]
        found = []
        for source in sources:
            if files := [file for file in fitting if file.source == source]:
                found.append(files)
        return min(found, key=lambda files: not all(f.unattended for f in files), default=[])

    def _pairs(self, name: str, companion: Companion, wanted: str) -> Iterator[str]:
        sources = [*self._usual_sources, *self.release.recipe.other_companion_sources]
        versions = self.catalog.versions(companion.table)[::-1]
        if fitting := [v for v in versions if self._files(companion, v, self.release, sources)]:
            yield f"{self.release.id} with {name} {some(nearest_first(wanted, fitting), 6)}"
        for version in self._in_order(name, companion, wanted)[:1]:
            others = [
                other.id
                for other in self.catalog.releases()
                if other.recipe is self.release.recipe
                and self._files(companion, version, other, sources)
            ]
            if others:
                yield f"{name} {version} with {others[0]} to {others[-1]}"
