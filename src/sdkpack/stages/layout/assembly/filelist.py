"""The file list of an inner installer: what it copies where, and the links that it makes."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.paths import clean_path
from sdkpack.model.layout import Install

COPIES = ("copy", "copy_entity", "move")
_OPERATIONS = ("mkdir", "del", *COPIES)
_NEEDED = ("operation", "relative_path_in_pkg", "relative_install_path")
_NONE = ("NA", "")
HINT = "Get the file again, or leave that inner installer out with --skip-part."


class Row(msgspec.Struct, frozen=True, gc=False):
    line: int
    operation: str
    source: str
    destination: str
    mode: int | None
    links: tuple[str, ...]
    keeps_existing: bool
    types: tuple[str, ...]
    chips: tuple[str, ...]

    def is_for(self, install: Install) -> bool:
        of_type = install.type == "full" or {"all", install.type} & set(self.types)
        return bool(
            of_type and (not install.chip or {"all", install.chip.lower()} & set(self.chips))
        )


def parse_filelist(content: bytes, variables: Mapping[str, str]) -> list[Row] | None:
    """None if the text is some other list. Fields are split at bare commas; nothing is quoted."""
    text = content.decode("utf-8-sig", errors="surrogateescape")
    for name, value in variables.items():
        text = text.replace(f"$({name})", value)
    header, *lines = text.splitlines() or [""]
    columns = [name.strip().lower() for name in header.split(",")]
    if not set(_NEEDED) <= set(columns):
        return None
    rows = []
    for number, line in enumerate(lines, 2):
        if line.strip() and not line.startswith("#"):
            try:
                rows.append(_row(number, dict(zip(columns, line.split(","), strict=False))))
            except (SdkpackError, ValueError, KeyError) as error:
                raise SdkpackError(f"line {number} of its file list: {error}", HINT) from error
    return rows


@lru_cache(maxsize=1024)  # most fields repeat from row to row
def _listed(field: str) -> tuple[str, ...]:
    return tuple(item for item in map(str.strip, field.split(";")) if item not in _NONE)


def _row(number: int, fields: dict[str, str]) -> Row:
    def listed(name: str) -> tuple[str, ...]:
        return _listed(fields.get(name, ""))

    operation, source, destination = [fields[name].strip() for name in _NEEDED]
    if operation not in _OPERATIONS:
        raise ValueError(f"the operation {operation!r} is unknown")
    if (destination := clean_path(destination)) in _NONE:
        raise ValueError("it has no destination")
    # Rows that only list a copied folder's files repeat that folder's links.
    links = () if operation == "del" else listed("softlink") + listed("pkg_inner_softlink")
    return Row(
        line=number,
        operation=operation,
        source=clean_path(source) if operation in COPIES else "",
        destination=destination,
        mode=int(modes[0], 8) if (modes := listed("permission")) else None,
        links=tuple(filter(None, map(clean_path, links))),
        keeps_existing=fields.get("configurable", "").strip().upper() == "TRUE",
        types=_listed(fields.get("install_type", "").lower()) or ("all",),
        chips=_listed(fields.get("chip", "").lower()) or ("all",),
    )
