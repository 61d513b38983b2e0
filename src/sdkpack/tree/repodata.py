"""A conda channel's index, in all the variants that clients read.

Builds, bundles and publishers all write it through `update_index`.
"""

import io
import json
from collections.abc import Callable
from typing import Any, Protocol

from sdkpack.base.errors import IntegrityError, SdkpackError
from sdkpack.base.streams import read_chunks
from sdkpack.base.text import dump_json
from sdkpack.base.zstd import zstd

INDEX_NAME = "repodata.json"
SECTIONS = ("packages", "packages.conda")
MAX_INDEX_BYTES = 1 << 30
_MAX_CLASHES = 200

# Clients prefer all of these to repodata.json, so a stale one would hide new packages.
ZSTD_NAME = f"{INDEX_NAME}.zst"  # always written
_BZIP2_NAME = f"{INDEX_NAME}.bz2"
_REFRESHED_IF_PRESENT = (_BZIP2_NAME, "current_repodata.json")
_REMOVED = ("repodata_shards.msgpack.zst", "repodata.jlap")  # which we cannot write

Repodata = dict[str, Any]
ETag = str  # what tells a store that a file is still as it was read


class IndexFiles(Protocol):
    """Where a channel's files are kept. Names are SUBDIR/FILE."""

    def read(self, name: str) -> tuple[bytes, ETag] | None: ...

    def swap(self, name: str, content: bytes, version: ETag | None) -> bool:
        """Write in one step. False if the file is no longer `version`; None stands for absent."""

    def remove(self, name: str) -> None: ...


def section_of(filename: str) -> str:
    return "packages.conda" if filename.endswith(".conda") else "packages"


def empty_index() -> Repodata:
    return {section: {} for section in SECTIONS}


def rows_of(index: Repodata) -> dict[str, dict[str, Any]]:
    """By file name."""
    return {name: row for section in SECTIONS for name, row in index[section].items()}


def is_plain_utf8(content: bytes) -> bool:
    """Clients read nothing else, and some not even a byte order mark."""
    return json.detect_encoding(content) == "utf-8"


def parse_index(content: bytes, name: str) -> Repodata:
    try:
        index = {**json.loads(_unpacked(content, name))}
        for section in SECTIONS:
            rows = index.get(section) or {}
            index[section] = {filename: {**row} for filename, row in rows.items()}
    except (ValueError, TypeError, AttributeError, OSError, EOFError, zstd.ZstdError) as error:
        raise IntegrityError(
            f"the target's {name} is not a channel's index: {error}",
            "Check --to. If it is damaged, restore or remove it; others' packages may be in it.",
        ) from error
    return index


def update_index(
    files: IndexFiles, subdir: str, edit: Callable[[Repodata], bool], *, may_rebuild: bool = False
) -> None:
    """`edit` changes the index in place and says whether it did. After a clash it runs again.

    A damaged index is refused, unless `edit` can list every package anew and so `may_rebuild`.
    """
    main = f"{subdir}/{INDEX_NAME}"

    def edited(old: bytes | None) -> bytes | None:
        try:
            index = _from_variant(files, subdir) if old is None else parse_index(old, main)
        except IntegrityError:
            if not may_rebuild:
                raise
            index = empty_index()
            old = None
        changed = edit(index)
        if old is not None and is_plain_utf8(old) and not changed:
            return old
        for name in _REMOVED:
            if files.read(f"{subdir}/{name}"):
                files.remove(f"{subdir}/{name}")
        return dump_json({"info": {"subdir": subdir}, "repodata_version": 1} | index)

    _update(files, main, edited)
    for name in (ZSTD_NAME, *_REFRESHED_IF_PRESENT):
        _refresh(files, f"{subdir}/{name}", main, create=name == ZSTD_NAME)


def _from_variant(files: IndexFiles, subdir: str) -> Repodata:
    """Some channels keep only a compressed index."""
    for name in (f"{subdir}/{ZSTD_NAME}", f"{subdir}/{_BZIP2_NAME}"):
        if found := files.read(name):
            return parse_index(found[0], name)
    return empty_index()


def _refresh(files: IndexFiles, variant: str, main: str, create: bool) -> None:
    # The variant is read before the index, so a slow writer cannot put back an older one.
    def refreshed(old: bytes | None) -> bytes | None:
        if old is None and not create:
            return None
        found = files.read(main)
        return _packed(found[0], variant) if found else old

    _update(files, variant, refreshed)


def _update(files: IndexFiles, name: str, make: Callable[[bytes | None], bytes | None]) -> None:
    for _ in range(_MAX_CLASHES):
        old, version = files.read(name) or (None, None)
        new = make(old)
        if new is None or new == old or files.swap(name, new, version):
            return
    raise SdkpackError(f"others keep changing {name}", "Running again is safe.")


def _packed(content: bytes, name: str) -> bytes:
    if name.endswith(".bz2"):
        import bz2  # a bundle's Python lacks it, and indexes only new folders

        return bz2.compress(content)
    return zstd.compress(content) if name.endswith(".zst") else content


def _unpacked(content: bytes, name: str) -> bytes:
    if name.endswith(".bz2"):
        import bz2

        return b"".join(read_chunks(bz2.BZ2File(io.BytesIO(content)), MAX_INDEX_BYTES))
    if name.endswith(".zst"):
        return b"".join(read_chunks(zstd.ZstdFile(io.BytesIO(content)), MAX_INDEX_BYTES))
    return content
