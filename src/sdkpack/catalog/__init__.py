"""The tables and recipes that sdkpack knows: plugins', then the site's. Files load on demand."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sdkpack.base.errors import UsageError, check_format, suggest
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.text import decode, read_limited
from sdkpack.base.versions import has_reached, is_prerelease, release_key
from sdkpack.catalog import frameworks, recipes, tables
from sdkpack.catalog.frameworks import FrameworkTable
from sdkpack.catalog.names import ReleaseNames
from sdkpack.catalog.recipes import OldName, Recipe, ReleaseEra, RepackRecipe
from sdkpack.catalog.tables import File, Table
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, convert, load_toml, read_toml
from sdkpack.tree.manifest import VERSION_PATTERN

ADVISORIES_FOLDER = "advisories"


@dataclass(frozen=True)
class Release:
    recipe: Recipe
    version: str
    table: Table
    repack: RepackRecipe | None = None
    old_name: OldName | None = None

    @property
    def id(self) -> str:
        return f"{self.recipe.name}-{self.version}"

    @property
    def era(self) -> ReleaseEra:
        known = self.recipe.generations
        if (name := self.table.generation) and name not in known:
            raise UsageError(f"{self.id} has the unknown generation {name!r}", suggest(name, known))
        return known[name] if name else [ReleaseEra(), *known.values()][-1]


@dataclass(frozen=True)
class Pin:
    product: str
    version: str
    file: File

    def __str__(self) -> str:
        variant = f", variant {self.file.variant}" if self.file.variant else ""
        return f"{self.product} {self.version} for {self.file.platform}{variant}"


def version_variables(version: str, prefix: str = "") -> dict[str, str]:
    major, minor, patch, *_ = [*version.split("."), "0", "0"]
    named = {"version": version, "major": major, "minor": minor, "patch": patch}
    return {prefix + name: value for name, value in named.items()}


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `{name}`. Other braces stay, so regular expressions and `${x}` survive."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: variables.get(found[1], found[0]), text)


def _toml_files(folder: Path) -> list[Path]:
    found = (p for p in folder.iterdir() if p.suffix.lower() == ".toml")
    return sorted(path for path in found if not path.name.startswith("."))


def _misnamed(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not named as a table",
        f"Name it PRODUCT/VERSION.toml. A table of advisories goes in {ADVISORIES_FOLDER}/.",
    )


class Catalog:
    def __init__(self, meta: Sequence[Path], recipe_folders: Sequence[Path]) -> None:
        for folder in (*meta, *recipe_folders):
            if not folder.is_dir():
                raise UsageError(
                    f"{folder} is not a folder", "Check the meta and recipes settings."
                )
        self._meta = meta
        self._recipe_folders = recipe_folders
        self._tables: dict[tuple[str, str], Table] = {}

    @cached_property
    def _all_recipes(self) -> dict[str, Recipe | RepackRecipe]:
        found: dict[str, Recipe | RepackRecipe] = {}
        for path in (path for folder in self._recipe_folders for path in _toml_files(folder)):
            document = read_toml(path)
            check_format(document.get("format"), recipes.FORMAT, path)
            recipe = (
                convert(document, RepackRecipe, path)
                if "extends" in document
                else convert(document, Recipe, path)
            )
            found[recipe.name] = recipe
        return found

    @property
    def recipes(self) -> dict[str, Recipe]:
        return {name: r for name, r in self._all_recipes.items() if isinstance(r, Recipe)}

    @property
    def repacks(self) -> dict[str, RepackRecipe]:
        return {name: r for name, r in self._all_recipes.items() if isinstance(r, RepackRecipe)}

    @cached_property
    def _table_paths(self) -> dict[str, dict[str, list[Path]]]:
        found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        others = (frameworks.FOLDER, ADVISORIES_FOLDER)
        for folder in self._meta:
            products = sorted(p for p in folder.iterdir() if p.is_dir() and not is_leftover(p.name))
            products = [path for path in products if path.name.lower() not in others]
            for path in (*_toml_files(folder), *(p for d in products for p in _toml_files(d))):
                if path.parent == folder or not re.match(VERSION_PATTERN, path.stem.lower()):
                    raise _misnamed(path)
                found[path.parent.name.lower()][path.stem.lower()].append(path)
        return {product: dict(versions) for product, versions in found.items()}

    @cached_property
    def frameworks(self) -> dict[str, FrameworkTable]:
        """By SDK."""
        found: dict[str, FrameworkTable] = {}
        for path in self._files_in(frameworks.FOLDER):
            sdk = path.stem.lower()
            if sdk not in self.recipes:
                raise UsageError(f"{path} is not named after an SDK", suggest(sdk, self.recipes))
            table = load_toml(path, FrameworkTable, frameworks.FORMAT)
            found[sdk] = found[sdk].overlaid(table) if sdk in found else table
        return found

    def advisory_files(self) -> list[Path]:
        """The built-in ones first, then the site's."""
        for stray in (path for folder in self._meta for path in _toml_files(folder)):
            raise _misnamed(stray)
        return self._files_in(ADVISORIES_FOLDER)

    def _files_in(self, name: str) -> list[Path]:
        children = (path for top in self._meta for path in top.iterdir())
        folders = (path for path in children if path.name.lower() == name and path.is_dir())
        return [path for folder in folders for path in _toml_files(folder)]

    def versions(self, product: str) -> list[str]:
        """Oldest first."""
        return sorted(self._table_paths.get(product, ()), key=release_key)

    def table(self, product: str, version: str) -> Table:
        """Empty for a release that no table has."""
        if (product, version) not in self._tables:
            table = Table(tables.FORMAT)
            for path in self._table_paths.get(product, {}).get(version, ()):
                table = table.overlaid(load_toml(path, Table, tables.FORMAT))
            self._tables[product, version] = table
        return self._tables[product, version]

    def releases(self) -> Iterator[Release]:
        for name, recipe in sorted(self.recipes.items()):
            for version in self.versions(name):
                yield Release(recipe, version, self.table(name, version))

    def matching(self, sdk: str, repack: str | None = None) -> list[Release]:
        """The releases that `cuda-11.8.0`, `cuda-11.8` or `cu118` can mean.

        The newest comes first, but prereleases come after all others.
        """
        wanted = sdk.strip().lower()
        named = next((name for name in self.repacks if wanted.startswith(f"{name}-")), None)
        if named or repack:
            return self._repacked(named or str(repack), wanted)
        name, versions = self.names.meaning(sdk)
        versions.sort(key=is_prerelease)
        return [Release(self.recipes[name], v, self.table(name, v)) for v in versions]

    @cached_property
    def names(self) -> ReleaseNames:
        aliases = {
            name: {version: alias_of(recipe, version) for version in self.versions(name)}
            for name, recipe in self.recipes.items()
        }
        return ReleaseNames(aliases, self.recipes)

    def _repacked(self, name: str, wanted: str) -> list[Release]:
        if (repack := self.repacks.get(name)) is None:
            raise UsageError(f"unknown repack {name!r}", suggest(name, self.repacks))
        rest = wanted.removeprefix(f"{name}-")
        old = repack.names.get(rest) if rest != wanted else None
        rest = old.version if old else rest
        releases = self.matching(f"{repack.extends}-{rest}" if rest[:1].isdigit() else rest)
        late = repack.before and has_reached(releases[0].version, repack.before)
        if late or releases[0].recipe.name != repack.extends:
            limit = f" before {repack.before}" if repack.before else ""
            raise UsageError(
                f"{name} is made from {repack.extends}{limit}, not from {releases[0].id}",
                f"For the usual packages, use --sdk {releases[0].id} alone.",
            )
        return [Release(r.recipe, r.version, r.table, repack, old) for r in releases]

    def _pins_of(self, product: str, version: str) -> Iterator[Pin]:
        return (Pin(product, version, file) for file in self.table(product, version).files)

    @cached_property
    def _texts(self) -> dict[tuple[str, str], str]:
        return {
            (product, version): "".join(
                decode(read_limited(path, MAX_DOCUMENT_BYTES), path).lower() for path in paths
            )
            for product in self._table_paths
            for version in self.versions(product)
            if (paths := self._table_paths[product][version])
        }

    def pins_mentioning(self, mark: str) -> Iterator[Pin]:
        """All files of the tables that have this text. No other table is parsed."""
        mentioning = (key for key, text in self._texts.items() if mark.lower() in text)
        return (pin for key in mentioning for pin in self._pins_of(*key))

    def pins_with(self, mark: str) -> list[Pin]:
        """The files with this SHA-256, MD5 or name."""
        pins = self.pins_mentioning(mark)
        return [p for p in pins if mark in (*p.file.blob.hashes, p.file.md5, p.file.name)]

    def pin(self, mark: str) -> Pin | None:
        return next(iter(self.pins_with(mark)), None)


def alias_of(recipe: Recipe, version: str) -> str:
    return expand(recipe.alias, version_variables(version))


def chip_named(name: str | None, release: Release) -> str | None:
    if not name:
        return None
    chips = release.recipe.chips
    wanted = name.strip().lower()
    if not chips:
        raise UsageError(f"{release.recipe.name} does not depend on a chip", "Leave out --chip.")
    known = {alias: chip for chip, item in chips.items() for alias in (chip, *item.aliases)}
    if wanted not in known:
        raise UsageError(f"unknown chip {name!r}", suggest(wanted, known))
    return known[wanted]


def is_for_chip(file: File, chip: str | None, release: Release) -> bool:
    return file.variant in ("", chip, chip and release.recipe.chips[chip].family)
