"""Which runtime a prefix has after an install. An older bundle never brings its sdkctl back."""

import os
from pathlib import Path

from sdkpack.base.errors import SdkpackError, some
from sdkpack.base.folders import has_access, sync_folder
from sdkpack.base.versions import release_key
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.prefix import Prefix
from sdkpack.installer.runtimes import (
    PYTHON,
    damaged_files,
    listed_files,
    mend_runtime,
    unpack_runtime,
)

_GROWTH = 4  # unpacked, over packed


def _name(bundle: Bundle) -> str:
    return f"runtime-{bundle.header.runtime_sha256[:16]}"


def _is_older(bundle: Bundle, place: Prefix) -> bool:
    older = release_key(bundle.index.sdkpack) < release_key(place.record.runtime_release)
    return older and bool(place.record.runtime) and (place.own / place.record.runtime).is_dir()


def room_for_runtime(bundle: Bundle, place: Prefix) -> int:
    is_needed = not _is_older(bundle, place) and not (place.own / _name(bundle)).is_dir()
    return _GROWTH * bundle.header.runtime_size if is_needed else 0


def equip(bundle: Bundle, place: Prefix, work: Path) -> None:
    """Bring the bundle's runtime, or mend the prefix's from it."""
    record = place.record
    in_use = place.own / (record.runtime or "runtime")
    damage = damaged_files(in_use)
    was_damaged = bool(damage)
    if not bundle.is_patch:
        is_older = _is_older(bundle, place)
        folder = in_use if is_older else place.own / _name(bundle)
        if folder != in_use or damage or not (is_older or listed_files(folder)):
            _provide(bundle, place, folder, work)
            damage = damaged_files(folder)
        if not is_older and (not damage or was_damaged):
            record.runtime = folder.name
            record.runtime_release = bundle.index.sdkpack
    if damage:
        place.warnings.append(
            f"sdkctl's runtime is damaged ({some(damage, 3)}); install a whole bundle of sdkpack "
            f"{record.runtime_release or 'any release'} or later, as a user who can write to it"
        )


def _provide(bundle: Bundle, place: Prefix, folder: Path, work: Path) -> None:
    if listed_files(folder) and not damaged_files(folder):
        return
    fresh = work / "runtime"
    unpack_runtime(bundle.runtime(), fresh)
    if not has_access(fresh / PYTHON, os.X_OK):
        raise SdkpackError(
            f"the file system of {place.root} does not let a file be marked as a program",
            "Choose another --prefix, or mount it with a file mode such as 0755.",
        )
    if not os.path.lexists(folder):
        fresh.rename(folder)
        sync_folder(place.own)
        return
    try:
        mended, notes = mend_runtime(folder, fresh, folder.name == _name(bundle))
        if mended and place.record.sdk:  # an uninstall is no damage
            place.warnings.append(f"sdkctl's runtime was damaged; files put back: {mended}")
        place.warnings += notes
    except PermissionError as error:
        place.warnings.append(f"cannot bring {folder} up to date: {error.strerror}")
