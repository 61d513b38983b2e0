"""Fetch: every blob becomes a verified file in the cache."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager

from sdkpack.base.files import (
    explain_full_disk,
    human_size,
)
from sdkpack.base.threads import in_background
from sdkpack.model import Blob, Reporter, SdkpackError
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings
from sdkpack.stages.fetch.downloads import Downloads
from sdkpack.stages.fetch.fetcher import Fetcher, by_hand, refuse_offline, usable_places
from sdkpack.stages.fetch.locations import locations
from sdkpack.store.cache import Cache, Cached

PARALLEL_DOWNLOADS = 4
_STOP_GRACE_S = 2


def fetch(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> dict[str, Cached]:
    """The file for each blob, by input."""
    # The largest first, so that it does not run alone at the end.
    ordered = sorted(blobs, key=lambda blob: -(blob.size or 0))
    with downloading(ordered, cache, settings, reporter) as downloads:
        return downloads.all()


@contextmanager
def downloading(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> Iterator[Downloads]:
    """Fetches in this order, in the background. Cached files are hashed again: disks rot."""
    missing = [blob for blob in blobs if not cache.find(blob)]
    if settings.offline:
        refuse_offline([blob for blob in missing if not usable_places(blob, settings)], cache)
    walled = [b for b in missing if b.login and locations(b, settings) == [Remote(b.url or "")]]
    if walled:
        raise SdkpackError(
            "the vendor gives this only after a login:"
            + "".join(f"\n  {by_hand(blob)}" for blob in walled),
            "Fetch it with a browser and pass it to `sdkpack import` or --installer, or choose "
            "another version with --with, or none with --without.",
        )
    sizes = [blob.size for blob in missing if blob.size is not None]
    if missing:
        about = f", {human_size(sum(sizes))}" if len(sizes) == len(missing) else ""
        reporter.note(f"Fetching {len(missing)} of {len(blobs)} files{about}")
    total = sum(sizes) if len(sizes) == len(missing) else None
    stop = threading.Event()
    turns = threading.Semaphore(PARALLEL_DOWNLOADS)
    with reporter.progress("fetch", total) as advance:

        def obtain(blob: Blob) -> Cached:
            with turns, explain_full_disk(cache.root, sum(sizes)):
                return Fetcher(blob, cache, settings, reporter, advance, stop).obtain()

        jobs: dict[str, Future[Cached]] = {}
        try:
            jobs.update((blob.input, in_background(obtain, blob)) for blob in blobs)
            yield Downloads(jobs, cache, stop)
        finally:
            stop.set()
            wait(jobs.values(), _STOP_GRACE_S)
