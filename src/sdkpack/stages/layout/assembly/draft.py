"""A tree in memory, whose files' contents wait in one scratch file."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sdkpack.installer.files import hash_chunks, read_chunks
from sdkpack.installer.paths import MAX_LINK_HOPS, clean_path
from sdkpack.installer.writer import normal_mode
from sdkpack.model import CHUNK, Chunk, Entry, SdkpackError

_WRITES_BEHIND = 4


class Leaf(msgspec.Struct, frozen=True, gc=False):
    """A file, or a link if it has a target."""

    component: str
    blob: str
    member: str
    mode: int = 0o644
    offset: int = 0
    size: int = 0
    target: str = ""
    edit: str = ""

    def entry(self, path: str) -> Entry:
        if self.target:
            return Entry(
                path, self.component, "link", 0o777, 0, "", self.target, self.blob, self.member
            )
        mode, origin = normal_mode(self.mode), (self.blob, self.member, self.edit)
        return Entry(path, self.component, "file", mode, self.size, "", "", *origin)


class Folder(dict[str, "Folder | Leaf"]):
    component = ""  # whose installer made it

    def leaves(self, top: str = "") -> Iterator[tuple[str, "Leaf | Folder"]]:
        """Every file, link and empty folder below this one, in order."""
        pending: list[tuple[str, Leaf | Folder]] = [(top, self)]
        while pending:
            path, node = pending.pop()
            if isinstance(node, Folder) and node:
                start = f"{path}/" if path else ""
                pending += ((start + name, node[name]) for name in sorted(node, reverse=True))
            elif node is not self:
                yield path, node

    def files(self, top: str = "") -> Iterator[tuple[str, Leaf]]:
        return ((path, node) for path, node in self.leaves(top) if isinstance(node, Leaf))

    def find(self, path: str) -> "Folder | Leaf | None":
        """What is at `path`. Links are followed, except at the end."""
        above, _, name = path.rpartition("/")
        folder = self._enter(above, None)[0]
        return None if folder is None else folder.get(name) if name else folder

    def make(self, path: str, component: str) -> tuple["Folder", str]:
        """The folder at `path`, made if need be, and its path with no link in it."""
        folder, real = self._enter(path, component)
        assert folder is not None
        return folder, real

    def _enter(self, path: str, maker: str | None) -> tuple["Folder | None", str]:
        folder = self
        for name in path.split("/") if path else ():
            if not isinstance(below := folder.get(name), Folder):
                return self._enter_through_links(path, maker)
            folder = below
        return folder, path

    def _enter_through_links(self, path: str, maker: str | None) -> tuple["Folder | None", str]:
        folders, names, ahead, hops = [self], list[str](), path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            node = folders[-1].get(name)
            if name in ("", "."):
                continue
            if name == ".." and names:
                del folders[-1], names[-1]
            elif name == ".." or (isinstance(node, Leaf) and node.target.startswith("/")):
                raise SdkpackError(f"unsafe path {path!r}: it leads out of the tree")
            elif isinstance(node, Leaf) and node.target and (hops := hops + 1) <= MAX_LINK_HOPS:
                ahead += node.target.split("/")[::-1]
            elif isinstance(node, Folder) or (node is None and maker is not None):
                if node is None:
                    node = folders[-1][name] = Folder()
                    node.component = str(maker)
                folders.append(node)
                names.append(name)
            elif maker is None:
                return None, ""
            else:
                raise SdkpackError(f"{path} cannot be a folder: {name} is a file or a loop")
        return folders[-1], clean_path("/".join(names))


class Store:
    """Takes contents, and gives them back in any order. Another thread does the writing."""

    def __init__(self, folder: Path) -> None:
        self._stream = tempfile.TemporaryFile(dir=folder, buffering=1 << 16)  # noqa: SIM115
        self._pool, self._writes = ThreadPoolExecutor(1), deque[Future[None]]()
        self._held, self._end = bytearray(), 0

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._stream.close()

    def keep(self, leaf: Leaf, content: Iterable[Chunk]) -> Leaf:
        start = self._end
        for chunk in content:
            self._held += chunk
            self._end += len(chunk)
            if len(self._held) >= CHUNK:
                self._hand_over(_WRITES_BEHIND)
        return replace(leaf, offset=start, size=self._end - start)

    def chunks(self, leaf: Leaf) -> Iterator[bytes]:
        if self._held or self._writes:
            self._hand_over(0)
        self._stream.seek(leaf.offset)
        return read_chunks(self._stream, leaf.size)

    def _hand_over(self, may_wait: int) -> None:
        self._writes.append(self._pool.submit(self._append, self._held))
        self._held = bytearray()
        while len(self._writes) > may_wait:
            self._writes.popleft().result()

    def _append(self, block: bytearray) -> None:
        self._stream.seek(0, os.SEEK_END)
        self._stream.write(block)

    def same(self, one: Leaf, other: Leaf) -> bool:
        if (one.size, one.target) != (other.size, other.target):
            return False
        return hash_chunks(self.chunks(one)) == hash_chunks(self.chunks(other))


class Draft:
    def __init__(self, store: Store) -> None:
        self.root, self.store = Folder(), store

    def put(self, path: str, leaf: Leaf) -> None:
        """The later file wins. One that changes nothing leaves the path to its first owner."""
        above, _, name = path.rpartition("/")
        folder = self.root.make(above, leaf.component)[0]
        old = folder.get(name)
        if isinstance(old, Leaf) and old.component != leaf.component and self.store.same(old, leaf):
            return
        folder[name] = leaf
