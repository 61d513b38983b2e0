"""Which releases and sources a request can mean, and what each source has on a platform."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sdkpack.base.errors import UsageError, some, suggest
from sdkpack.base.patterns import matches
from sdkpack.base.versions import version_key
from sdkpack.catalog import Catalog, Release, is_for_chip
from sdkpack.catalog.recipes import ComponentRecipe
from sdkpack.catalog.tables import File
from sdkpack.model.plan import Preferences
from sdkpack.model.rules import Rule
from sdkpack.stages.resolve.companions import CompanionMatcher
from sdkpack.stages.resolve.rules import package_components, rules_for


@dataclass(frozen=True)
class Availability:
    release: Release
    platform: str
    source: str
    components: dict[str, ComponentRecipe]  # all that the release has, offered here or not
    files: list[File]
    rules: list[Rule]
    companion_versions: dict[str, str]
    chip: str | None

    @property
    def suffixes(self) -> tuple[str, ...]:
        return self.release.recipe.sources[self.source].package_suffixes

    def chips_of(self, component: str) -> list[str]:
        """The chips that it is offered for, whichever was asked for."""
        inputs = tuple(rule.input for rule in self.rules if rule.component == component)
        files = self.release.table.find(self.source, self.platform)
        files = [file for file in files if file.variant and matches(file.input, inputs)]
        return [
            c
            for c in self.release.recipe.chips
            if any(is_for_chip(file, c, self.release) for file in files)
        ]

    @property
    def runtime_only(self) -> bool:
        limit = self.release.recipe.sources[self.source].runtime_only_before
        return version_key(self.release.version) < version_key(limit)

    def files_of(self, component: str) -> list[File]:
        inputs = tuple(rule.input for rule in self.rules if rule.component == component)
        return [file for file in self.files if matches(file.input, inputs)]

    def has(self, component: str) -> bool:
        own = self.components[component]
        if self.runtime_only and own.profile != "runtime" and not own.companion:
            return False
        return bool(self.files_of(component))


def sources_of(release: Release, platform: str) -> list[str]:
    """The sources that have files for `platform`. Refuses a platform that has none."""
    found = [source for source in release.recipe.sources if release.table.find(source, platform)]
    if not found or platform not in release.recipe.platforms:
        raise UsageError(
            f"{release.id} is not in the tables for {platform}",
            f"Its platforms: {some(platforms_of(release))}.",
        )
    return found


def platforms_of(release: Release) -> list[str]:
    return sorted({file.platform for file in release.table.files} & set(release.recipe.platforms))


def availability_of(
    catalog: Catalog,
    release: Release,
    platform: str,
    source: str,
    requested: Mapping[str, str] | None = None,
    chip: str | None = None,
    oldest: Mapping[str, str] | None = None,
    preferences: Preferences | None = None,
) -> Availability:
    """`requested` maps each named component to the start of a version, if the user gave one.

    With that, companions that come only on request are looked up only if they are named.
    """
    recipe = release.recipe
    sources = sources_of(release, platform)
    if source not in recipe.sources:
        raise UsageError(f"unknown source {source!r}", suggest(source, ["auto", *recipe.sources]))
    if source not in sources:
        can_be_added = release.table.manifest and source == recipe.publishing.archives_source
        raise UsageError(
            f"{release.id} has no {source} for {platform}",
            f"Its sources there: {some(sources)}."
            + (f" `sdkpack catalog --sdk {release.id}` adds {source}." if can_be_added else ""),
        )
    components = {
        name: component
        for name, component in recipe.components.items()
        if component.applies(release.version, platform) and name not in release.era.renames
    }
    every_file = release.table.find(source, platform)
    versions = {}
    files = [file for file in every_file if is_for_chip(file, chip, release)]
    if own := recipe.sources[source].components:
        components = {name: item for name, item in components.items() if name in own}
    if suffixes := recipe.sources[source].package_suffixes:
        components = package_components(files, components, suffixes)
    inputs = list(dict.fromkeys(file.input for file in every_file))
    matcher = CompanionMatcher(
        catalog, release, platform, source, oldest or {}, preferences or Preferences()
    )
    for name, component in components.items():
        unasked = component.on_request and requested is not None and name not in requested
        if not component.companion or unasked:
            continue
        # For `show`, which names none, all that could be asked for is looked up.
        wanted = "" if requested is None and component.on_request else (requested or {}).get(name)
        if found := matcher.choose(name, component.companion, wanted):
            versions[name] = found[0]
            files += found[1]
    rules = rules_for(release, platform, source, inputs, list(versions))
    return Availability(
        release=release,
        platform=platform,
        source=source,
        components=components,
        files=files,
        rules=rules,
        companion_versions=versions,
        chip=chip,
    )


@dataclass(frozen=True)
class Candidate:
    release: Release
    source: str
    degraded: bool = False
    is_fallback: bool = False  # not the vendor's own download, and not what the user named


def is_pinned(release: Release, platform: str, source: str) -> bool:
    return any(file.blob.pinned for file in release.table.find(source, platform))


def newest_pinned(releases: Sequence[Release], platform: str, source: str) -> Release | None:
    """Of the releases that have this source, the newest that is pinned by SHA-256."""
    having = [release for release in releases if release.table.find(source, platform)]
    pinned = (release for release in having if is_pinned(release, platform, source))
    return next(pinned, having[0] if having else None)


def candidates_for(
    releases: Sequence[Release], platform: str, source: str, names: bool
) -> list[Candidate]:
    """Never empty. `names` says that components were listed by name, with no profile."""
    recipe = releases[0].recipe
    usual = (recipe.auto_for_names if names else ()) or recipe.auto or tuple(recipe.sources)
    fallbacks = (*recipe.fallback, *recipe.full_fallback)
    sources = [*usual, *fallbacks] if source == "auto" else [source]
    found = [(release, s) for s in sources if (release := newest_pinned(releases, platform, s))]
    if not found:  # resolving this one tells the user why
        return [Candidate(releases[0], sources[0])]
    later = (Candidate(r, s, s in recipe.fallback, s in fallbacks) for r, s in found[1:])
    return [Candidate(*found[0]), *later]
