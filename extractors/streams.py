"""Reading ahead on a thread."""

import queue
import threading
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T], depth: int) -> Generator[T, None, None]:
    """`items`, produced on a thread up to `depth` ahead. Closing this stops the thread."""
    ready: queue.Queue[tuple[T] | BaseException | None] = queue.Queue(depth)
    abandoned = threading.Event()

    def produce() -> None:
        source = iter(items)
        try:
            for item in source:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)
        finally:
            if isinstance(source, Generator):
                source.close()

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item[0]
    finally:
        abandoned.set()
        while thread.is_alive():
            with suppress(queue.Empty):
                ready.get_nowait()
            thread.join(0.001)
