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
_RESTORE = (
    "Restore it from git: after a merge, take one side with `git checkout --ours FILE`. Then run "
    "`sdkpack lock`. If you delete it instead, its versions are chosen afresh."
)

Asked = dict[str, list[str]]  # by key of the matrix entry; those left out have their defaults


class LockedEntry(StoredValue, frozen=True):
    file: str  # under any other name, it is the user's own copy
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
        own_name = rf'"file"\s*:\s*"{re.escape(path.name)}"'
        return f'"{ENTRY_KEY}"' in text and re.search(own_name, text) is not None
    return False


def read_project_lock(path: Path) -> ProjectLock | None:
    """None for a sound lock that something else wrote."""
    try:
        document = parse_json(read_limited(path, MAX_DOCUMENT_BYTES), FORMAT, path)
        lock = lock_from(document, path)
        if ENTRY_KEY not in document:
            return None
        entry = convert(document.pop(ENTRY_KEY), LockedEntry, f"{path}, in `{ENTRY_KEY}`")
    except UsageError as error:
        raise UsageError(error.message, _RESTORE) from error
    return ProjectLock(path, lock, entry, is_edited=entry.sha256 != _digest(document))


def content_of(lock: Lock, file: str, settings: str, asks: Asked) -> bytes:
    document = msgspec.to_builtins(lock)
    entry = LockedEntry(file, settings, asks, _digest(document))
    return dump_json(document | {ENTRY_KEY: msgspec.to_builtins(entry)})


def _digest(document: dict[str, Any]) -> str:
    return hashlib.sha256(dump_json(document)).hexdigest()
