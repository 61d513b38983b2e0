"""What a request wants made of a lock."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from sdkpack import plugins
from sdkpack.base.errors import some, suggest
from sdkpack.base.host import host_platform
from sdkpack.base.text import words
from sdkpack.images.archive import identity
from sdkpack.model import Lock, Plan, Request, UsageError
from sdkpack.model.application import WHEELHOUSE
from sdkpack.model.plan import BACKENDS, BUNDLE, DEFAULT_FORMATS, FOLDERS
from sdkpack.stages.emit.bundle.volumes import volume_size

_PACKAGE_FORMATS = ("conda", "recipe")


def plan_outputs(lock: Lock, request: Request) -> Plan:
    _check_vendor_installer(lock, request)
    formats = _formats(lock, request)
    if BUNDLE not in formats and (request.split or request.sign):
        raise UsageError("--split and --sign apply to bundles", "Add bundle to --format.")
    if request.compact:
        _check_compact(lock, formats)
    backend = request.backend.strip().lower()
    if backend not in BACKENDS:
        raise UsageError(f"unknown backend {backend!r}", suggest(backend, BACKENDS))
    plan = Plan(
        lock,
        formats,
        compact=request.compact,
        split=volume_size(request.split),
        sign=_existing_file(request.sign, "key"),
        backend=backend,
        folders=_folders(lock, request),
        vendor_ca=_existing_file(request.vendor_ca, "certificate"),
    )
    return _on_base(plan, Path(request.base_image).absolute()) if request.base_image else plan


def _check_compact(lock: Lock, formats: Sequence[str]) -> None:
    if BUNDLE not in formats:
        raise UsageError("--compact applies to bundles", "Add bundle to --format.")
    if lock.for_windows:
        raise UsageError(
            f"there is no compact bundle for {lock.platform}, whose bundle carries no Python",
            "Leave out --compact.",
        )


def _check_vendor_installer(lock: Lock, request: Request) -> None:
    runs = lock.runs_vendor_installer
    if runs != request.run_vendor_installer:
        raise UsageError(
            f"the lock was made {'with' if runs else 'without'} --run-vendor-installer",
            "Do the same now: vendor code runs only when you say so.",
        )
    if runs and lock.platform != host_platform():
        raise UsageError(
            f"the vendor's installer for {lock.platform} cannot run on {host_platform()}",
            "Build on such a host, or leave out --run-vendor-installer.",
        )


def _existing_file(path: Path | str | None, what: str) -> Path | None:
    if not path:
        return None
    if not Path(path).is_file():
        raise UsageError(f"the {what} {path} is not a file", "Check the path.")
    return Path(path).absolute()


def _folders(lock: Lock, request: Request) -> dict[str, Path]:
    """Where a repack into folders puts each of its targets."""
    if lock.repack is None or lock.repack.kind != FOLDERS:
        return {}
    folders = {}
    for target in lock.repack.targets:
        folder = Path(request.folders.get(target.name) or target.folder).absolute()
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder", "Name another.")
        folders[target.name] = folder
    return folders


def _on_base(plan: Plan, base: Path) -> Plan:
    if "oci" not in plan.formats:
        raise UsageError("--base-image applies to images", "Add oci to --format.")
    if not base.exists():
        raise UsageError(
            f"the base image {base} does not exist",
            "It is a file: write one with `podman save -o FILE IMAGE` or `docker save`.",
        )
    return dataclasses.replace(plan, base_image=base, base_sha256=identity(base))


def _of_application(lock: Lock, named: Sequence[str]) -> tuple[str, ...]:
    if lock.carries_application:
        return tuple(dict.fromkeys(named)) or (BUNDLE,)
    if lock.sdk_blobs:
        return tuple(dict.fromkeys(named)) or (*DEFAULT_FORMATS, WHEELHOUSE)
    if others := [name for name in named if name != WHEELHOUSE]:
        raise UsageError(
            f"this build has only wheels, and nothing to make {some(others)} of",
            "Build from the application again, with --app.",
        )
    return (WHEELHOUSE,)


def _formats(lock: Lock, request: Request) -> tuple[str, ...]:
    named = ["tar" if name == "tar.zst" else name for name in words(request.formats)]
    known = [name for name in plugins.names("emitters") if name not in BACKENDS]
    if request.formats and not named:
        raise UsageError("unknown format ''", suggest("", known))
    for name in named:
        if name not in known:
            raise UsageError(f"unknown format {name!r}", suggest(name, known))
    if lock.application:
        return _of_application(lock, named)
    if WHEELHOUSE in named:
        raise UsageError(
            "a wheelhouse holds an application's wheels, and this build pins none",
            "Name the application with --for or --app.",
        )
    if lock.repack is None:
        return tuple(dict.fromkeys(named)) or DEFAULT_FORMATS
    if lock.repack.kind == FOLDERS:
        return tuple(dict.fromkeys([FOLDERS, *named]))
    if others := [name for name in named if name not in _PACKAGE_FORMATS]:
        raise UsageError(
            f"{lock.repack.name} is made only as conda packages, not as {some(others)}",
            f"For that, use --sdk {lock.sdk}-{lock.version}.",
        )
    return tuple(dict.fromkeys(named)) or _PACKAGE_FORMATS[:1]
