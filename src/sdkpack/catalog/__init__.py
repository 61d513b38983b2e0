"""The tables and recipes that sdkpack knows: its own, then the site's. Files load on demand."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path

from sdkpack.catalog import recipes, tables
from sdkpack.catalog.recipes import Recipe
from sdkpack.catalog.tables import File, Table
from sdkpack.installer.errors import UsageError, suggest
from sdkpack.installer.manifest import VERSION_PATTERN, version_key
from sdkpack.model.documents import load_toml


@dataclass(frozen=True)
class Release:
    recipe: Recipe
    version: str
    table: Table

    @property
    def id(self) -> str:
        return f"{self.recipe.name}-{self.version}"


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


class Catalog:
    def __init__(self, meta: Sequence[Path] = (), recipe_folders: Sequence[Path] = ()) -> None:
        for folder in (*meta, *recipe_folders):
            if not folder.is_dir():
                raise UsageError(
                    f"{folder} is not a folder", "Check the meta and recipes settings."
                )
        self._meta = [_own_folder("meta"), *meta]
        self._recipe_folders = [_own_folder("recipes"), *recipe_folders]
        self._tables: dict[tuple[str, str], Table] = {}

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        paths = [path for folder in self._recipe_folders for path in _toml_files(folder)]
        loaded = (load_toml(path, Recipe, recipes.FORMAT) for path in paths)
        return {recipe.name: recipe for recipe in loaded}

    @cached_property
    def _table_paths(self) -> dict[str, dict[str, list[Path]]]:
        found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for folder in self._meta:
            products = sorted(child for child in folder.iterdir() if child.is_dir())
            for path in (*_toml_files(folder), *(p for d in products for p in _toml_files(d))):
                if path.parent == folder or not re.match(VERSION_PATTERN, path.stem.lower()):
                    raise UsageError(
                        f"{path} is not named as a table", "Name it PRODUCT/VERSION.toml."
                    )
                found[path.parent.name.lower()][path.stem.lower()].append(path)
        return found

    def versions(self, product: str) -> list[str]:
        """Oldest first."""
        return sorted(self._table_paths.get(product, ()), key=version_key)

    def table(self, product: str, version: str) -> Table:
        if (product, version) not in self._tables:
            table = Table(tables.FORMAT)
            for path in self._table_paths[product][version]:
                table = table.overlaid(load_toml(path, Table, tables.FORMAT))
            self._tables[product, version] = table
        return self._tables[product, version]

    def releases(self) -> Iterator[Release]:
        for name, recipe in sorted(self.recipes.items()):
            for version in self.versions(name):
                yield Release(recipe, version, self.table(name, version))

    def release(self, sdk: str) -> Release:
        """The release for `cuda-11.8.0`, or the newest pinned one for `cu118` or `cuda-11.8`."""
        wanted, known = sdk.strip().lower(), []
        for name, recipe in self.recipes.items():
            fitting = []
            for version in reversed(self.versions(name)):
                full, alias = f"{name}-{version}", alias_of(recipe, version)
                known += [alias or full, full]
                if wanted == full:
                    return Release(recipe, version, self.table(name, version))
                if (alias and wanted == alias) or full.startswith(wanted + "."):
                    fitting.append(Release(recipe, version, self.table(name, version)))
            if fitting:
                pinned = (r for r in fitting if all(file.sha256 for file in r.table.files))
                return next(pinned, fitting[0])
        raise UsageError(f"unknown SDK {sdk!r}", suggest(wanted, known))

    @cached_property
    def pins(self) -> dict[str, Pin]:
        """Every pinned file, by hash."""
        return {
            sha256: Pin(product, version, file)
            for product in list(self._table_paths)
            for version in self.versions(product)
            for file in self.table(product, version).files
            for sha256 in file.blob.hashes
        }


def alias_of(recipe: Recipe, version: str) -> str:
    return expand(recipe.alias, version_variables(version))


def _own_folder(name: str) -> Path:
    return Path(import_module(f"sdkpack.{name}").__path__[0])
