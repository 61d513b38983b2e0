"""Pinning wheels by name: pip delivers each, and what it delivered is hashed and cached."""

import re
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement

from sdkpack.base.files import hash_file
from sdkpack.base.threads import in_parallel
from sdkpack.base.workspace import workspace
from sdkpack.catalog import expand
from sdkpack.catalog.recipes import WheelNames
from sdkpack.model import Reporter
from sdkpack.model.sources import NotInRegistryError
from sdkpack.stages.fetch.pip import download_wheel
from sdkpack.store.cache import Cache

TableRow = dict[str, object]

_DOWNLOADS_AT_ONCE = 4
_MACHINES = {
    "linux-64": "x86_64",
    "linux-aarch64": "aarch64",
    "linux-ppc64le": "ppc64le",
    "win-64": "AMD64",
}
_GLIBC_MINORS = range(5, 50)


def look_up_wheels(
    names: WheelNames,
    variables: Mapping[str, str],
    platform: str,
    cache: Cache,
    reporter: Reporter,
) -> dict[str, TableRow]:
    """By input. A lone wheel's input is `variables["name"]`."""
    requirement = expand(names.requirement, variables)
    row, path = _pinned(requirement, platform, cache)
    if not names.extra:
        return {variables["name"]: row}

    def attempt(wanted: Requirement) -> TableRow | None:
        try:
            return _pinned(_oldest_allowed(wanted), platform, cache)[0]
        except NotInRegistryError:
            reporter.warn(f"there is no {wanted.name}{wanted.specifier} for {platform}")
            return None

    listed = _listed_in(path, names.extra, platform)
    reporter.note(f"Fetching the {len(listed)} wheels of {requirement} for {platform}")
    rows = {}
    for wanted, found in zip(listed, in_parallel(attempt, listed, _DOWNLOADS_AT_ONCE), strict=True):
        if found and (named := re.fullmatch(names.input_pattern, wanted.name)):
            rows[named[1]] = found
    return rows


def _pinned(requirement: str, platform: str, cache: Cache) -> tuple[TableRow, Path]:
    with workspace(cache.scratch) as work:
        wheel = download_wheel(requirement, (), _tags(platform), work.absolute(), time.sleep)
        cached = cache.admit(wheel, hash_file(wheel))
    name, version = Requirement(requirement).name, wheel.name.split("-")[1]
    row: TableRow = {
        "container": "wheel",
        "requirement": f"{name}=={version}",
        "filename": wheel.name,
    }
    return row | {"sha256": cached.sha256, "size": cached.size}, cached.path


def _tags(platform: str) -> list[str]:
    machine = _MACHINES[platform]
    if platform.startswith("win-"):
        return [f"win_{machine.lower()}"]
    # pip takes manylinux2014 to allow the two older names as well.
    return [f"manylinux2014_{machine}", *(f"manylinux_2_{n}_{machine}" for n in _GLIBC_MINORS)]


def _listed_in(metapackage: Path, extra: str, platform: str) -> list[Requirement]:
    with zipfile.ZipFile(metapackage) as wheel:
        name = next(name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        fields, _ = parse_email(wheel.read(name))
    target = {
        "extra": extra,
        "sys_platform": "win32" if platform.startswith("win-") else "linux",
        "platform_machine": _MACHINES[platform],
    }
    requirements = map(Requirement, fields.get("requires_dist", []))
    return [r for r in requirements if r.marker and r.marker.evaluate(target)]


def _oldest_allowed(wanted: Requirement) -> str:
    """A range would give a wheel of a later release."""
    for bound in wanted.specifier:
        if bound.operator == ">=":
            return f"{wanted.name}=={bound.version}.*"
    return f"{wanted.name}{wanted.specifier}"
