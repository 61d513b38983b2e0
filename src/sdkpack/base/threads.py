"""Work on other threads: ahead of a reader, side by side, or in the background."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Sized
from concurrent.futures import Future
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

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
    try:
        thread.start()
    except RuntimeError:  # a login node's limits may allow no more threads
        yield from items
        return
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
    waiting = enumerate(items)
    turn = threading.Lock()
    results: list[Any] = []
    failures: list[BaseException] = []

    def fail(error: BaseException) -> None:
        failures.append(error)
        if stop:
            stop.set()

    def work(done: threading.Event) -> None:
        try:
            while not failures:
                with turn:
                    if (task := next(waiting, None)) is None:
                        return
                    results.append(None)
                results[task[0]] = function(task[1])
        except BaseException as error:
            fail(error)
        finally:
            done.set()

    wanted = threads or min(8, os.cpu_count() or 1)
    workers: list[threading.Event] = []  # Thread.join cannot be called again after Ctrl-C
    try:
        with suppress(RuntimeError):  # a login node's limits may allow fewer threads
            for _ in range(min(wanted, len(items)) if isinstance(items, Sized) else wanted):
                threading.Thread(target=work, args=[done := threading.Event()]).start()
                workers.append(done)
        if not workers:
            work(threading.Event())
        for done in workers:
            done.wait()
    except BaseException as error:
        fail(error)
        for done in workers:
            done.wait()
        raise
    if failures:
        raise failures[0]
    return results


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
