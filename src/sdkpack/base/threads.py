"""Work on other threads: ahead of a reader, side by side, or in the background."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from itertools import count
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def read_ahead(items: Iterable[T], depth: int) -> Generator[T, None, None]:
    """`items`, produced on a thread up to `depth` ahead. Closing this stops the thread.

    The lead grows by one with each item taken, so a look at the first few costs little.
    """
    ready = queue.SimpleQueue[tuple[T] | BaseException | None]()
    room = threading.Semaphore(0)
    abandoned = threading.Event()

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


def in_parallel(
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int = 0,
    stop: threading.Event | None = None,
) -> list[R]:
    """`function` of each item, in order. On any failure `stop` is set and the rest is dropped."""
    pool = ThreadPoolExecutor(threads or min(8, os.cpu_count() or 1))
    try:
        futures = [pool.submit(function, item) for item in items]
        for future in as_completed(futures):
            future.result()
        return [future.result() for future in futures]
    except BaseException:
        if stop:
            stop.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def in_background(function: Callable[..., T], *arguments: object) -> Future[T]:
    """An executor joins its threads at exit, so Ctrl-C would wait for a stalled socket."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
