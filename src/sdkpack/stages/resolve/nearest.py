"""The releases and sources that can serve an application, the nearest first."""

from collections.abc import Iterator

from sdkpack.base.versions import is_prerelease, release_key, version_key
from sdkpack.catalog import Catalog, Release
from sdkpack.stages.resolve.availability import Candidate, is_pinned
from sdkpack.stages.resolve.needs import ApplicationNeeds


def wanted_release(needs: ApplicationNeeds) -> str:
    return needs.table.usual.get(needs.release, needs.release)


def is_compatible(version: str, needs: ApplicationNeeds) -> bool:
    """A library may lack what a later release added, so an earlier one will only compile."""
    if needs.table.exact:
        return version == needs.release
    ours, theirs = version_key(version), version_key(needs.release)
    is_new_enough = ours[:2] >= theirs[:2] or not needs.components
    return ours[:1] == theirs[:1] and is_new_enough


def _distance(version: str, wanted: str) -> tuple[bool, int]:
    """Later minor versions come before earlier ones."""
    if "." not in wanted:
        return False, -version_key(version)[1]
    steps = version_key(version)[1] - version_key(wanted)[1]
    return steps < 0, abs(steps)


def nearest_releases(catalog: Catalog, needs: ApplicationNeeds) -> Iterator[Release]:
    wanted = wanted_release(needs)
    versions = [
        version
        for version in catalog.versions(needs.sdk)
        if "." in version and is_compatible(version, needs) and not is_prerelease(version)
    ]
    versions.sort(key=release_key, reverse=True)
    versions.sort(key=lambda version: (_distance(version, wanted), version != wanted))
    for version in versions:
        yield Release(catalog.recipes[needs.sdk], version, catalog.table(needs.sdk, version))


def nearest_candidates(
    catalog: Catalog, needs: ApplicationNeeds, platform: str, source: str, compiles: bool
) -> list[Candidate]:
    """The vendor's own downloads first. A source that cannot compile is degraded only for that."""
    recipe = catalog.recipes[needs.sdk]
    usual = recipe.auto_for_names or recipe.auto or tuple(recipe.sources)
    others = (*recipe.fallback, *recipe.full_fallback)
    if source != "auto":
        usual, others = (source,), ()
    first: list[Candidate] = []
    later: list[Candidate] = []
    for release in nearest_releases(catalog, needs):
        sources = [name for name in (*usual, *others) if release.table.find(name, platform)]
        for name in sources:
            if name in usual:
                first.append(Candidate(release, name))
            else:
                later.append(Candidate(release, name, compiles and name in recipe.fallback, True))
    wanted = wanted_release(needs)
    first.sort(key=lambda c: not is_pinned(c.release, platform, c.source))
    later.sort(key=lambda c: (_distance(c.release.version, wanted), c.degraded))
    return first + later
