"""NVIDIA's manifests of a release's archives, `redistrib_LABEL.json`, as files for the tables."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from sdkpack.base.errors import UsageError
from sdkpack.base.patterns import matches
from sdkpack.base.text import decode
from sdkpack.catalog import Catalog, expand
from sdkpack.catalog.recipes import Recipe
from sdkpack.catalog.tables import File
from sdkpack.catalog.updates import INSTALLER_SOURCE, TableUpdate
from sdkpack.model.documents import convert


@dataclass(frozen=True)
class RedistArchive:
    part: str
    version: str  # the part's own
    platform: str  # as the vendor names it
    variant: str
    path: str  # relative to the manifest's URL
    sha256: str
    size: int


@dataclass(frozen=True)
class RedistManifest:
    product: str  # empty in older manifests
    label: str
    archives: list[RedistArchive]


def parse_redist(content: bytes, name: str) -> RedistManifest:
    try:
        document = json.loads(decode(content, name))
        archives = [
            archive
            for part, fields in document.items()
            if isinstance(fields, dict)
            for archive in _archives(part, fields)
        ]
        if not archives:
            raise ValueError("it lists no archive")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(
            f"{name} is not a vendor's manifest: {type(error).__name__} {error}",
            "Give a redistrib_*.json file, or an installer.",
        ) from error
    named = re.search(r"(?i)redistrib_(\d+(?:\.\d+)+)", name)
    label = document.get("release_label") or (named[1] if named else "")
    return RedistManifest(str(document.get("release_product", "")), str(label), archives)


def _archives(part: str, fields: dict[str, Any]) -> Iterator[RedistArchive]:
    for platform, value in fields.items():
        if not isinstance(value, dict):
            continue
        for variant, record in ({"": value} if "relative_path" in value else value).items():
            yield RedistArchive(
                part=part,
                version=str(fields["version"]),
                platform=platform,
                variant=variant.removeprefix("cuda"),
                path=str(record["relative_path"]),
                sha256=str(record["sha256"]),
                size=int(record["size"]),
            )


def from_manifest(
    manifest: RedistManifest, version: str, url: str, catalog: Catalog
) -> TableUpdate:
    """`version` and `url` are the user's word on the release and the manifest's place, if any."""
    parts = {archive.part for archive in manifest.archives}
    for recipe in catalog.recipes.values():
        for name, component in recipe.components.items():
            if component.companion and component.companion.part in parts:
                archives = [a for a in manifest.archives if a.part == component.companion.part]
                product = component.companion.table
                files = _files(archives, recipe, product, url, INSTALLER_SOURCE, name)
                return TableUpdate(product, archives[0].version, files)
        claimed = tuple(rule.part for rule in recipe.parts if rule.component and rule.part != "*")
        if manifest.product == recipe.name or any(matches(part, claimed) for part in parts):
            if not (version or manifest.label):
                raise UsageError(
                    "the manifest does not name its release", f"Pass --sdk {recipe.name}-VERSION."
                )
            archives = [a for a in manifest.archives if _is_used(a.part, recipe)]
            files = _files(archives, recipe, recipe.name, url, recipe.publishing.archives_source)
            return TableUpdate(recipe.name, version or manifest.label, files)
    raise UsageError(
        f"no recipe uses anything of this manifest ({manifest.product or min(parts)})",
        "Add a recipe for it; see docs/extending.md.",
    )


def _is_used(part: str, recipe: Recipe) -> bool:
    """Whether a rule takes some of it, before one leaves out all of it."""
    for rule in recipe.parts:
        if matches(part, (rule.part,)) and (rule.component or not (rule.only or rule.folder)):
            return bool(rule.component)
    return False


def _files(
    archives: list[RedistArchive],
    recipe: Recipe,
    product: str,
    url: str,
    source: str,
    name: str = "",
) -> list[File]:
    publishing = recipe.publishing
    base = url or expand(publishing.archives_url, {"product": product})
    rows = (
        {
            "source": source,
            "platform": publishing.platforms[archive.platform],
            "input": name or archive.part,
            "container": "zip" if archive.path.endswith(".zip") else "tar",
            "variant": archive.variant,
            "url": urljoin(base, archive.path),
            "sha256": archive.sha256,
            "size": archive.size,
        }
        for archive in archives
        if archive.platform in publishing.platforms
    )
    return [convert(row, File, f"the manifest's {row['input']}") for row in rows]
