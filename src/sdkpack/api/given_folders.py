"""`--installer FOLDER`: picking from downloaded packages by release, platform and chip."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sdkpack.api.site import Site
from sdkpack.base.versions import release_key
from sdkpack.catalog import Pin
from sdkpack.model import Lock

# Vendors offer one package in several wrappers.
_WRAPPERS = (".zip", ".run")


def bare_name(filename: str) -> str:
    name = filename.lower()
    return name[:-4] if name.endswith(_WRAPPERS) else name


def files_in(folders: Sequence[Path]) -> list[Path]:
    return sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())


def named_in_tables(path: Path, site: Site) -> list[Pin]:
    name = bare_name(path.name)
    return [pin for pin in site.catalog.pins_mentioning(name) if bare_name(pin.file.name) == name]


def newest_first(paths: Sequence[Path], platform: str, site: Site) -> list[Pin]:
    pins = (pin for path in paths for pin in named_in_tables(path, site))
    ours = (p for p in pins if p.file.platform == platform and p.product in site.catalog.recipes)
    return sorted(ours, key=lambda pin: release_key(pin.version), reverse=True)


def picked(
    lock: Lock, paths: Sequence[Path], sha256_of: Callable[[Path], str], site: Site
) -> list[Path]:
    """For each of the lock's files: that of its name, in either wrapper, or else of its hash."""
    found: list[Path] = []
    for blob in lock.blobs:
        named = [path for path in paths if bare_name(path.name) == bare_name(blob.filename)]
        named.sort(key=lambda path: path.name.lower() != blob.filename.lower())
        sized = (path for path in paths if blob.exact_size in (None, path.stat().st_size))
        hashed = (p for p in sized if not named_in_tables(p, site) and sha256_of(p) in blob.hashes)
        found += named[:1] or filter(None, [next(hashed, None)])
    return found
