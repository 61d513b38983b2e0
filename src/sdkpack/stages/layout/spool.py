"""Decodes slow inputs side by side, ahead of their turn. Only what is wanted lands."""

import dataclasses
import queue
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from sdkpack.model import Member, Members, read_span

MAX_THREADS = 8  # each holds a decoder's window

_Ready = queue.SimpleQueue[Member | BaseException | None]


class Spooler:
    def __init__(self, folder: Path, threads: int) -> None:
        self._folder = folder
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(min(threads, MAX_THREADS))

    def close(self) -> None:
        self._stop.set()
        self._pool.shutdown(cancel_futures=True)

    def start(self, name: str, members: Members, wanted: Callable[[Member], bool]) -> Members:
        """The same members in the same order, with no content where it is not `wanted`."""
        path = self._folder / f"{name}.spool"
        ready = _Ready()
        self._pool.submit(self._fill, path, members, wanted, ready)
        return _replay(path, ready)

    def _fill(
        self, path: Path, members: Members, wanted: Callable[[Member], bool], ready: _Ready
    ) -> None:
        try:
            with closing(members), path.open("xb") as stream:
                for member in members:
                    start = stream.tell()
                    if wanted(member):
                        for chunk in member.content:
                            if self._stop.is_set():
                                return
                            stream.write(chunk)
                    if self._stop.is_set():
                        return
                    stream.flush()
                    content = read_span(path, start, stream.tell() - start)
                    ready.put(dataclasses.replace(member, content=content))
            ready.put(None)
        except BaseException as error:
            ready.put(error)


def _replay(path: Path, ready: _Ready) -> Members:
    while (item := ready.get()) is not None:
        if isinstance(item, BaseException):
            raise item
        yield item
    path.unlink()
