"""Which chip a user means."""

from sdkpack.base.errors import UsageError, suggest
from sdkpack.catalog import Release
from sdkpack.catalog.tables import File


def chip_named(name: str | None, release: Release) -> str | None:
    if not name:
        return None
    chips, wanted = release.recipe.chips, name.strip().lower()
    if not chips:
        raise UsageError(f"{release.recipe.name} does not depend on a chip", "Leave out --chip.")
    known = {alias: chip for chip, item in chips.items() for alias in (chip, *item.aliases)}
    if wanted not in known:
        raise UsageError(f"unknown chip {name!r}", suggest(wanted, known))
    return known[wanted]


def is_for(file: File, chip: str | None, release: Release) -> bool:
    return file.variant in ("", chip, chip and release.recipe.chips[chip].family)
