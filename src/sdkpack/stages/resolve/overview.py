"""What the tables hold, for `list` and `show`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.host import host_platform
from sdkpack.base.versions import nearest_first, release_key
from sdkpack.catalog import Catalog, Release, alias_of, is_for_chip
from sdkpack.model import Blob
from sdkpack.stages.resolve.availability import (
    availability_of,
    candidates_for,
    platforms_of,
    sources_of,
)


@dataclass(frozen=True)
class ReleaseSummary:
    id: str
    alias: str
    sdk: str
    version: str
    sources: dict[str, list[str]]  # by platform
    companions: dict[str, str]
    facts: dict[str, str]


@dataclass(frozen=True)
class ComponentSummary:
    name: str
    summary: str
    profile: str
    needs: list[str]
    sources: list[str]


@dataclass(frozen=True)
class ReleaseDetails:
    release: ReleaseSummary
    license: str
    platform: str
    components: list[ComponentSummary]
    files: dict[str, list[Blob]]  # by source


@dataclass(frozen=True)
class CompanionVersion:
    version: str
    fits: list[str]  # the lines of the SDK that it was built for; empty for any
    sources: list[str]
    files: list[Blob]


@dataclass(frozen=True)
class CompanionSummary:
    name: str
    sdk: str
    summary: str
    license: str
    platform: str
    versions: list[CompanionVersion]  # those for the platform, the oldest first


def companion_of(catalog: Catalog, name: str, start: str, platform: str) -> CompanionSummary:
    known = {
        own_name: (recipe, component, component.companion)
        for recipe in catalog.recipes.values()
        for own_name, component in recipe.components.items()
        if component.companion
    }
    if name not in known:
        raise UsageError(f"unknown companion {name!r}", suggest(name, known))
    recipe, component, companion = known[name]
    every = list(_companion_versions(catalog, companion.table, platform))
    versions = [item for item in every if not start or f"{item.version}.".startswith(f"{start}.")]
    if not versions:
        nearest = nearest_first(start, (item.version for item in every))[:2]
        raise UsageError(
            f"the tables have no {name} {start}".strip() + f" for {platform}",
            f"Did you mean {' or '.join(nearest)}?" if nearest else "Try another --platform.",
        )
    license = component.license or recipe.license
    return CompanionSummary(name, recipe.name, component.summary, license, platform, versions)


def _companion_versions(catalog: Catalog, table: str, platform: str) -> Iterator[CompanionVersion]:
    for version in catalog.versions(table):
        if files := [f for f in catalog.table(table, version).files if f.platform == platform]:
            yield CompanionVersion(
                version=version,
                fits=sorted({file.variant for file in files if file.variant}, key=release_key),
                sources=list(dict.fromkeys(file.source for file in files)),
                files=list({file.name: file.blob for file in files}.values()),
            )


def _chips(release: Release) -> dict[str, str]:
    files = [file for file in release.table.files if file.variant]
    chips = [
        chip
        for chip in release.recipe.chips
        if any(is_for_chip(file, chip, release) for file in files)
    ]
    return {"chips": ", ".join(chips)} if chips else {}


def _summary(release: Release) -> ReleaseSummary:
    return ReleaseSummary(
        id=release.id,
        alias=alias_of(release.recipe, release.version),
        sdk=release.recipe.name,
        version=release.version,
        sources={platform: sources_of(release, platform) for platform in platforms_of(release)},
        companions=release.table.companions,
        facts=release.recipe.facts | release.table.facts | _chips(release),
    )


def summaries(catalog: Catalog) -> list[ReleaseSummary]:
    """Every release. An alias stands by the release that it means on this host."""

    def with_own_alias(summary: ReleaseSummary) -> ReleaseSummary:
        if not summary.alias:
            return summary
        meant = _release_named(catalog, summary.alias, host_platform())
        return summary if meant.id == summary.id else replace(summary, alias="")

    return [with_own_alias(_summary(release)) for release in catalog.releases()]


def _release_named(catalog: Catalog, name: str, platform: str) -> Release:
    return candidates_for(catalog.matching(name), platform, "auto", False)[0].release


def details_of(catalog: Catalog, sdk: str, platform: str) -> ReleaseDetails:
    release = _release_named(catalog, sdk, platform)
    availabilities = [
        availability_of(catalog, release, platform, name) for name in sources_of(release, platform)
    ]
    known = {
        name: item for available in availabilities for name, item in available.components.items()
    }
    components = [
        ComponentSummary(
            name=name,
            summary=component.summary,
            profile="on request" if component.on_request else component.profile,
            needs=[need for need in component.needs | component.development_needs if need in known],
            sources=[
                available.source
                for available in availabilities
                if name in available.components
                and (available.has(name) or available.chips_of(name))
            ],
        )
        for name, component in known.items()
    ]
    files = {}
    for available in availabilities:
        every = (*release.table.find(available.source, platform), *available.files)
        by_name = {file.name: file.blob for file in every}
        files[available.source] = list(by_name.values())
    return ReleaseDetails(_summary(release), release.recipe.license, platform, components, files)
