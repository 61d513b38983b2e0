"""Results that stay true while certain files are untouched, so a rebuild need not redo them."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sdkpack.base.files import hash_file
from sdkpack.base.folders import walk
from sdkpack.store.cache import Cache


def fingerprint(paths: Iterable[Path]) -> str:
    """Changes when any of these files, or any file below these folders, does."""
    digest = hashlib.sha256()
    for top in paths:
        below = sorted(walk(top)) if top.is_dir() else [""]
        for name in below:
            status = os.lstat(f"{top}/{name}") if name else top.stat()
            # ctime is there because a program can set mtime back.
            facts = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            digest.update(ascii((str(top), name, facts)).encode())
    return digest.hexdigest()


def recall(cache: Cache, key: str) -> Any:
    """The value remembered under `key`; None if there is none or its files have changed."""
    try:
        memo = json.loads(cache.read_memo(key) or b"")
        return memo["value"] if fingerprint(map(Path, memo["paths"])) == memo["seen"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def remember(cache: Cache, key: str, value: object, paths: list[Path], seen: str) -> None:
    memo = {"value": value, "paths": [str(path) for path in paths], "seen": seen}
    cache.write_memo(key, json.dumps(memo).encode())


def sha256_of(cache: Cache, path: Path) -> str:
    """The hash of a user's file, read only if the file has changed since the last time."""
    path = path.resolve()
    key = f"sha256 {path}"
    if (known := recall(cache, key)) is not None:
        return str(known)
    seen = fingerprint([path])
    sha256 = hash_file(path)
    remember(cache, key, sha256, [path], seen)
    return sha256
