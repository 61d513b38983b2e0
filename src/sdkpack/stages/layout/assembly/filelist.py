"""The file list of an inner installer: what it copies where, and the links that it makes."""

from collections.abc import Mapping
from dataclasses import dataclass

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.paths import clean_path
from sdkpack.model.layout import Install

COPIES = ("copy", "copy_entity", "move")
_OPERATIONS = ("mkdir", "del", *COPIES)
_NEEDED = ("operation", "relative_path_in_pkg", "relative_install_path")
_NONE = ("NA", "")
HINT = "Get the file again, or leave that inner installer out with --skip-part."


@dataclass(frozen=True, slots=True)
class Row:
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


def _row(number: int, fields: dict[str, str]) -> Row:
    def listed(name: str) -> list[str]:
        items = (item.strip() for item in fields.get(name, "").split(";"))
        return [item for item in items if item not in _NONE]

    operation, source, destination = (fields[name].strip() for name in _NEEDED)
    if operation not in _OPERATIONS:
        raise ValueError(f"the operation {operation!r} is unknown")
    if not clean_path(destination) or destination in _NONE:
        raise ValueError("it has no destination")
    # Rows that only list a copied folder's files repeat that folder's links.
    links = [] if operation == "del" else listed("softlink") + listed("pkg_inner_softlink")
    return Row(
        line=number,
        operation=operation,
        source=clean_path(source) if operation in COPIES else "",
        destination=clean_path(destination),
        mode=next((int(digits, 8) for digits in listed("permission")), None),
        links=tuple(filter(None, map(clean_path, links))),
        keeps_existing=fields.get("configurable", "").strip().upper() == "TRUE",
        types=tuple(map(str.lower, listed("install_type") or ["all"])),
        chips=tuple(map(str.lower, listed("chip") or ["all"])),
    )
