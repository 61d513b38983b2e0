"""What a vendor's manifest or installer adds to the tables."""

import re
from dataclasses import dataclass
from urllib.parse import urljoin

from sdkpack.base.errors import UsageError
from sdkpack.catalog import Catalog, expand
from sdkpack.catalog.recipes import Recipe
from sdkpack.catalog.redist import Archive, RedistManifest
from sdkpack.catalog.tables import File
from sdkpack.model.documents import convert
from sdkpack.model.patterns import matches

INSTALLER_SOURCE = "installer"
WHEELS_SOURCE = "wheels"


@dataclass(frozen=True)
class Addition:
    product: str
    version: str
    files: list[File]
    spelling: str = ""


def from_manifest(manifest: RedistManifest, version: str, url: str, catalog: Catalog) -> Addition:
    """`version` and `url` are the user's word on the release and the manifest's place, if any."""
    parts = {archive.part for archive in manifest.archives}
    for recipe in catalog.recipes.values():
        for name, component in recipe.components.items():
            if component.companion and component.companion.part in parts:
                archives = [a for a in manifest.archives if a.part == component.companion.part]
                product = component.companion.table
                files = _files(archives, recipe, product, url, INSTALLER_SOURCE, name)
                return Addition(product, archives[0].version, files)
        claimed = tuple(rule.part for rule in recipe.parts if rule.component and rule.part != "*")
        if manifest.product == recipe.name or any(matches(part, claimed) for part in parts):
            if not (version or manifest.label):
                raise UsageError(
                    "the manifest does not name its release", f"Pass --sdk {recipe.name}-VERSION."
                )
            archives = [a for a in manifest.archives if _is_used(a.part, recipe)]
            files = _files(archives, recipe, recipe.name, url, recipe.publishing.archives_source)
            return Addition(recipe.name, version or manifest.label, files)
    raise UsageError(
        f"no recipe uses anything of this manifest ({manifest.product or min(parts)})",
        "Add a recipe for it; see docs/extending.md.",
    )


def _is_used(part: str, recipe: Recipe) -> bool:
    whole = (rule for rule in recipe.parts if not rule.only and not rule.folder)
    return bool(next((r.component for r in whole if matches(part, (r.part,))), None))


def _files(
    archives: list[Archive], recipe: Recipe, product: str, url: str, source: str, name: str = ""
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


def named_like(filename: str, catalog: Catalog) -> dict[str, str]:
    """What an installer's name tells: `sdk`, `version`, `platform`, perhaps `input` and `chip`."""
    for recipe in catalog.recipes.values():
        for form in recipe.publishing.installers:
            if found := re.search(form.pattern, filename, re.IGNORECASE):
                told = {name: text for name, text in found.groupdict().items() if text}
                return {"sdk": recipe.name, "version": found[1], "platform": form.platform} | told
    return {}


def plain_version(spelling: str) -> str:
    return spelling.lower().replace("-", ".")
