"""The Python and installer that a prefix's sdkctl runs from: unpacked, checked and mended."""

import gzip
import io
import os
import re
from contextlib import suppress
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import hash_file, replace_file, set_aside
from sdkpack.base.folders import ensure_folder, has_access, sync_folder, sync_tree, walk
from sdkpack.base.paths import clean_path
from sdkpack.base.records import from_plain
from sdkpack.base.streams import read_chunks
from sdkpack.base.text import dump_json, parse_json
from sdkpack.installer.record import RUNTIME_PATTERN
from sdkpack.installer.removal import remove_unchanged
from sdkpack.tree.manifest import Entry
from sdkpack.tree.packages import open_tar, write_members
from sdkpack.tree.verify import is_unchanged
from sdkpack.tree.writer import EPOCH, TreeWriter

FORMAT = 1
LISTING_NAME = "files.json"  # the hash of each file; sdkpack 0.1 wrote none
PYTHON = "bin/python"


def unpack_runtime(packed: bytes, root: Path) -> None:
    writer = TreeWriter(root)
    with gzip.open(io.BytesIO(packed)) as plain, open_tar(read_chunks(plain)) as archive:
        write_members(archive, writer)
    files = {path: hash_file(root / path) for path in walk(root)}
    replace_file(root / LISTING_NAME, dump_json({"format": FORMAT, "files": files}))
    sync_tree(root)


def runtimes_in(folder: Path) -> list[Path]:
    named = (path for path in folder.glob("runtime-*") if re.fullmatch(RUNTIME_PATTERN, path.name))
    return sorted(path for path in named if path.is_dir() and not path.is_symlink())


def release_of(runtime: Path) -> str:
    for path in runtime.glob("lib/python*/sdkpack/__init__.py"):
        if found := re.search(rb'__version__ = "([\w.]+)"', path.read_bytes()):
            return found[1].decode()
    return ""


def listed_files(runtime: Path) -> list[Entry]:
    with suppress(OSError, SdkpackError, ValueError):
        document = parse_json((runtime / LISTING_NAME).read_bytes(), FORMAT, runtime)
        files = from_plain(dict[str, str], document.get("files"))
        return [Entry(clean_path(path), "", sha256=sha256) for path, sha256 in files.items()]
    return []


def damaged_files(runtime: Path) -> list[str]:
    """With no listing, only the loss of Python itself shows."""
    damaged = {entry.path for entry in listed_files(runtime) if not is_unchanged(runtime, entry)}
    return sorted(damaged if has_access(runtime / PYTHON, os.X_OK) else damaged | {PYTHON})


def mend_runtime(runtime: Path, fresh: Path, is_same: bool) -> tuple[int, list[str]]:
    """Move in those files of `fresh` that `runtime` needs; returns how many, and any warnings.

    It goes file by file, because sdkctl may be running from there.
    """
    notes = []
    mended = 0
    wanted = listed_files(fresh if is_same else runtime)
    for entry in wanted:
        path = runtime / entry.path
        is_sound = is_unchanged(runtime, entry)
        if is_sound and (entry.path != PYTHON or has_access(path, os.X_OK)):
            continue
        if is_unchanged(fresh, entry):
            if os.path.lexists(path) and not is_sound:
                notes.append(f"{path} had been changed; it is kept as {set_aside(path).name}")
            ensure_folder(path.parent)
            (fresh / entry.path).replace(path)
            sync_folder(path.parent)
            mended += 1
    if is_same:
        replace_file(runtime / LISTING_NAME, (fresh / LISTING_NAME).read_bytes())
    return mended, notes


def remove_runtime(runtime: Path) -> None:
    if not (entries := listed_files(runtime)):
        # sdkpack 0.1 gave each file a date that any edit would have changed.
        paths = (path for path in walk(runtime) if (runtime / path).lstat().st_mtime == EPOCH)
        entries = [Entry(path, "", sha256=hash_file(runtime / path)) for path in paths]
    remove_unchanged(runtime, entries, LISTING_NAME)
