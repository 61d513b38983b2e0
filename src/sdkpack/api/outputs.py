"""What a request wants made of a lock."""

import dataclasses
from pathlib import Path

from sdkpack import plugins
from sdkpack.base.errors import some, suggest
from sdkpack.base.text import words
from sdkpack.images.archive import identity
from sdkpack.model import Lock, Plan, Request, UsageError
from sdkpack.model.plan import BACKENDS, BUNDLE, DEFAULT_FORMATS, FOLDERS
from sdkpack.stages.emit.bundle.volumes import volume_size

_PACKAGE_FORMATS = ("conda", "recipe")


def plan_outputs(lock: Lock, request: Request) -> Plan:
    formats = _formats(lock, request)
    if BUNDLE not in formats and (request.split or request.sign):
        raise UsageError("--split and --sign apply to bundles", "Add bundle to --format.")
    key = Path(request.sign).absolute() if request.sign else None
    if key and not key.is_file():
        raise UsageError(f"the key {request.sign} is not a file", "Check the path.")
    if (backend := request.backend.strip().lower()) not in BACKENDS:
        raise UsageError(f"unknown backend {backend!r}", suggest(backend, BACKENDS))
    targets = lock.repack.targets if lock.repack and lock.repack.kind == FOLDERS else ()
    folders = {t.name: Path(request.folders.get(t.name) or t.folder).absolute() for t in targets}
    for folder in folders.values():
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is not a folder", "Name another.")
    root = Path(request.vendor_ca).absolute() if request.vendor_ca else None
    if root and not root.is_file():
        raise UsageError(f"the certificate {request.vendor_ca} is not a file", "Check the path.")
    plan = Plan(lock, formats, volume_size(request.split), key, backend, folders, root)
    return _on_base(plan, Path(request.base_image).absolute()) if request.base_image else plan


def _on_base(plan: Plan, base: Path) -> Plan:
    if "oci" not in plan.formats:
        raise UsageError("--base-image applies to images", "Add oci to --format.")
    if not base.exists():
        raise UsageError(
            f"the base image {base} does not exist",
            "It is a file: write one with `podman save -o FILE IMAGE` or `docker save`.",
        )
    return dataclasses.replace(plan, base_image=base, base_sha256=identity(base))


def _formats(lock: Lock, request: Request) -> tuple[str, ...]:
    named = ["tar" if name == "tar.zst" else name for name in words(request.formats)]
    known = [name for name in plugins.names("emitters") if name not in BACKENDS]
    for name in named or [""] * bool(request.formats):
        if name not in known:
            raise UsageError(f"unknown format {name!r}", suggest(name, known))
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
