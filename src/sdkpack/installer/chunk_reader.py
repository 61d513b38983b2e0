"""Reading across the borders of chunks."""

from collections import deque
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
            self._current, self._position = self._current[gap:], position
        else:
            deque(self.take(gap), maxlen=0)
        return self._position
