"""Advisory tables: `advisories/VENDOR.toml` in a meta folder. They never reach a lock."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from sdkpack.base.errors import UsageError, did_you_mean, some
from sdkpack.catalog.recipes import Recipe
from sdkpack.model.documents import Count, Name, StoredValue, Version, load_toml, matching

FORMAT = 1
# CVSS 3's bands, by the lowest score of each. A score of 0 counts as low.
SEVERITIES = {"low": 0.0, "medium": 4.0, "high": 7.0, "critical": 9.0}

AdvisoryId = Annotated[
    str, matching(r"^[A-Za-z]\w*(-\w+)+\Z", "an advisory's name, such as CVE-2023-0193", 48)
]
Title = Annotated[str, matching(r"\S", "a name")]
Link = Annotated[str, matching(r"^(https?://\S+)?\Z", "an http or https URL")]


class Advisory(StoredValue, frozen=True):
    id: AdvisoryId
    components: Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]
    score: Annotated[float, msgspec.Meta(ge=0, le=10)]
    fixed_in: Version | None = None  # none: no release has a fix yet
    bulletin: str = ""
    published: datetime.date | None = None
    cwe: Count = 0
    weakness: str = ""
    vector: str = ""
    note: str = ""

    @property
    def severity(self) -> str:
        return [name for name, lowest in SEVERITIES.items() if self.score >= lowest][-1]


class AdvisedProduct(StoredValue, frozen=True):
    """What the vendor gives version numbers to."""

    title: Title
    sdk: Name | None = None  # none: no recipe builds it
    companion: Name | None = None  # the component whose own version counts, in place of the SDK's


class WheelHolder(StoredValue, frozen=True):
    package: str  # a pattern for its name
    release_parts: Count = 0  # so many numbers of its version are the product's

    def __post_init__(self) -> None:
        try:
            re.compile(self.package)
        except re.error as error:
            raise ValueError(f"`package` is not a regular expression: {error}") from None


class AdvisedComponent(StoredValue, frozen=True):
    product: Name
    files: tuple[str, ...] = ()  # globs; with none, a build's component of this name is it
    inside: tuple[Name, ...] = ()  # other components that have a copy
    wheels: tuple[WheelHolder, ...] = ()
    packaged: bool = True  # False: the SDK's recipe has no component of this name


class AdvisoryTable(StoredValue, frozen=True):
    format: int
    vendor: Title
    date: datetime.date
    made_from: str
    advisories: Annotated[tuple[Advisory, ...], msgspec.Meta(min_length=1)]
    products: dict[Name, AdvisedProduct]
    components: dict[Name, AdvisedComponent]
    link: Link = ""

    def __post_init__(self) -> None:
        for name, component in self.components.items():
            if component.product not in self.products:
                raise ValueError(f"`products` lacks {component.product}, the product of {name}")
        for advisory in self.advisories:
            if unknown := set(advisory.components) - self.components.keys():
                raise ValueError(f"`components` lacks {some(sorted(unknown))}, of {advisory.id}")
            if len({self.components[name].product for name in advisory.components}) > 1:
                raise ValueError(f"the components of {advisory.id} are of different products")
        counts = Counter(advisory.id.upper() for advisory in self.advisories)
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"`advisories` has {some(twice)} twice")

    def product_of(self, advisory: Advisory) -> AdvisedProduct:
        return self.products[self.components[advisory.components[0]].product]

    def updated(self, newer: "AdvisoryTable") -> "AdvisoryTable":
        """Rows that the newer one lacks stay, so that a partial table hides nothing."""
        rows = {row.id.upper(): row for row in (*self.advisories, *newer.advisories)}
        return msgspec.structs.replace(
            newer,
            advisories=tuple(rows.values()),
            products=self.products | newer.products,
            components=self.components | newer.components,
        )


@dataclass(frozen=True)
class LoadedTables:
    by_path: dict[Path, AdvisoryTable]  # by the newest file of each name
    warnings: list[str]


def _load(path: Path) -> AdvisoryTable:
    try:
        return load_toml(path, AdvisoryTable, FORMAT)
    except UsageError as error:
        hint = "Correct the table or copy it again; docs/audit.md describes it."
        raise UsageError(error.message, hint) from error


def check_components(path: Path, table: AdvisoryTable, recipes: Mapping[str, Recipe]) -> None:
    """A lock is judged by names, so a misspelt one would pass every gate."""
    for name, component in table.components.items():
        recipe = recipes.get(table.products[component.product].sdk or "")
        # Where each system package is a component, the recipe does not list them all.
        if not recipe or any(source.package_suffixes for source in recipe.sources.values()):
            continue
        if component.packaged and name not in recipe.components:
            raise UsageError(
                f"{path}: {recipe.name} has no component {name!r}",
                f"{did_you_mean(name, recipe.components)}If no build has it under that name, add "
                "packaged = false.",
            )


def load_tables(paths: Sequence[Path], today: datetime.date) -> LoadedTables:
    """Files of one name are merged. The later date wins, and on the same date the later file."""
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[path.name.lower()].append((path, _load(path)))
    by_path = {}
    warnings = []
    for found in namesakes.values():
        in_order = sorted(found, key=lambda item: item[1].date)
        newest_path, newest = in_order[-1]
        merged = in_order[0][1]
        for _, table in in_order[1:]:
            merged = merged.updated(table)
        by_path[newest_path] = merged
        last_path, last = found[-1]
        if last is not newest:
            warnings.append(
                f"{last_path} is of {last.date}, older than the table of {newest.date}; "
                "only the advisories that the newer one lacks are taken from it"
            )
        if newest.date > today + datetime.timedelta(days=1):
            warnings.append(f"{newest_path} is dated {newest.date}, which is in the future")
    return LoadedTables(by_path, warnings)
