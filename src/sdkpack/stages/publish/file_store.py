"""Targets that only keep files, so that the index is ours to write."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from sdkpack.model import Publisher
from sdkpack.model.publishers import Rows
from sdkpack.tree.repodata import (
    INDEX_NAME,
    ZSTD_NAME,
    ETag,
    Repodata,
    parse_index,
    rows_of,
    section_of,
    update_index,
)


def listed_by(get: Callable[[str], bytes | None], subdir: str) -> Rows | None:
    """The rows of the variant that a client would take."""
    for name in (f"{subdir}/{ZSTD_NAME}", f"{subdir}/{INDEX_NAME}"):
        content = get(name)
        if content is not None:
            return rows_of(parse_index(content, name))
    return None


class FileStore(Publisher):
    """Its three own methods are those of `IndexFiles`."""

    takes = ("package", "file")

    @abstractmethod
    def read(self, name: str) -> tuple[bytes, ETag] | None: ...

    @abstractmethod
    def swap(self, name: str, content: bytes, version: ETag | None) -> bool: ...

    @abstractmethod
    def remove(self, name: str) -> None: ...

    def listed(self, subdir: str) -> Rows | None:
        return listed_by(self._content, subdir)

    def index(self, subdir: str, rows: Rows) -> None:
        update_index(self, subdir, partial(_add_rows, rows))

    def _content(self, name: str) -> bytes | None:
        found = self.read(name)
        return found[0] if found else None


def _add_rows(rows: Rows, index: Repodata) -> bool:
    changed = False
    for filename, row in rows.items():
        section = index[section_of(filename)]
        # A row that is there may have been patched by the channel's keeper.
        if section.get(filename, {}).get("sha256") != row["sha256"]:
            section[filename] = row
            changed = True
    return changed
