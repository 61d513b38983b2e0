"""The tree as it grows: who owns each path, and the one route by which bytes reach the sinks."""

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from sdkpack.base.paths import clean_path, follow, parents
from sdkpack.base.streams import hash_chunks
from sdkpack.model import Chunk, Entry, SdkpackError, Sink, Write
from sdkpack.stages.layout.elf import Elf, ElfProbe
from sdkpack.stages.layout.windows_names import WindowsNames, problem_with, windows_mode
from sdkpack.tree.manifest import MANIFEST_NAME

RECIPE_HINT = "The input is not laid out as the recipe expects; see docs/recipes.md to adapt it."


class _Sinks(Sink):
    """Several as one."""

    def __init__(self, sinks: Sequence[Sink]) -> None:
        self._sinks = sinks

    @contextmanager
    def file(self, entry: Entry) -> Iterator[Write]:
        with ExitStack() as stack:
            writers = [stack.enter_context(sink.file(entry)) for sink in self._sinks]
            yield lambda chunk: [write(chunk) for write in writers]

    def link(self, entry: Entry) -> None:
        for sink in self._sinks:
            sink.link(entry)


class TreeBuilder:
    def __init__(self, sinks: Sequence[Sink], windows: WindowsNames | None) -> None:
        self._sink = sinks[0] if len(sinks) == 1 else _Sinks(sinks)
        self._windows = windows
        self.entries: dict[str, Entry] = {}
        self.elves: dict[str, Elf] = {}
        # A file that two components hold has one owner; the other then needs that one.
        self.borrows: dict[str, set[str]] = defaultdict(set)

    def add_file(self, entry: Entry, content: Iterable[Chunk]) -> None:
        if self._windows:
            if (path := self._windows.spelling(entry.path)) is None:
                return
            if path != entry.path and path in self.entries:
                if hash_chunks(content) != self.entries[path].sha256:
                    self._windows.problems.append(f"{path} and {entry.path} differ only in case")
                return
            entry = dataclasses.replace(entry, path=path, mode=windows_mode(path))
        if entry.path in self.entries:
            self._repeat(entry.hashed(hash_chunks(content)))
            return
        _check_name(entry)
        digest = hashlib.sha256()
        probe = ElfProbe()
        size = 0
        with self._sink.file(entry) as write:
            for chunk in content:
                write(chunk)
                digest.update(chunk)
                probe.feed(chunk)
                size += len(chunk)
        if size != entry.size:
            raise SdkpackError(f"{entry.member} has {size} bytes, not the {entry.size} announced")
        self.entries[entry.path] = entry.hashed(digest.hexdigest())
        if elf := probe.result():
            self.elves[entry.path] = elf

    def add_unread(self, entry: Entry, elf: Elf | None) -> None:
        """A file whose hash is known, and whose content no sink wants."""
        if entry.path in self.entries:
            self._repeat(entry)
            return
        with self._sink.file(entry):
            pass
        self.entries[entry.path] = entry
        if elf:
            self.elves[entry.path] = elf

    def add_text(self, path: str, component: str, text: str) -> None:
        content = text.encode()
        self.add_file(Entry(path, component, size=len(content)), [content])

    def add_link(self, entry: Entry) -> None:
        if self._windows:
            self._windows.problems.append(f"{entry.path} is a link")
        elif entry.path in self.entries:
            self._repeat(entry)
        else:
            _check_name(entry)
            self.entries[entry.path] = entry

    def components(self) -> set[str]:
        """Those that have a file here, even if another component owns it."""
        return {*self.borrows, *(entry.component for entry in self.entries.values())}

    def spelling(self, path: str) -> str | None:
        """What `path` is called in this tree. None if the platform does not allow it."""
        if not self._windows:
            return path
        return None if problem_with(path) else self._windows.spelling(path)

    @property
    def links(self) -> dict[str, str]:
        return {path: entry.target for path, entry in self.entries.items() if entry.kind == "link"}

    def folders(self) -> set[str]:
        nearest = {path.rpartition("/")[0] for path in self.entries}
        return {"", *nearest, *(folder for path in nearest for folder in parents(path))}

    def drop_dangling_links(self) -> None:
        """Refuses links that leave the tree. Others may lead to what this build left out."""
        while True:
            links = self.links
            folders = self.folders()
            if clash := sorted(folders & self.entries.keys()):
                below = next(path for path in self.entries if path.startswith(clash[0] + "/"))
                raise SdkpackError(
                    f"unsafe path {_origin(self.entries[below])}: it lies below the "
                    f"{self.entries[clash[0]].kind} {clash[0]}",
                    RECIPE_HINT,
                )
            ends = {path: follow(path, links) for path in links}
            dangling = [
                p for p, end in ends.items() if end not in self.entries and end not in folders
            ]
            if not dangling:
                return
            for path in dangling:
                del self.entries[path]

    def send_links(self) -> None:
        links = [entry for entry in self.entries.values() if entry.kind == "link"]
        for entry in sorted(links, key=lambda link: (link.component, link.path)):
            self._sink.link(entry)

    def _repeat(self, entry: Entry) -> None:
        first = self.entries[entry.path]
        if (first.kind, first.sha256, first.target) != (entry.kind, entry.sha256, entry.target):
            raise SdkpackError(
                f"two different files claim {entry.path}: {_origin(first)} and {_origin(entry)}",
                RECIPE_HINT,
            )
        if first.component != entry.component:
            self.borrows[entry.component].add(first.component)


def _check_name(entry: Entry) -> None:
    if not entry.path or clean_path(entry.path) != entry.path:
        raise SdkpackError(f"{entry.path!r} is not a plain path", RECIPE_HINT)
    if entry.path.partition("/")[0] == MANIFEST_NAME:
        raise SdkpackError(f"{_origin(entry)} would replace the manifest", RECIPE_HINT)


def _origin(entry: Entry) -> str:
    return f"{entry.member} of {entry.blob}" if entry.blob else f"sdkpack's own {entry.path}"
