"""Reading ahead on a thread."""

import queue
import threading
from collections.abc import Generator, Iterable
from itertools import count
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T], depth: int) -> Generator[T, None, None]:
    """`items`, produced on a thread up to `depth` ahead. Closing this stops the thread.

    The lead grows by one with each item taken, so a look at the first few costs little.
    """
    ready = queue.SimpleQueue[tuple[T] | BaseException | None]()
    room, abandoned = threading.Semaphore(0), threading.Event()

    def produce() -> None:
        source = iter(items)
        try:
            for item in source:
                ready.put((item,))
                room.acquire()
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
        for lead in count(1):
            if (item := ready.get()) is None:
                return
            if isinstance(item, BaseException):
                raise item
            room.release(2 if lead < depth else 1)
            yield item[0]
    finally:
        abandoned.set()
        room.release()
        thread.join()
