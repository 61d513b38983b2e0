"""An apt repository's index, `Packages`, as files for the tables."""

import gzip
import lzma
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from sdkpack.base.errors import UsageError
from sdkpack.base.patterns import matches
from sdkpack.base.streams import read_head
from sdkpack.catalog import expand
from sdkpack.catalog.recipes import Recipe
from sdkpack.catalog.tables import File, Table
from sdkpack.catalog.updates import WHEELS_SOURCE
from sdkpack.model.documents import convert

MAX_INDEX_BYTES = 64 << 20
_PLATFORMS = {"amd64": "linux-64", "arm64": "linux-aarch64", "ppc64el": "linux-ppc64le"}


def read_apt_index(path: Path) -> str | None:
    """Its text; None if `path` is something else."""
    magic = read_head(path, 2)
    opener = {b"\x1f\x8b": gzip.open, b"\xfd7": lzma.open}.get(magic, open)
    try:
        with opener(path, "rb") as stream:  # type: ignore[operator]
            if not (head := stream.read(16)).lstrip(b"\xef\xbb\xbf").startswith(b"Package:"):
                return None
            content = head + stream.read(MAX_INDEX_BYTES)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise UsageError(f"{path.name} is damaged: {error}", "Get it again.") from error
    if len(content) > MAX_INDEX_BYTES:
        raise UsageError(f"{path.name} is over {MAX_INDEX_BYTES >> 20} MiB", "Check the file.")
    return str(content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))


def _plain(package: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", package.lower()).strip("-")


def apt_files(text: str, url: str, recipe: Recipe, version: str) -> Iterator[File]:
    """`url` is the index's, or the repository's."""
    base = url.partition("/dists/")[0].rstrip("/")
    skip = tuple(expand(glob, {"version": version}) for glob in recipe.publishing.apt_skip)
    stanzas = (dict(re.findall(r"(?m)^([\w-]+): *(.*)$", part)) for part in text.split("\n\n"))
    publishing = recipe.publishing
    packages = {
        fields["Package"]: fields
        for fields in stanzas
        if matches(fields.get("Package", ""), publishing.apt_only)
        if "Package" in fields and not matches(fields["Package"], skip)
    }
    mark = expand(publishing.apt_version, {"version": version})
    if not any(mark in fields.get("Version", "") for fields in packages.values()):
        raise UsageError(
            f"this index has no package of {recipe.name} {version}", "Check --sdk and the suite."
        )
    machines = (fields.get("Architecture", "") for fields in packages.values())
    platform = next(filter(None, map(_PLATFORMS.get, machines)), next(iter(recipe.platforms)))
    for name, fields in packages.items():
        choices = (
            re.findall(r"(?:^|\|) *([\w.+-]+)", n) for n in fields.get("Depends", "").split(",")
        )
        needs = (next((n for n in names if n in packages), names[0]) for names in choices if names)
        size = fields.get("Size", "")
        path = fields.get("Filename", "").removeprefix("./")
        row: dict[str, object] = {
            "source": publishing.apt_source,
            "platform": _PLATFORMS.get(fields.get("Architecture", ""), platform),
            "input": _plain(name),
            "container": "deb",
            "sha256": fields.get("SHA256", ""),
            "size": int(size) if size.isdecimal() else size,
        }
        if publishing.apt_via:
            row |= {"via": publishing.apt_via, "address": path, "filename": path.split("/")[-1]}
        else:
            row["url"] = f"{base}/{path}"
            row["needs"] = sorted({_plain(need) if need in packages else need for need in needs})
        yield convert(row, File, f"the index's {name}")


def wheels_beside(debs: Sequence[File], table: Table, recipe: Recipe) -> list[File]:
    """What the packages lack, from the table's wheels. Those hold headers, for any platform."""
    found = []
    for name in recipe.publishing.apt_wheels:
        wheels = [
            file for file in table.files if (file.source, file.input) == (WHEELS_SOURCE, name)
        ]
        wheels.sort(key=lambda file: file.platform != debs[0].platform)
        place = {"source": debs[0].source, "platform": debs[0].platform}
        found += [msgspec.structs.replace(wheel, **place) for wheel in wheels[:1]]
    return found
