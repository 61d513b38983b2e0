"""A conda channel's index. Packages that others put there stay listed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sdkpack.base.files import hash_file, replace_file
from sdkpack.base.text import dump_json
from sdkpack.base.threads import in_parallel
from sdkpack.base.zstd import zstd
from sdkpack.tree.packages import read_info
from sdkpack.tree.verify import Problem, Verdict

CHANNEL_FOLDER = "channel"
INDEX_NAME = "repodata.json"
LOCK_NAME = ".sdkpack.lock"
SECTIONS = ("packages", "packages.conda")
# Clients prefer these to repodata.json, so a stale one would hide new packages.
FOREIGN_INDEXES = ("repodata_shards.msgpack.zst", "repodata.jlap")  # which we cannot write
_OTHER_INDEXES = ("repodata.json.bz2", "current_repodata.json", *FOREIGN_INDEXES)


def section_of(filename: str) -> str:
    return SECTIONS[filename.endswith(".conda")]


def _read_index(folder: Path) -> dict[str, Any]:
    """The index; an absent or damaged one is empty, and gets made again from the packages."""
    try:
        index = dict(json.loads((folder / INDEX_NAME).read_bytes()))
        for section in SECTIONS:
            index[section] = {name: dict(row) for name, row in index.get(section, {}).items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {section: {} for section in SECTIONS}
    return index


def indexed_hashes(folder: Path) -> dict[str, str | None]:
    return {name: row.get("sha256") for name, row in _read_index(folder)["packages.conda"].items()}


def index_channel(
    channel: Path, subdir: str, hashes: Mapping[str, str], md5s: Mapping[str, str] = {}
) -> None:
    """Bring the index up to date. The caller holds the lock.

    `hashes` has the new files' SHA-256s, by name; `md5s` has the MD5s that are known, by SHA-256.
    """
    # Clients refuse a channel that has no noarch index.
    for folder in (channel / "noarch", channel / subdir):
        folder.mkdir(parents=True, exist_ok=True)
        index = _read_index(folder)
        index.update(info={"subdir": folder.name}, repodata_version=1)
        for section in SECTIONS:
            index[section] = {n: row for n, row in index[section].items() if (folder / n).is_file()}
        rows = index["packages.conda"]
        stale = [p for p in folder.glob("*.conda") if _is_stale(p, rows.get(p.name, {}), hashes)]
        stale.sort(key=lambda path: -path.stat().st_size)
        rows.update(in_parallel(lambda path: (path.name, _row(path, hashes, md5s)), stale))
        _write_index(folder, dump_json(index))


def _is_stale(path: Path, row: Mapping[str, Any], hashes: Mapping[str, str]) -> bool:
    same_hash = hashes.get(path.name) in (None, row.get("sha256"))
    return row.get("size") != path.stat().st_size or not same_hash or "md5" not in row


def _row(path: Path, hashes: Mapping[str, str], md5s: Mapping[str, str]) -> dict[str, Any]:
    sha256 = hashes.get(path.name) or hash_file(path)
    # constructor and explicit environment files identify a package by its MD5.
    md5 = md5s.get(sha256) or hash_file(path, "md5")
    return read_info(path, "index.json") | {
        "md5": md5,
        "sha256": sha256,
        "size": path.stat().st_size,
    }


def _write_index(folder: Path, content: bytes) -> None:
    variants = {
        folder / f"{INDEX_NAME}.zst": zstd.compress(content, 3),
        folder / INDEX_NAME: content,
    }
    for path, wanted in variants.items():
        if not path.is_file() or path.read_bytes() != wanted:
            for name in _OTHER_INDEXES:
                (folder / name).unlink(missing_ok=True)
            replace_file(path, wanted)


def verify_channel(channel: Path) -> Verdict:
    checked, problems = 0, []
    for folder in sorted(path.parent for path in channel.glob(f"*/{INDEX_NAME}")):
        index = _read_index(folder)
        rows = {name: row for section in SECTIONS for name, row in index[section].items()}
        checked += len(rows)
        for name in sorted({*rows, *(path.name for path in folder.glob("*.conda"))}):
            shown = f"{folder.name}/{name}"
            if name not in rows:
                problems.append(Problem(shown, "extra", "not in the index"))
            elif not (folder / name).is_file():
                problems.append(Problem(shown, "missing"))
            elif hash_file(folder / name) != rows[name].get("sha256"):
                problems.append(Problem(shown, "changed", "content differs"))
    return Verdict(checked, problems)
