"""Bytes in chunks: reading, tapping and hashing them."""

import hashlib
import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

CHUNK = 1 << 20
Chunk = bytes | memoryview


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_chunks(stream: Readable, limit: int | None = None) -> Iterator[bytes]:
    """The rest of `stream`, or its next `limit` bytes."""
    while limit != 0 and (chunk := stream.read(CHUNK if limit is None else min(CHUNK, limit))):
        if limit is not None:
            limit -= len(chunk)
        yield chunk


def read_span(path: Path, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
    with path.open("rb") as stream:
        stream.seek(offset)
        yield from read_chunks(stream, size)


def read_head(path: Path, size: int) -> bytes:
    """The file's first bytes; none if it is not a file."""
    return b"".join(read_span(path, 0, size)) if path.is_file() else b""


def joined(chunks: Iterable[Chunk]) -> bytes:
    """`bytes.join` would hold them twice."""
    whole = io.BytesIO()
    whole.writelines(chunks)
    return whole.getvalue()


def hash_chunks(chunks: Iterable[Chunk], algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=algorithm != "md5")
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def tapped(chunks: Iterable[Chunk], *taps: Callable[[Chunk], object]) -> Iterator[Chunk]:
    """`chunks`, each shown to every tap on its way."""
    for chunk in chunks:
        for tap in taps:
            tap(chunk)
        yield chunk


def sha256_and_md5(chunks: Iterable[Chunk]) -> tuple[str, str]:
    md5 = hashlib.md5(usedforsecurity=False)
    return hash_chunks(tapped(chunks, md5.update)), md5.hexdigest()


class ChunkReader:
    """A forward-only file over chunks. `take` hands out views, so bulk data is not copied."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = iter(chunks)
        self._current = memoryview(b"")
        self._position = 0

    def take(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes, or fewer at the end of the stream."""
        while size > 0:
            while not self._current:
                chunk = next(self._chunks, None)
                if chunk is None:
                    return
                self._current = memoryview(chunk)
            piece = self._current[:size]
            self._current = self._current[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def rest(self) -> Iterator[memoryview]:
        return self.take(1 << 63)

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def peek(self, size: int) -> bytes:
        pieces: list[Chunk] = [self.ahead()]
        missing = size - len(self._current)
        while missing > 0 and (chunk := next(self._chunks, None)) is not None:
            pieces.append(chunk)
            missing -= len(chunk)
        if len(pieces) > 1:
            self._current = memoryview(b"".join(pieces))
        return bytes(self._current[:size])

    def ahead(self) -> memoryview:
        """Some of the next bytes, without taking them; none only at the end."""
        while not self._current and (chunk := next(self._chunks, None)) is not None:
            self._current = memoryview(chunk)
        return self._current

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
        if position < self._position:
            raise ValueError("a size in the archive points backwards")
        if (gap := position - self._position) <= len(self._current):
            self._current = self._current[gap:]
            self._position = position
        else:
            deque(self.take(gap), maxlen=0)
        return self._position
