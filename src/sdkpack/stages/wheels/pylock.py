"""From a pylock.toml to one wheel of each package."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging import pylock
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from sdkpack.base.errors import some
from sdkpack.base.text import redact
from sdkpack.model import IntegrityError, UsageError
from sdkpack.model.distributions import Distribution
from sdkpack.model.sources import Remote
from sdkpack.stages.wheels.requirements import BUILD_ITS_WHEEL
from sdkpack.stages.wheels.target import NoWheelsError, WheelTarget


def select_wheels(
    document: Mapping[str, Any],
    target: WheelTarget,
    hashes: Mapping[str, set[str]],
    folder: Path,
    remote: Callable[[str], Remote],
) -> list[Distribution]:
    """`hashes` are those that the requirements allow. Paths start at `folder`."""
    try:
        packages = [_narrowed(package, hashes) for package in document["packages"]]
        lock = pylock.Pylock.from_dict({**document, "packages": packages})
        chosen = list(lock.select(environment=target.markers, tags=target.tags))
    except pylock.PylockSelectError as error:
        raise NoWheelsError(str(error), "Lock it for this target too.") from None
    except (pylock.PylockValidationError, KeyError, TypeError, AttributeError) as error:
        raise UsageError(
            f"it is not a valid lock of Python packages: {redact(str(error))}", "Lock it again."
        ) from None
    found = [_distribution(package, file, target, folder, remote) for package, file in chosen]
    return sorted(found, key=lambda wheel: wheel.name)


def _narrowed(package: Mapping[str, Any], hashes: Mapping[str, set[str]]) -> dict[str, Any]:
    allowed = hashes.get(package["name"])
    narrowed = dict(package)
    files = package.get("wheels") or [package[key] for key in ("archive",) if key in package]
    fitting = []
    for file in files:
        sha256 = file.get("hashes", {}).get("sha256", "")
        if not sha256 or not allowed or sha256 in allowed:
            fitting.append({**file, "hashes": {"sha256": sha256}})
    if files and not fitting:
        raise IntegrityError(
            f"no wheel of {package['name']} {package.get('version', '')} for this target has a "
            f"hash that the requirements allow: {some(f['hashes']['sha256'] for f in files)}",
            "If the hashes were made for another platform or Python, make them again. If not, "
            "the index has other files than it had.",
        )
    if "wheels" in package:
        narrowed["wheels"] = fitting
        if "sdist" in package:  # an index need not give its hash
            narrowed["sdist"] = {**package["sdist"], "hashes": {"sha256": ""}}
    elif fitting:
        narrowed["archive"] = fitting[0]
    return narrowed


def _distribution(
    package: pylock.Package,
    file: object,
    target: WheelTarget,
    folder: Path,
    remote: Callable[[str], Remote],
) -> Distribution:
    if isinstance(file, pylock.PackageSdist):
        if package.wheels:
            tags = (
                wheel.filename.removesuffix(".whl").split("-", 2)[2] for wheel in package.wheels
            )
            raise NoWheelsError(
                f"{package.name} {package.version} has wheels only for {some(tags, 4)}",
                BUILD_ITS_WHEEL,
            )
        raise NoWheelsError(f"no wheel of {package.name} fits, only an sdist", BUILD_ITS_WHEEL)
    unpinnable = UsageError(
        f"{package.name} is not a wheel, so it cannot be pinned", BUILD_ITS_WHEEL
    )
    if not isinstance(file, pylock.PackageWheel | pylock.PackageArchive):
        raise unpinnable
    url = (folder / file.path).resolve().as_uri() if file.path else str(file.url)
    is_direct = isinstance(file, pylock.PackageArchive)
    filename = getattr(file, "name", None) or unquote(urlsplit(url).path.rpartition("/")[2])
    try:
        _, version, _, own_tags = parse_wheel_filename(filename)
    except InvalidWheelFilename:
        raise unpinnable from None
    if is_direct and own_tags.isdisjoint(target.tags):
        raise NoWheelsError(f"{filename} is for another target", "Name a wheel that fits.")
    return Distribution(
        name=package.name,
        version=str(version),
        filename=filename,
        sha256=file.hashes["sha256"].lower(),
        size=file.size,
        remote=remote(url),
        is_direct=is_direct,
    )
