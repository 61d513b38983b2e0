"""The companions in the tables, such as cuDNN, and what a release's name means."""

from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.stages.resolve.overview import CompanionSummary, companion_of


def companion_names(settings: Settings | None = None) -> dict[str, list[str]]:
    """By SDK."""
    return {
        sdk: [name for name, component in recipe.components.items() if component.companion]
        for sdk, recipe in Site(settings).catalog.recipes.items()
    }


def companion(
    name: str, version: str = "", platform: str | None = None, settings: Settings | None = None
) -> CompanionSummary:
    """`version` is the start of the versions to list."""
    return companion_of(Site(settings).catalog, name, version, platform_named(platform))


def releases_named(name: str, settings: Settings | None = None) -> list[str]:
    """The IDs of the releases that a word such as cu128 or cuda-12 can mean."""
    return [release.id for release in Site(settings).catalog.matching(name)]
