"""`catalog` by name: what pip's index or a conda channel has of a release or a companion."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial

from sdkpack.base.errors import some
from sdkpack.catalog import Catalog, expand, version_variables
from sdkpack.catalog.recipes import Companion, Publishing, Recipe
from sdkpack.catalog.tables import File
from sdkpack.catalog.updates import WHEELS_SOURCE, TableUpdate
from sdkpack.model import SdkpackError, UsageError
from sdkpack.model.documents import convert
from sdkpack.model.sources import NotInRegistryError
from sdkpack.pipeline.site import Site

_CONDA_SOURCE = "conda"

LookUp = Callable[[Mapping[str, str]], dict[str, dict[str, object]]]


def companions(catalog: Catalog) -> dict[str, tuple[Recipe, str, Companion]]:
    """By table: its SDK's recipe, and its name there."""
    return {
        component.companion.table: (recipe, name, component.companion)
        for recipe in catalog.recipes.values()
        for name, component in recipe.components.items()
        if component.companion
    }


def from_registry(
    product: str, version: str, source: str, platform: str, site: Site
) -> TableUpdate:
    """With no `source`, the first registry that the recipe knows it in."""
    variables = version_variables(version) | {"platform": platform, "name": product}
    names: Publishing | Companion
    if product in site.catalog.recipes:
        names = site.catalog.recipes[product].publishing
        lines = {"": expand("{major}.{minor}", variables)}
    else:
        recipe, variables["name"], names = companions(site.catalog)[product]
        releases = map(version_variables, site.catalog.versions(recipe.name))
        lines = {line: line for line in (expand(names.variant, item) for item in releases)}
    known = [
        n for n, given in ((WHEELS_SOURCE, names.wheels), (_CONDA_SOURCE, names.conda)) if given
    ]
    source = source or "".join(known[:1])
    if source not in known:
        raise UsageError(
            f"{product} cannot be added by name from {source or 'a registry'}",
            f"Its registries: {some(known)}. Other sources take a manifest, index or installer.",
        )
    if site.settings.offline:
        raise UsageError("a registry cannot be asked offline", "Leave out --offline.")
    files, failures = [], []
    with ExitStack() as cleanup:
        look_up = _look_up(names, source, platform, site, cleanup)
        for variant, line in lines.items():
            try:
                rows = look_up(variables | {"line": line})
            except NotInRegistryError as error:  # few versions are made for every line
                failures.append(error)
                continue
            place = {"source": source, "platform": platform, "variant": variant}
            files += [convert(place | {"input": n} | row, File, product) for n, row in rows.items()]
    if not files:
        raise SdkpackError(
            f"there are no {source} files of {product} {version} for {platform}"
            + "".join(f": {error.message}" for error in failures[-1:]),
            "Check the version and the platform, or try another --source.",
        )
    return TableUpdate(product, version, files)


def _look_up(
    names: Publishing | Companion, source: str, platform: str, site: Site, cleanup: ExitStack
) -> LookUp:
    if source == WHEELS_SOURCE and names.wheels:
        from sdkpack.stages.fetch.wheel_lookup import look_up_wheels

        return partial(
            look_up_wheels,
            names.wheels,
            platform=platform,
            cache=site.cache,
            reporter=site.reporter,
        )
    from sdkpack.stages.fetch.conda_lookup import look_up_packages, open_index  # rattler is slow

    assert names.conda
    index = open_index(names.conda.channel, platform, site.cache, site.settings, site.reporter)
    return partial(look_up_packages, names.conda, index=cleanup.enter_context(index))
