"""A lock in a project's locks/ folder: an ordinary lock, and the entry that it was made from."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from sdkpack.base.text import decode, dump_json, parse_json, read_limited
from sdkpack.model import Lock, UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, Sha256, StoredValue, convert
from sdkpack.model.lock import ENTRY_KEY, FORMAT, lock_from

FOLDER = "locks"
SUFFIX = ".json"  # not .lock.json, which projects match with a pattern of their own

Asked = dict[str, list[str]]  # by key of the matrix entry; those left out have their defaults


class LockedEntry(StoredValue, frozen=True):
    settings: str  # the name of the file that has the entry
    asks: Asked
    # Of the rest of the lock. It also makes git refuse to blend two changes to one lock.
    sha256: Sha256


@dataclass(frozen=True)
class ProjectLock:
    path: Path
    lock: Lock
    entry: LockedEntry
    is_edited: bool


def is_project_lock(path: Path) -> bool:
    """Also if it is damaged, as by a merge."""
    with suppress(UsageError):
        text = decode(read_limited(path, MAX_DOCUMENT_BYTES), path)
        return re.search(rf'"{ENTRY_KEY}"\s*:\s*\{{', text) is not None
    return False


def read_project_lock(path: Path) -> ProjectLock | None:
    """None for a sound lock that something else wrote."""
    document = parse_json(read_limited(path, MAX_DOCUMENT_BYTES), FORMAT, path)
    lock = lock_from(document, path)
    if ENTRY_KEY not in document:
        return None
    fix = "Restore the file from git, or delete it and run `sdkpack lock`."
    entry = convert(document.pop(ENTRY_KEY), LockedEntry, f"{path}, in `{ENTRY_KEY}`", fix)
    return ProjectLock(path, lock, entry, is_edited=entry.sha256 != _digest(document))


def content_of(lock: Lock, settings: str, asks: Asked) -> bytes:
    document = msgspec.to_builtins(lock)
    entry = LockedEntry(settings, asks, _digest(document))
    return dump_json(document | {ENTRY_KEY: msgspec.to_builtins(entry)})


def _digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(dump_json(document)).hexdigest()
