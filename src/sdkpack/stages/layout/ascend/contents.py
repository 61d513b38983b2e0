"""An overlay's contents, which wait in one scratch file, and the leaves that name them."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sdkpack.base.streams import hash_chunks, read_chunks
from sdkpack.model import CHUNK, Chunk, Entry
from sdkpack.tree.writer import normal_mode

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
                path,
                self.component,
                kind="link",
                mode=0o777,
                target=self.target,
                blob=self.blob,
                member=self.member,
            )
        return Entry(
            path,
            self.component,
            mode=normal_mode(self.mode),
            size=self.size,
            blob=self.blob,
            member=self.member,
            edit=self.edit,
        )


class ContentFile:
    """Takes contents, and gives them back in any order. Another thread does the writing."""

    def __init__(self, folder: Path) -> None:
        self._stream = tempfile.TemporaryFile(dir=folder, buffering=1 << 16)  # noqa: SIM115
        self._pool = ThreadPoolExecutor(1)
        self._writes = deque[Future[None]]()
        self._held = bytearray()
        self._end = 0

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
