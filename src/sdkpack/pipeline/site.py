"""What every job has at hand."""

from functools import cached_property

from sdkpack import plugins
from sdkpack.catalog import Catalog
from sdkpack.model import Reporter
from sdkpack.settings import Settings, load_settings
from sdkpack.stages.fetch.reachability import Reachability
from sdkpack.store.cache import Cache


class Site:
    def __init__(self, settings: Settings | None, reporter: Reporter | None = None) -> None:
        self.settings = settings or load_settings()
        self.reporter = reporter or Reporter()

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(
            [*plugins.every("tables"), *self.settings.meta],
            [*plugins.every("recipes"), *self.settings.recipes],
        )

    @cached_property
    def reach(self) -> Reachability:
        return Reachability(self.cache, self.settings)

    @cached_property
    def cache(self) -> Cache:
        return Cache(self.settings.cache)
