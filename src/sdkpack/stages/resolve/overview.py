"""What the tables hold, for `list` and `show`."""

from dataclasses import dataclass, replace

from sdkpack.base.host import host_platform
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
