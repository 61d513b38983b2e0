"""How a bundle or a patch carries its files. Format 1 has two ways; packs.py has format 2's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from sdkpack.base.errors import IntegrityError, some
from sdkpack.base.streams import Chunk, read_chunks
from sdkpack.base.zstd import zstd
from sdkpack.installer import deltas
from sdkpack.installer.volumes import COPY_AGAIN, Window
from sdkpack.tree.manifest import Entry
from sdkpack.tree.packages import content_of, open_part

FileStream = Generator[tuple[Entry, Iterator[Chunk]], None, None]
Find = Callable[[str], Path | None]  # the file at hand that has a hash


@dataclass(frozen=True)
class Places:
    """Where the files are, for a cargo that reads them."""

    path_of: Callable[[Entry], Path]  # the caller writes each chunk there before it takes the next
    scratch: Path  # a folder to make, if one is needed
    find: Find = lambda _: None


@dataclass(frozen=True)
class Change:
    """How a patch carries one new content: whole, or as a delta from the content `base`."""

    member: str
    base: str = ""


class Cargo(ABC):
    @abstractmethod
    def carries(self, entry: Entry) -> bool: ...

    def bases(self, entry: Entry) -> set[str]:
        """The hashes of the files that the target must have, to make one that this carries."""
        return set()

    def scratch_bytes(self, wanted: Collection[Entry], find: Find) -> int:
        """The room that making these files takes besides their own."""
        return 0

    @abstractmethod
    def streams(self, wanted: Collection[Entry], places: Places) -> list[FileStream]:
        """Together they give the wanted files, the largest first. Each may have a thread."""


class Packages(Cargo):
    """A conda package for each component."""

    def __init__(
        self, packages: Mapping[str, str], folder: str, member: Callable[[str], Window]
    ) -> None:
        self._packages = packages
        self._folder = folder
        self._member = member

    def carries(self, entry: Entry) -> bool:
        return entry.component in self._packages

    def streams(self, wanted: Collection[Entry], places: Places) -> list[FileStream]:
        groups: dict[str, list[Entry]] = {}
        for entry in wanted:
            groups.setdefault(entry.component, []).append(entry)
        ordered = sorted(groups.values(), key=lambda group: -sum(entry.size for entry in group))
        return [self._files(self._packages[group[0].component], group) for group in ordered]

    def _files(self, name: str, entries: Iterable[Entry]) -> FileStream:
        left = {entry.path: entry for entry in entries}
        with open_part(cast("IO[bytes]", self._member(name)), "pkg", name) as archive:
            while left and (member := archive.next()):
                archive.members.clear()  # type: ignore[attr-defined]  # it would keep them all
                folder, _, path = member.name.partition(f"{self._folder}/")
                if not folder and (entry := left.pop(path, None)):
                    yield entry, content_of(archive, member)
        if left:
            raise IntegrityError(f"{name} lacks {some(left, 3)}", COPY_AGAIN)


class Changes(Cargo):
    """A member for each new content."""

    def __init__(self, changes: Mapping[str, Change], member: Callable[[str], Window]) -> None:
        self._changes = changes
        self._member = member

    def carries(self, entry: Entry) -> bool:
        return entry.sha256 in self._changes

    def bases(self, entry: Entry) -> set[str]:
        return {self._changes[entry.sha256].base} - {""}

    def streams(self, wanted: Collection[Entry], places: Places) -> list[FileStream]:
        return [self._file(entry, places.find) for entry in sorted(wanted, key=lambda e: -e.size)]

    def _file(self, entry: Entry, find: Find) -> FileStream:
        change = self._changes[entry.sha256]
        packed = self._member(change.member)
        if change.base and (base := find(change.base)):
            yield entry, deltas.apply(base, packed, entry.size)
        else:
            with zstd.ZstdFile(packed) as plain:
                yield entry, read_chunks(plain, entry.size)


class MixedCargo(Cargo):
    """Two cargoes in one patch. No content is in both, and neither relies on the other's."""

    def __init__(self, first: Cargo, second: Cargo) -> None:
        self._parts = (first, second)

    def carries(self, entry: Entry) -> bool:
        return any(part.carries(entry) for part in self._parts)

    def bases(self, entry: Entry) -> set[str]:
        return next(part.bases(entry) for part in self._parts if part.carries(entry))

    def scratch_bytes(self, wanted: Collection[Entry], find: Find) -> int:
        return sum(part.scratch_bytes(share, find) for part, share in self._shares(wanted))

    def streams(self, wanted: Collection[Entry], places: Places) -> list[FileStream]:
        shares = self._shares(wanted)
        return [files for part, share in shares for files in part.streams(share, places)]

    def _shares(self, wanted: Collection[Entry]) -> list[tuple[Cargo, list[Entry]]]:
        return [(part, list(filter(part.carries, wanted))) for part in self._parts]
