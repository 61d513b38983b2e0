"""What a vendor's manifest or installer adds to the tables."""

import re
from dataclasses import dataclass

from sdkpack.catalog import Catalog
from sdkpack.catalog.recipes import Companion, Recipe
from sdkpack.catalog.tables import File

INSTALLER_SOURCE = "installer"
WHEELS_SOURCE = "wheels"
CONDA_SOURCE = "conda"


@dataclass(frozen=True)
class TableUpdate:
    product: str
    version: str
    files: list[File]
    spelling: str = ""
    given_sha256: str = ""  # if it was made from a companion's own file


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


def companions(catalog: Catalog) -> dict[str, tuple[Recipe, str, Companion]]:
    """By table: its SDK's recipe, and its name there."""
    return {
        component.companion.table: (recipe, name, component.companion)
        for recipe in catalog.recipes.values()
        for name, component in recipe.components.items()
        if component.companion
    }
