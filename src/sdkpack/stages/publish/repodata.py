"""A target's index, in all the variants that clients read."""

import bz2
import io
import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from sdkpack.base.streams import read_chunks
from sdkpack.base.text import dump_json
from sdkpack.model import IntegrityError, Publisher, SdkpackError, zstd
from sdkpack.model.publishers import Rows
from sdkpack.tree.channel import FOREIGN_INDEXES, INDEX_NAME, SECTIONS, section_of

MAX_INDEX_BYTES = 1 << 30
_MAX_CLASHES = 200
_ZSTD, _BZIP2 = f"{INDEX_NAME}.zst", f"{INDEX_NAME}.bz2"
# Clients prefer these to repodata.json, so a stale one would hide the upload.
_REFRESHED: dict[str, Callable[[bytes], bytes]] = {
    _ZSTD: zstd.compress,
    _BZIP2: bz2.compress,
    "current_repodata.json": bytes,
}

ETag = str  # what tells a store that a file is still as it was read


def parse_index(content: bytes, name: str) -> dict[str, Any]:
    try:
        if name.endswith((".zst", ".bz2")):
            packed = (zstd.ZstdFile if name.endswith(".zst") else bz2.BZ2File)(io.BytesIO(content))
            content = b"".join(read_chunks(packed, MAX_INDEX_BYTES))
        index = {**json.loads(content)}
        for section in SECTIONS:
            index[section] = {n: {**row} for n, row in (index.get(section) or {}).items()}
    except (ValueError, TypeError, AttributeError, OSError, EOFError, zstd.ZstdError) as error:
        raise IntegrityError(
            f"the target's {name} is not a channel's index: {error}",
            "Check --to. If it is damaged, restore or remove it; others' packages may be in it.",
        ) from error
    return index


def listed_by(get: Callable[[str], bytes | None], subdir: str) -> Rows | None:
    """The rows of the variant that a client would take."""
    for name in (f"{subdir}/{_ZSTD}", f"{subdir}/{INDEX_NAME}"):
        if (content := get(name)) is not None:
            index = parse_index(content, name)
            return {n: row for section in SECTIONS for n, row in index[section].items()}
    return None


class FileStore(Publisher):
    """A target that only keeps files, so that the index is ours to write."""

    takes = ("package", "file")

    @abstractmethod
    def read(self, name: str) -> tuple[bytes, ETag] | None: ...

    @abstractmethod
    def swap(self, name: str, content: bytes, version: ETag | None) -> bool:
        """Write in one step. False if the file is no longer `version`; None stands for absent."""

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def listed(self, subdir: str) -> Rows | None:
        return listed_by(lambda name: found[0] if (found := self.read(name)) else None, subdir)

    def index(self, subdir: str, rows: Rows) -> None:
        main = f"{subdir}/{INDEX_NAME}"
        changed = self._update(main, lambda old: self._merged(old, subdir, rows))
        for name in (f"{subdir}/{name}" for name in FOREIGN_INDEXES if changed or rows):
            if self.read(name):
                self.remove(name)
        for variant, pack in _REFRESHED.items():
            self._refresh(f"{subdir}/{variant}", main, pack, variant == _ZSTD)

    def _refresh(self, name: str, main: str, pack: Callable[[bytes], bytes], always: bool) -> None:
        # The variant is read before the index, so a slow publisher cannot put back an older one.
        def packed(old: bytes | None) -> bytes | None:
            found = self.read(main) if always or old is not None else None
            return pack(found[0]) if found else old

        self._update(name, packed)

    def _merged(self, old: bytes | None, subdir: str, rows: Rows) -> bytes:
        name, content = f"{subdir}/{INDEX_NAME}", old
        for other in (f"{subdir}/{_ZSTD}", f"{subdir}/{_BZIP2}"):
            if content is None and (found := self.read(other)):
                name, content = other, found[0]
        index = parse_index(b"{}" if content is None else content, name)
        # A row that is there may have been patched by the channel's keeper.
        new = {
            filename: row
            for filename, row in rows.items()
            if index[section_of(filename)].get(filename, {}).get("sha256") != row["sha256"]
        }
        for filename, row in new.items():
            index[section_of(filename)][filename] = row
        defaults = {"info": {"subdir": subdir}, "repodata_version": 1}
        return old if old and not new else dump_json(defaults | index)

    def _update(self, name: str, make: Callable[[bytes | None], bytes | None]) -> bool:
        for _ in range(_MAX_CLASHES):
            old, version = self.read(name) or (None, None)
            if (new := make(old)) is None or new == old:
                return False
            if self.swap(name, new, version):
                return True
        raise SdkpackError(f"others keep changing {name}", "Running again is safe.")
