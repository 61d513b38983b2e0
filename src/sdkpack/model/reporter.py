"""How the library tells a front end what it is doing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Advance = Callable[[int], object]


class Reporter:
    """Ignores everything. Subclass it to show progress; any thread may call it."""

    def note(self, text: str) -> None:
        """A step begins or ends."""

    def warn(self, text: str) -> None:
        """The job goes on, but not quite as asked."""

    @contextmanager
    def progress(self, label: str, total: int | None) -> Iterator[Advance]:
        """Yields a function to call with each number of bytes done."""
        yield lambda _: None
