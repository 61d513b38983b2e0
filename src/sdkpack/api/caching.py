"""Looking after the cache: taking in files, listing, checking and pruning."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about
from sdkpack.base.files import hash_file
from sdkpack.model import Blob, IntegrityError, Reporter, UsageError
from sdkpack.model.lock import read_lock
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.store.cache import Cached

_DAY_S = 86400


@dataclass(frozen=True)
class CacheEntry:
    sha256: str
    size: int
    path: Path
    filename: str  # empty when no table knows the file


@dataclass(frozen=True)
class Imported:
    path: Path
    sha256: str
    filename: str
    state: Literal["imported", "present", "skipped"]


@dataclass(frozen=True)
class Pruned:
    removed: list[CacheEntry]
    freed: int


def _name(sha256: str, site: Site) -> str:
    pin = site.catalog.pin(sha256)
    return pin.file.name if pin else ""


def _stands_for(path: Path, allow_unpinned: bool, site: Site) -> list[Blob]:
    """The files with no SHA-256 pin that `path` is: by MD5 or, on the user's word, by name."""
    pins = site.catalog.pins_with(hash_file(path, "md5"))
    if not pins and allow_unpinned:
        pins = [pin for pin in site.catalog.pins_with(path.name) if not pin.file.md5]
    return [pin.file.blob for pin in pins if not pin.file.sha256]


def _locked(locks: Sequence[Path | str]) -> dict[str, str]:
    blobs = (
        blob
        for lock in (read_lock(Path(path)) for path in locks)
        for blob in (*lock.blobs, *lock.runtime)
    )
    return {sha256: blob.filename for blob in blobs for sha256 in blob.hashes}


def import_files(
    paths: Sequence[Path | str],
    locks: Sequence[Path | str] = (),
    allow_unpinned: bool = False,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> list[Imported]:
    """Take files into the cache by hash. In a folder, files that no pin knows are skipped."""
    site = Site(settings, reporter)
    names = _locked(locks)
    found: list[tuple[Path, str, bool]] = []
    vouched: list[tuple[Blob, str]] = []
    for top in map(Path, paths):
        if not top.is_dir() and not top.is_file():
            raise UsageError(f"{top} is not a file or a folder", "Check the path.")
        for path in sorted(filter(Path.is_file, top.rglob("*"))) if top.is_dir() else [top]:
            sha256 = hash_file(path)
            names[sha256] = names.get(sha256) or _name(sha256, site)
            for blob in () if names[sha256] else _stands_for(path, allow_unpinned, site):
                with errors_about(path):
                    extractor_for(path).describe(path)
                names[sha256] = blob.filename
                vouched.append((blob, sha256))
            if path == top and not names[sha256]:
                _check_unpinned(path, sha256, allow_unpinned, site)
            found.append((path, sha256, path == top or bool(names[sha256])))
    if not any(wanted for _, _, wanted in found):
        raise IntegrityError(
            f"none of the {len(found)} files matches a pin",
            "If a lock pins them, name it with --lock.",
        )
    results = [
        Imported(path, sha256, names[sha256], _take_in(path, sha256, site) if wanted else "skipped")
        for path, sha256, wanted in found
    ]
    for blob, sha256 in vouched:
        site.cache.note_import(blob, sha256)
        site.reporter.warn(f"{blob.filename} has no SHA-256 pin; builds will now take {sha256}")
    return results


def _check_unpinned(path: Path, sha256: str, allowed: bool, site: Site) -> None:
    with errors_about(path):
        extractor_for(path).describe(path)
        if not allowed:
            raise IntegrityError(
                f"it matches no pin: its sha256 is {sha256}",
                "Get it again, name the lock that pins it with --lock, or pass --allow-unpinned.",
            )
    site.reporter.warn(f"{path} matches no pin; only a lock that records {sha256} will use it")


def _take_in(path: Path, sha256: str, site: Site) -> Literal["imported", "present"]:
    if (cached := site.cache.get(sha256)) and hash_file(cached.path) == sha256:
        return "present"
    site.cache.copy_in(path, sha256)
    return "imported"


def _described(files: Sequence[Cached], site: Site) -> list[CacheEntry]:
    entries = (CacheEntry(f.sha256, f.size, f.path, _name(f.sha256, site)) for f in files)
    return sorted(entries, key=lambda entry: entry.filename)


def cache_entries(settings: Settings | None = None) -> list[CacheEntry]:
    site = Site(settings)
    return _described(site.cache.entries(), site)


def damaged_cache_entries(settings: Settings | None = None) -> list[CacheEntry]:
    return [entry for entry in cache_entries(settings) if hash_file(entry.path) != entry.sha256]


def prune_cache(
    *,
    everything: bool = False,
    older_than_days: float | None = None,
    keep_locks: Sequence[Path | str] = (),
    dry_run: bool = False,
    settings: Settings | None = None,
) -> Pruned:
    """Remove unfinished downloads and, if asked, whole files. A kept lock's files always stay.

    With `keep_locks` alone, every other file goes.
    """
    site, kept = Site(settings), _locked(keep_locks)

    def doomed(file: Cached) -> bool:
        if older_than_days is not None:
            return time.time() - file.path.stat().st_mtime > older_than_days * _DAY_S
        return everything or bool(keep_locks)

    files = [file for file in site.cache.entries() if file.sha256 not in kept and doomed(file)]
    for file in () if dry_run else files:
        file.path.unlink(missing_ok=True)
    freed = site.cache.prune_partial(dry_run) + sum(file.size for file in files)
    return Pruned(_described(files, site), freed)
