"""What one source offers of one release on one platform."""

from collections.abc import Mapping
from dataclasses import dataclass

from sdkpack.catalog import Catalog, Release, expand, version_variables
from sdkpack.catalog.recipes import Companion, ComponentRecipe
from sdkpack.catalog.tables import File
from sdkpack.installer.errors import UsageError, some, suggest
from sdkpack.installer.manifest import version_key
from sdkpack.model.layout import Rule
from sdkpack.model.patterns import matches


@dataclass(frozen=True)
class Offer:
    release: Release
    platform: str
    source: str
    components: dict[str, ComponentRecipe]  # all that the release has, offered here or not
    files: list[File]
    rules: list[Rule]
    companion_versions: dict[str, str]

    def files_of(self, component: str) -> list[File]:
        inputs = tuple(rule.input for rule in self.rules if rule.component == component)
        return [file for file in self.files if matches(file.input, inputs)]

    def has(self, component: str) -> bool:
        return bool(self.files_of(component))


def applies(version: str, limits: Rule | ComponentRecipe) -> bool:
    key = version_key(version)
    return version_key(limits.since) <= key and (
        not limits.before or key < version_key(limits.before)
    )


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


def make_offer(
    catalog: Catalog, release: Release, platform: str, source: str, wishes: Mapping[str, str]
) -> Offer:
    """`wishes` maps a companion to the start of the version that the user asked for."""
    recipe, sources = release.recipe, sources_of(release, platform)
    if source not in recipe.sources:
        raise UsageError(f"unknown source {source!r}", suggest(source, ["auto", *recipe.sources]))
    if source not in sources:
        raise UsageError(
            f"{release.id} has no {source} for {platform}", f"Its sources there: {some(sources)}."
        )
    components = {n: c for n, c in recipe.components.items() if applies(release.version, c)}
    files, versions = release.table.find(source, platform), {}
    for name, component in components.items():
        if component.companion:
            fitting = _fitting(catalog, component.companion, release, source, platform)
            wish = wishes.get(name, "")
            allowed = [v for v in fitting if not wish or f"{v}.".startswith(f"{wish}.")]
            if wish and not allowed:
                pairs = _pairs(catalog, name, component.companion, release, source, platform)
                raise UsageError(
                    f"no {name} {wish} fits {release.id} ({platform}, from {source})",
                    f"Valid pairs: {pairs}.",
                )
            if allowed:
                usual = release.table.companions.get(name, "")
                versions[name] = usual if usual in allowed else allowed[-1]
                files += fitting[versions[name]]
    rules = [rule for rule in recipe.sources[source].rules if applies(release.version, rule)]
    return Offer(release, platform, source, components, files, rules, versions)


def _fitting(
    catalog: Catalog, companion: Companion, release: Release, source: str, platform: str
) -> dict[str, list[File]]:
    variant = expand(companion.variant, version_variables(release.version))
    tables = {v: catalog.table(companion.table, v) for v in catalog.versions(companion.table)}
    return {
        v: files for v, table in tables.items() if (files := table.find(source, platform, variant))
    }


def _pairs(
    catalog: Catalog, name: str, companion: Companion, release: Release, source: str, platform: str
) -> str:
    siblings = [other for other in catalog.releases() if other.recipe.name == release.recipe.name]
    fitting = {
        other.id: _fitting(catalog, companion, other, source, platform) for other in siblings
    }
    pairs = [f"{sdk} with {name} {some(versions)}" for sdk, versions in fitting.items() if versions]
    return "; ".join(pairs) or "none"
