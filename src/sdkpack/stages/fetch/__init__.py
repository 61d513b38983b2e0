"""Fetch: every blob becomes a verified file in the cache."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import suppress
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
from sdkpack.stages.fetch.locations import locations
from sdkpack.stages.fetch.pip import download_wheel
from sdkpack.stages.fetch.redact import redact
from sdkpack.stages.fetch.transfer import CancelledError, NotHereError, Transfer
from sdkpack.store.cache import Cache, Cached

PARALLEL_DOWNLOADS = 4
# A resolver that gets no answer ignores socket time-outs.
_PROBE_DEADLINE_S = 8
_STOP_GRACE_S = 2


def why_unavailable(blobs: Sequence[Blob], cache: Cache, settings: Settings) -> str | None:
    """Why some of `blobs` cannot be had from here; None if all are cached or within reach."""
    for blob in blobs:
        if cache.find(blob):
            continue
        places = locations(blob, settings.mirrors)
        if any(isinstance(p, Path) and (p.is_file() or not settings.offline) for p in places):
            continue
        if settings.offline:
            return f"{blob.filename} is not in the cache, and sdkpack is offline"
        if not places:
            continue
        from sdkpack.stages.fetch.http import why_unreachable  # requests is slow to import

        probes = [in_background(why_unreachable, str(url), settings) for url in places]
        wait(probes, _PROBE_DEADLINE_S)
        reasons = [probe.result() if probe.done() else "no answer" for probe in probes]
        if all(reasons):
            return f"{redact(str(places[0]))} cannot be reached ({reasons[0]})"
    return None


def fetch(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> dict[str, Cached]:
    """The file for each blob, by input. Cached files are hashed again: disks rot."""
    missing = [blob for blob in blobs if not cache.find(blob)]
    if settings.offline:
        _refuse_offline([blob for blob in missing if not _places(blob, settings)], cache)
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

        # The largest first, so that it does not run alone at the end.
        ordered = sorted(blobs, key=lambda blob: -(blob.size or 0))
        jobs: dict[str, Future[Cached]] = {}
        try:
            jobs.update((blob.input, in_background(obtain, blob)) for blob in ordered)
            done, _ = wait(jobs.values(), return_when=FIRST_EXCEPTION)
            for job in done:
                job.result()
        finally:
            stop.set()
            wait(jobs.values(), _STOP_GRACE_S)
    return {name: job.result() for name, job in jobs.items()}


def _places(blob: Blob, settings: Settings) -> list[str | Path]:
    places = locations(blob, settings.mirrors)
    return (
        [p for p in places if isinstance(p, Path) and p.is_file()] if settings.offline else places
    )


def _by_hand(blob: Blob) -> str:
    facts = [
        f"{blob.size} bytes" if blob.size else "",
        f"sha256 {blob.sha256}" if blob.sha256 else "",
    ]
    origin = blob.url or blob.requirement or blob.channel or "no known place"
    return f"{blob.filename} ({', '.join(filter(None, facts)) or 'no pin'}) from {origin}"


def _refuse_offline(absent: Sequence[Blob], cache: Cache) -> None:
    if absent:
        raise SdkpackError(
            f"sdkpack is offline, and the cache {cache.root} lacks:"
            + "".join(f"\n  {_by_hand(blob)}" for blob in absent),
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
            unpinned_url = None if self.blob.sha256 else self.blob.url
            return self.cache.admit(partial, transfer.sha256, unpinned_url)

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
            raise IntegrityError(damage, f"Import it again: {_by_hand(self.blob)}")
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
        for place in [None] if self.blob.requirement else _places(self.blob, self.settings):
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
        reasons = "; ".join(failure.message for failure in failures) or "it has no URL"
        raise (IntegrityError if bad_bytes else SdkpackError)(
            f"cannot fetch {self.blob.filename}: {reasons}",
            f"Try another mirror, or get {_by_hand(self.blob)} by hand and pass it, under any "
            "name, to `sdkpack import`.",
        )

    def _fill_from(self, place: str | Path | None, transfer: Transfer) -> None:
        if place is None:
            download_wheel(transfer)
        elif isinstance(place, Path):
            transfer.restart()
            transfer.append(_file_chunks(place), str(place))
            transfer.confirm(str(place))
        else:
            from sdkpack.stages.fetch.http import download

            download(place, transfer, self.settings, self.reporter)


def _file_chunks(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as stream:
            yield from read_chunks(stream)
    except OSError as error:
        raise NotHereError(f"{path}: {error.strerror}") from error
