"""Looking after the cache: taking in files, listing, checking and pruning."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.files import hash_file
from sdkpack.model import Reporter
from sdkpack.pipeline.imports import (
    Imported,
    import_paths,
    locked_names,
    pinned_name,
)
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
class Pruned:
    removed: list[CacheEntry]
    freed: int


def import_files(
    paths: Sequence[Path | str],
    locks: Sequence[Path | str] = (),
    allow_unpinned: bool = False,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> list[Imported]:
    """Take files into the cache by hash. In a folder, files that no pin knows are skipped."""
    site = Site(settings, reporter)
    return import_paths([Path(path) for path in paths], locks, allow_unpinned, site)


def _described(files: Sequence[Cached], site: Site) -> list[CacheEntry]:
    entries = (CacheEntry(f.sha256, f.size, f.path, pinned_name(f.sha256, site)) for f in files)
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

    With `keep_locks` alone, every other file goes. `everything` includes the memos of past builds.
    """
    site = Site(settings)
    kept = locked_names(keep_locks)

    def doomed(file: Cached) -> bool:
        if older_than_days is not None:
            return time.time() - file.path.stat().st_mtime > older_than_days * _DAY_S
        return everything or bool(keep_locks)

    files = [file for file in site.cache.entries() if file.sha256 not in kept and doomed(file)]
    if not dry_run:
        for file in files:
            file.path.unlink(missing_ok=True)
    freed = site.cache.prune_partial(dry_run) + sum(file.size for file in files)
    if everything:
        freed += site.cache.prune_memos(dry_run)
    return Pruned(_described(files, site), freed)
