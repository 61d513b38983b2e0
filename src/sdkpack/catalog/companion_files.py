"""A companion's wheel, conda package or archive that the user has at hand, as a table's row."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sdkpack.archives import extractor_for
from sdkpack.base.errors import UsageError, errors_about, some
from sdkpack.base.streams import read_span, sha256_and_md5
from sdkpack.catalog import Catalog, expand, version_variables
from sdkpack.catalog.recipes import Companion, Recipe
from sdkpack.catalog.tables import File
from sdkpack.catalog.updates import (
    CONDA_SOURCE,
    INSTALLER_SOURCE,
    WHEELS_SOURCE,
    TableUpdate,
    companions,
    plain_version,
)
from sdkpack.model.documents import convert
from sdkpack.model.platforms import PLATFORMS, platform_named
from sdkpack.tree.packages import read_info

_SOURCES = {"wheel": WHEELS_SOURCE, "conda": CONDA_SOURCE}
_WHEEL_PLATFORMS = {
    "linux-64": r"linux.*_x86_64",
    "linux-aarch64": r"linux.*_aarch64",
    "linux-ppc64le": r"linux.*_ppc64le",
    "win-64": r"win_amd64",
}


@dataclass(frozen=True)
class _FileIdentity:
    """What a file's name or metadata tells. An empty field is one that it does not tell."""

    product: str
    input: str
    version: str = ""
    platform: str = ""
    line: str = ""  # of the SDK that it fits
    requirement: str = ""
    channel: str = ""


def from_companion_file(
    path: Path, product: str, version: str, platform: str | None, url: str, catalog: Catalog
) -> TableUpdate | None:
    """None if it is no companion's. `product`, `version` and `platform` are the user's word."""
    with errors_about(path):
        extractor = extractor_for(path)
        extractor.describe(path)
        told = next(_identities(path, extractor.name, catalog), None)
    if not (told or product or _has_a_pinned_name(path, catalog) or extractor.name in _SOURCES):
        return None
    sha256, md5 = sha256_and_md5(read_span(path))
    size = path.stat().st_size
    if update := _as_pinned(path, sha256, md5, product, version, url, catalog):
        return _with_preference(update, catalog)
    if told and product not in ("", told.product):
        raise UsageError(f"{path.name} is a file of {told.product}", "Leave out --sdk.")
    if not (told or product):
        if catalog.pins_with(path.name):
            return None
        raise UsageError(
            f"no recipe knows {path.name} as a file of {some(companions(catalog), 12)}",
            "If it was renamed, give it its name back. For a toolkit's own packages, run "
            "`sdkpack catalog --sdk NAME-VERSION --source wheels` or `--source conda`.",
        )
    told = told or _FileIdentity(product, companions(catalog)[product][1])
    version = version or told.version
    if not version or not (platform or told.platform):
        raise UsageError(
            f"{path.name} does not tell its {'platform' if version else 'release'}",
            "Pass --platform." if version else f"Pass --sdk {told.product}-VERSION.",
        )
    row: dict[str, object] = {
        "source": _SOURCES.get(extractor.name, INSTALLER_SOURCE),
        "platform": platform_named(platform or told.platform),
        "input": told.input,
        "container": extractor.name,
        "variant": told.line,
        "sha256": sha256,
        "size": size,
    }
    major, _, minor = told.line.partition(".")
    if minor:  # it is named after one release, and fits that one's whole line
        row |= {"since": major, "before": str(int(major) + 1)}
    if url:
        row["url"] = url
    else:
        row["filename"] = path.name
        row |= {"requirement": told.requirement or None, "channel": told.channel or None}
    update = TableUpdate(told.product, version, [convert(row, File, path)], given_sha256=sha256)
    return _with_preference(update, catalog)


def missing_packages(update: TableUpdate, catalog: Catalog) -> list[str]:
    """The other conda packages that a build needs beside this one, and that no table has."""
    file = update.files[0]
    names = companions(catalog)[update.product][2].conda
    if file.source != CONDA_SOURCE or names is None:
        return []
    rows = (*catalog.table(update.product, update.version).files, file)
    have = {row.input for row in rows if row.key[:3] == file.key[:3]}
    lacking = (package for name, package in names.inputs.items() if name not in have)
    return [expand(package, {"platform": file.platform}) for package in lacking]


def _has_a_pinned_name(path: Path, catalog: Catalog) -> bool:
    return any(pin.product in companions(catalog) for pin in catalog.pins_with(path.name))


def _as_pinned(
    path: Path, sha256: str, md5: str, product: str, version: str, url: str, catalog: Catalog
) -> TableUpdate | None:
    """The rows that the tables have for this content or this name, with this file's hashes."""
    pins = [
        pin
        for pin in catalog.pins_with(sha256) or catalog.pins_with(path.name)
        if pin.product in companions(catalog) and not pin.file.package
        if product in ("", pin.product) and version in ("", pin.version)
    ]
    if not pins:
        return None
    changes: dict[str, object] = {"sha256": sha256, "md5": md5, "size": path.stat().st_size}
    if url:
        changes |= {"url": url, "requirement": None, "channel": None}
    files = [
        msgspec.structs.replace(pin.file, **changes, alternatives=())
        for pin in pins
        if (pin.product, pin.version) == (pins[0].product, pins[0].version)
    ]
    return TableUpdate(pins[0].product, pins[0].version, files, given_sha256=sha256)


def _with_preference(update: TableUpdate, catalog: Catalog) -> TableUpdate:
    """Without it, builds might take the same version from a source that is out of reach."""
    known = catalog.table(update.product, update.version).files

    def has_rival(file: File) -> bool:
        return any(row.platform == file.platform and row.source != file.source for row in known)

    files = [msgspec.structs.replace(file, preferred=has_rival(file)) for file in update.files]
    return dataclasses.replace(update, files=files)


def _identities(path: Path, container: str, catalog: Catalog) -> Iterator[_FileIdentity]:
    for recipe, name, companion in companions(catalog).values():
        if container == "wheel":
            yield from _as_wheel(path.name.lower(), name, companion, catalog)
        elif container == "conda":
            yield from _as_conda_package(path, companion)
        else:
            yield from _as_archive(path.name, recipe, name, companion)


def _as_wheel(
    filename: str, name: str, companion: Companion, catalog: Catalog
) -> Iterator[_FileIdentity]:
    if companion.wheels is None:
        return
    project, _, wanted = companion.wheels.requirement.partition("==")
    pattern = re.sub(r"[-_.]+", "_", project.lower()).replace("{line}", r"(?P<line>\d+)")
    found = re.fullmatch(rf"{pattern}-(?P<version>\d[^-]*)-.*-(?P<tags>[^-]+)\.whl", filename)
    if not found:
        return
    line = found.groupdict().get("line", "")
    # A wheel's version may have fewer parts than the vendor's own.
    versions = catalog.versions(companion.table)[::-1]
    same = (v for v in versions if expand(wanted, version_variables(v)) == found["version"])
    platforms = (p for p, tags in _WHEEL_PLATFORMS.items() if re.search(tags, found["tags"]))
    yield _FileIdentity(
        product=companion.table,
        input=name,
        version=next(same, found["version"]),
        platform=next(platforms, ""),
        line=line,
        requirement=f"{expand(project, {'line': line})}=={found['version']}",
    )


def _as_conda_package(path: Path, companion: Companion) -> Iterator[_FileIdentity]:
    names = companion.conda
    if names is None:
        return
    index = read_info(path, "index.json")
    subdir = str(index.get("subdir", ""))
    bound = rf"(?m)^{re.escape(names.line_package)} [>=]*(\d+)"
    line = re.search(bound, "\n".join(map(str, index.get("depends") or ())))
    # With several roots, such as gcc's, each package has a version of its own.
    version = plain_version(str(index.get("version", ""))) if len(names.roots) == 1 else ""
    for platform in [subdir] if subdir in PLATFORMS else PLATFORMS:
        for name, package in names.inputs.items():
            if expand(package, {"platform": platform}) == index.get("name"):
                yield _FileIdentity(
                    product=companion.table,
                    input=name,
                    version=version,
                    platform=platform if subdir in PLATFORMS or "{platform}" in package else "",
                    line=line[1] if line else "",
                    channel=f"{names.channel}/{subdir}",
                )


def _as_archive(
    filename: str, recipe: Recipe, name: str, companion: Companion
) -> Iterator[_FileIdentity]:
    shared = recipe.publishing.companion_archives if companion.part else ()
    for form in (*companion.archives, *shared):
        pattern = expand(form.pattern, {"part": re.escape(companion.part)})
        if found := re.search(pattern, filename, re.IGNORECASE):
            told = found.groupdict("")
            version = plain_version(told.get("version") or found[1])
            yield _FileIdentity(companion.table, name, version, form.platform, told.get("line", ""))
