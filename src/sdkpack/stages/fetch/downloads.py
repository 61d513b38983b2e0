"""Files on their way into the cache, which a build may start to read."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from typing import TypeVar

from sdkpack.base.threads import in_background
from sdkpack.model import CHUNK, Blob, SdkpackError
from sdkpack.stages.fetch.transfer import CancelledError
from sdkpack.store.cache import Cache, Cached

_POLL_S = 0.02

T = TypeVar("T")


class Downloads:
    def __init__(
        self, jobs: Mapping[str, Future[Cached]], cache: Cache, stop: threading.Event
    ) -> None:
        self._jobs = jobs
        self._cache = cache
        self._stop = stop
        self.followed = False  # some bytes were given out before their hash was known

    def all(self) -> dict[str, Cached]:
        for job in wait(self._jobs.values(), return_when=FIRST_EXCEPTION).done:
            if not isinstance(job.exception(), CancelledError):
                job.result()
        return {name: job.result() for name, job in self._jobs.items()}

    def alongside(self, work: Callable[[], T]) -> T:
        """The result of `work`, which reads these files, once each has its pinned hash."""
        job = in_background(work)
        try:
            self.all()
            return job.result()
        except BaseException:
            self._stop.set()
            wait([job])
            raise

    def go_on(self) -> None:
        if self._stop.is_set():
            raise CancelledError

    def has(self, blob: Blob) -> bool:
        return self._jobs[blob.input].done()

    def whole(self, blob: Blob) -> Cached:
        while not self.has(blob):
            self._pause(blob)
        return self._jobs[blob.input].result()

    def follow(self, blob: Blob) -> Iterator[bytes]:
        """The file's bytes as they arrive. Ends in an error if they were not the pinned ones."""
        path = self._cache.unfinished(blob)
        while not self.has(blob) and not path.exists():
            self._pause(blob)
        self.followed = True
        with (self.whole(blob).path if self.has(blob) else path).open("rb") as stream:
            while True:
                # A download that starts over gets a new file, and is only ever appended to.
                over = self.has(blob) or not os.fstat(stream.fileno()).st_nlink
                if chunk := stream.read(CHUNK):
                    yield chunk
                elif over:
                    break
                else:
                    self._pause(blob)
            if not os.path.samestat(os.fstat(stream.fileno()), self.whole(blob).path.stat()):
                raise SdkpackError(f"the download of {blob.filename} started over")

    def _pause(self, blob: Blob) -> None:
        self.go_on()
        wait([self._jobs[blob.input]], _POLL_S)
