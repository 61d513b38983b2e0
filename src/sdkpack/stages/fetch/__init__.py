"""Fetch: every blob becomes a verified file in the cache."""

import shutil
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from sdkpack.installer.files import (
    explain_full_disk,
    hash_file,
    human_size,
    read_chunks,
    require_space,
)
from sdkpack.model import Advance, Blob, IntegrityError, Reporter, SdkpackError
from sdkpack.settings import Settings
from sdkpack.stages.fetch.background import in_background
from sdkpack.stages.fetch.downloads import Downloads
from sdkpack.stages.fetch.locations import locations, source_of
from sdkpack.stages.fetch.transfer import CancelledError, NotHereError, Transfer
from sdkpack.store.cache import Cache, Cached

PARALLEL_DOWNLOADS = 4
_STOP_GRACE_S = 2


def fetch(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> dict[str, Cached]:
    """The file for each blob, by input."""
    # The largest first, so that it does not run alone at the end.
    ordered = sorted(blobs, key=lambda blob: -(blob.size or 0))
    with fetching(ordered, cache, settings, reporter) as downloads:
        return downloads.all()


@contextmanager
def fetching(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> Iterator[Downloads]:
    """Fetches in this order, in the background. Cached files are hashed again: disks rot."""
    missing = [blob for blob in blobs if not cache.find(blob)]
    if settings.offline:
        _refuse_offline([blob for blob in missing if not _places(blob, settings)], cache)
    walled = [b for b in missing if b.login and locations(b, settings.mirrors) == [b.url]]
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
    stop, turns = threading.Event(), threading.Semaphore(PARALLEL_DOWNLOADS)
    with explain_full_disk(cache.root, sum(sizes)), reporter.progress("fetch", total) as advance:

        def obtain(blob: Blob) -> Cached:
            with turns:
                return _Fetcher(blob, cache, settings, reporter, advance, stop).obtain()

        jobs: dict[str, Future[Cached]] = {}
        try:
            jobs.update((blob.input, in_background(obtain, blob)) for blob in blobs)
            yield Downloads(jobs, cache, stop)
        finally:
            stop.set()
            wait(jobs.values(), _STOP_GRACE_S)


def _places(blob: Blob, settings: Settings) -> list[str | Path]:
    places = locations(blob, settings.mirrors)
    return (
        [p for p in places if isinstance(p, Path) and p.is_file()] if settings.offline else places
    )


def by_hand(blob: Blob) -> str:
    facts = [
        f"{blob.size} bytes" if blob.size else "",
        f"sha256 {blob.sha256}" if blob.sha256 else f"MD5 {blob.md5}" if blob.md5 else "",
    ]
    origin = blob.origin or "the vendor"
    return f"{blob.filename} ({', '.join(filter(None, facts)) or 'no pin'}) from {origin}"


def _refuse_offline(absent: Sequence[Blob], cache: Cache) -> None:
    if absent:
        raise SdkpackError(
            f"sdkpack is offline, and the cache {cache.root} lacks:"
            + "".join(f"\n  {by_hand(blob)}" for blob in absent),
            "Run `sdkpack fetch` where there is a network, or carry the files in and run "
            "`sdkpack import` on them.",
        )


class _Fetcher:
    def __init__(
        self,
        blob: Blob,
        cache: Cache,
        settings: Settings,
        reporter: Reporter,
        advance: Advance,
        stop: threading.Event,
    ) -> None:
        self.blob, self.cache, self.settings = blob, cache, settings
        self.reporter, self.advance, self.stop = reporter, advance, stop
        self._told_of_waiting = False

    def obtain(self) -> Cached:
        if cached := self._sound_copy():
            return cached
        if self.settings.offline and not _places(self.blob, self.settings):
            _refuse_offline([self.blob], self.cache)
        with self.cache.claim(self.blob, self._waiting) as partial:
            if cached := self._sound_copy():
                self.advance(cached.size)
                return cached
            transfer = Transfer(self.blob, partial, self.advance, self.stop)
            require_space(self.cache.root, (self.blob.size or 0) - transfer.size)
            try:
                self._fill(transfer)
            finally:
                if not transfer.size:
                    partial.unlink(missing_ok=True)
            cached = self.cache.admit(partial, transfer.sha256)
            if not self.blob.sha256:
                self.cache.note(self.blob.key, cached.sha256)
            return cached

    def _sound_copy(self) -> Cached | None:
        if self.stop.is_set():
            raise CancelledError
        cached = self.cache.find(self.blob)
        if cached is None or hash_file(cached.path) == cached.sha256:
            return cached
        with suppress(OSError):
            cached.path.unlink()
        damage = f"the cached copy of {self.blob.filename} was damaged"
        if self.settings.offline and not _places(self.blob, self.settings):
            raise IntegrityError(damage, f"Import it again: {by_hand(self.blob)}")
        self.reporter.warn(f"{damage}; fetching it again")
        return None

    def _waiting(self) -> None:
        if self.stop.is_set():
            raise CancelledError
        if not self._told_of_waiting:
            self._told_of_waiting = True
            self.reporter.note(f"Waiting for another process to fetch {self.blob.filename}")

    def _fill(self, transfer: Transfer) -> None:
        failures: list[SdkpackError] = []
        places: Sequence[str | Path | None] = _places(self.blob, self.settings)
        for place in places or [None]:
            if failures:
                self.reporter.warn(f"{failures[-1].message}; trying the next mirror")
            try:
                self._fill_from(place, transfer)
                return
            except IntegrityError as error:
                transfer.restart()
                failures.append(error)
            except NotHereError as error:
                failures.append(error)
        bad_bytes = any(isinstance(failure, IntegrityError) for failure in failures)
        reasons = "; ".join(failure.message for failure in failures)
        raise (IntegrityError if bad_bytes else SdkpackError)(
            f"cannot fetch {self.blob.filename}: {reasons}",
            f"Try another mirror, or get {by_hand(self.blob)} by hand and pass it, under any "
            "name, to `sdkpack import`." + (f" {self.blob.advice}" if bad_bytes else "").rstrip(),
        )

    def _fill_from(self, place: str | Path | None, transfer: Transfer) -> None:
        if place is None:
            _through_source(transfer)
        elif isinstance(place, Path):
            transfer.restart()
            transfer.append(_file_chunks(place), str(place))
            transfer.confirm(str(place))
        else:
            from sdkpack.stages.fetch.http import download

            download(place, transfer, self.settings, self.reporter)


def _through_source(transfer: Transfer) -> None:
    blob, folder = transfer.blob, transfer.path.with_name(transfer.path.name + ".d").absolute()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        transfer.adopt(source_of(blob).download(blob, folder, transfer.pause))
        transfer.confirm(f"{blob.source}'s {blob.origin}")
    except IntegrityError:
        raise
    except SdkpackError as error:
        raise NotHereError(error.message) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _file_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as stream:
            yield from read_chunks(stream)
    except OSError as error:
        raise NotHereError(f"{path}: {error.strerror}") from error
