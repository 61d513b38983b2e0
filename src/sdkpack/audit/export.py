"""Putting an export's files into a folder: all or none, and over nothing but an earlier export."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sdkpack.audit.papers import REPORT_NAME
from sdkpack.audit.results import FORMAT
from sdkpack.base.errors import UsageError, some
from sdkpack.base.files import explain_full_disk, hash_file
from sdkpack.base.folders import sync_folder, sync_tree, walk
from sdkpack.base.paths import clean_path
from sdkpack.base.text import decode, parse_json, read_limited
from sdkpack.base.workspace import workspace
from sdkpack.model.documents import MAX_DOCUMENT_BYTES

SUMS_NAME = "SHA256SUMS"
_NAME_ANOTHER = "Name a new or empty folder. Nothing was written."
# A file manager leaves these when somebody looks at the folder. An editor's backups are not here.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def require_usable(folder: Path, audited: Path) -> None:
    real = folder.resolve()
    if real.is_relative_to(audited.resolve()):
        raise UsageError(f"{folder} is inside {audited}, which would be altered", _NAME_ANOTHER)
    if not real.exists():
        return
    if not real.is_dir():
        raise UsageError(f"{folder} exists and is not a folder", _NAME_ANOTHER)
    if os.path.ismount(real) or Path.cwd().is_relative_to(real):
        raise UsageError(
            f"{folder} is a mount point or the current folder, so an export cannot replace it",
            f"Name a new folder in it, such as {folder / 'papers'}.",
        )
    if theirs := _not_ours(real):
        raise UsageError(
            f"{folder} has files that an export did not write, or that were changed since: "
            + some(theirs, 3),
            _NAME_ANOTHER,
        )


def _not_ours(folder: Path) -> list[str]:
    sums = _earlier_sums(folder)

    def is_ours(name: str) -> bool:
        path = folder / name
        if path.is_symlink() or not path.is_file():
            return False
        if name == SUMS_NAME:
            return bool(sums)
        return path.name in _LITTER or (name in sums and sums[name] == hash_file(path))

    return sorted(name for name in walk(folder) if not is_ours(name))


def _earlier_sums(folder: Path) -> dict[str, str]:
    """Empty unless the folder is an export. Other folders have a SHA256SUMS too."""
    with suppress(UsageError):
        report = parse_json(read_limited(folder / REPORT_NAME, MAX_DOCUMENT_BYTES), FORMAT, folder)
        if {"sdkpack", "provenance"} <= report.keys():
            text = decode(read_limited(folder / SUMS_NAME, MAX_DOCUMENT_BYTES), folder)
            return {line[66:]: line[:64] for line in text.splitlines()}
    return {}


def write_export(papers: Mapping[str, bytes], folder: Path, audited: Path) -> None:
    real = folder.resolve()
    sums = "".join(f"{hashlib.sha256(papers[n]).hexdigest()}  {n}\n" for n in sorted(papers))
    files = {**papers, SUMS_NAME: os.fsencode(sums)}
    size = sum(map(len, files.values()))
    with workspace(real.parent) as work, explain_full_disk(real.parent, size):
        new = work / "new"
        old = work / "old"
        for name, content in files.items():
            path = new / clean_path(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        sync_tree(new)
        require_usable(folder, audited)  # again, as checking a large bundle takes a while
        try:
            if real.exists():
                real.rename(old)
            new.rename(real)
        finally:
            if old.exists() and not real.exists():
                old.rename(real)
        sync_folder(real.parent)
