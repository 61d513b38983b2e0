"""Reading across the borders of chunks."""

from collections.abc import Iterable, Iterator

from sdkpack.installer.files import Chunk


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
            piece, self._current = self._current[:size], self._current[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def rest(self) -> Iterator[memoryview]:
        return self.take(1 << 63)

    def read(self, size: int) -> bytes:
        return b"".join(self.take(size))

    def peek(self, size: int) -> bytes:
        while len(self._current) < size and (chunk := next(self._chunks, None)) is not None:
            self._current = memoryview(b"".join([self._current, chunk]))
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
        for _ in self.take(position - self._position):
            pass
        return self._position
