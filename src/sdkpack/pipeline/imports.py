"""Taking files that were carried by hand into the cache."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sdkpack.archives import extractor_for
from sdkpack.artifacts.reader import existing
from sdkpack.base.errors import errors_about
from sdkpack.base.files import hash_file
from sdkpack.base.sniff import HEAD_BYTES, instead
from sdkpack.base.streams import read_head
from sdkpack.model import Blob, IntegrityError
from sdkpack.model.lock import read_lock
from sdkpack.pipeline.site import Site

ImportState = Literal["imported", "present", "skipped"]


@dataclass(frozen=True)
class Imported:
    path: Path
    sha256: str
    filename: str
    state: ImportState


def pinned_name(sha256: str, site: Site) -> str:
    pin = site.catalog.pin(sha256)
    return pin.file.name if pin else ""


def _stands_for(path: Path, allow_unpinned: bool, site: Site) -> list[Blob]:
    """The files with no SHA-256 pin that `path` is: by MD5 or, on the user's word, by name."""
    pins = site.catalog.pins_with(hash_file(path, "md5"))
    if not pins and allow_unpinned:
        pins = [pin for pin in site.catalog.pins_with(path.name) if not pin.file.md5]
    return [pin.file.blob for pin in pins if not pin.file.sha256]


def locked_names(locks: Sequence[Path | str]) -> dict[str, str]:
    blobs = (
        blob
        for lock in (read_lock(Path(path)) for path in locks)
        for blob in (*lock.blobs, *lock.runtime, *lock.bytecode_pythons.values())
    )
    return {sha256: blob.filename for blob in blobs for sha256 in blob.hashes}


def import_paths(
    paths: Sequence[Path], locks: Sequence[Path | str], allow_unpinned: bool, site: Site
) -> list[Imported]:
    """Every file is judged before the first is taken."""
    names = locked_names(locks)
    found: list[tuple[Path, str]] = []
    vouched: list[tuple[Blob, str]] = []
    for path in _files_at(paths):
        sha256 = hash_file(path)
        names[sha256] = names.get(sha256) or pinned_name(sha256, site)
        if not names[sha256]:
            for blob in _stands_for(path, allow_unpinned, site):
                with errors_about(path):
                    extractor_for(path).describe(path)
                names[sha256] = blob.filename
                vouched.append((blob, sha256))
        if path in paths and not names[sha256]:
            _check_unpinned(path, sha256, allow_unpinned, site)
        found.append((path, sha256))
    wanted = {path for path, sha256 in found if path in paths or names[sha256]}
    if not wanted:
        raise IntegrityError(
            f"none of the {len(found)} files matches a pin",
            "If a lock pins them, name it with --lock.",
        )
    results = []
    for path, sha256 in found:
        state: ImportState = _take_in(path, sha256, site) if path in wanted else "skipped"
        results.append(Imported(path, sha256, names[sha256], state))
    for blob, sha256 in vouched:
        site.cache.note_import(blob, sha256)
        site.reporter.warn(f"{blob.filename} has no SHA-256 pin; builds will now take {sha256}")
    return results


def _files_at(paths: Sequence[Path]) -> Iterator[Path]:
    for path in map(existing, paths):
        yield from sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _check_unpinned(path: Path, sha256: str, allowed: bool, site: Site) -> None:
    with errors_about(path):
        extractor_for(path).describe(path)
        if not allowed:
            raise IntegrityError(
                f"it matches no pin: its sha256 is {sha256}; "
                f"it has {path.stat().st_size} bytes{instead(read_head(path, HEAD_BYTES))}",
                "Get it again, name the lock that pins it with --lock, or pass --allow-unpinned.",
            )
    site.reporter.warn(f"{path} matches no pin; only a lock that records {sha256} will use it")


def _take_in(path: Path, sha256: str, site: Site) -> ImportState:
    if (cached := site.cache.get(sha256)) and hash_file(cached.path) == sha256:
        return "present"
    site.cache.copy_in(path, sha256)
    return "imported"
