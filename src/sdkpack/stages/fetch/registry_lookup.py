"""`catalog` by name: what pip's index or a conda channel has of a release or a companion."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from sdkpack.base.errors import some
from sdkpack.catalog import Catalog, expand, version_variables
from sdkpack.catalog.recipes import Companion, Publishing
from sdkpack.catalog.tables import File
from sdkpack.catalog.updates import CONDA_SOURCE, WHEELS_SOURCE, TableUpdate, companions
from sdkpack.model import Reporter, SdkpackError, UsageError
from sdkpack.model.documents import convert
from sdkpack.model.sources import NotInRegistryError
from sdkpack.settings import Settings
from sdkpack.store.cache import Cache

LookUp = Callable[[Mapping[str, str]], dict[str, dict[str, object]]]


@dataclass(frozen=True)
class Registries:
    catalog: Catalog
    cache: Cache
    settings: Settings
    reporter: Reporter

    def look_up(self, product: str, version: str, source: str, platform: str) -> TableUpdate:
        """With no `source`, in the first registry that the recipe knows it in."""
        variables = version_variables(version) | {"platform": platform, "name": product}
        names: Publishing | Companion
        if product in self.catalog.recipes:
            names = self.catalog.recipes[product].publishing
            lines = {"": expand("{major}.{minor}", variables)}
        else:
            recipe, name, names = companions(self.catalog)[product]
            variables["name"] = name
            releases = map(version_variables, self.catalog.versions(recipe.name))
            lines = {line: line for line in (expand(names.variant, item) for item in releases)}
        source = _registry_for(product, names, source)
        if self.settings.offline:
            raise UsageError("a registry cannot be asked offline", "Leave out --offline.")
        files, last_failure = [], ""
        with self._open(names, source, platform) as look_up:
            for variant, line in lines.items():
                try:
                    rows = look_up(variables | {"line": line})
                except NotInRegistryError as error:  # few versions are made for every line
                    last_failure = f": {error.message}"
                    continue
                place = {"source": source, "platform": platform, "variant": variant}
                for name, row in rows.items():
                    files.append(convert(place | {"input": name} | row, File, product))
        if not files:
            raise SdkpackError(
                f"there are no {source} files of {product} {version} for {platform}{last_failure}",
                "Check the version and the platform, or try another --source.",
            )
        return TableUpdate(product, version, files)

    @contextmanager
    def _open(self, names: Publishing | Companion, source: str, platform: str) -> Iterator[LookUp]:
        # Both libraries are slow to import.
        if source == WHEELS_SOURCE and names.wheels:
            from sdkpack.stages.fetch.wheel_lookup import look_up_wheels

            yield partial(
                look_up_wheels,
                names.wheels,
                platform=platform,
                cache=self.cache,
                reporter=self.reporter,
            )
            return
        from sdkpack.stages.fetch.conda_lookup import look_up_packages, open_index

        assert names.conda
        channel = names.conda.channel
        with open_index(channel, platform, self.cache, self.settings, self.reporter) as index:
            yield partial(look_up_packages, names.conda, index=index)


def _registry_for(product: str, names: Publishing | Companion, source: str) -> str:
    given = {WHEELS_SOURCE: names.wheels, CONDA_SOURCE: names.conda}
    known = [registry for registry in given if given[registry]]
    if known and not source:
        return known[0]
    if source not in known:
        raise UsageError(
            f"{product} cannot be added by name from {source or 'a registry'}",
            f"Its registries: {some(known)}. Other sources take a manifest, index or installer.",
        )
    return source
