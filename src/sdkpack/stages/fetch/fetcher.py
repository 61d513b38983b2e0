"""One blob into the cache: from there, or from the first of its places that has it."""

import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sdkpack.base.files import hash_file, require_space
from sdkpack.base.streams import read_span
from sdkpack.model import Advance, Blob, IntegrityError, Reporter, SdkpackError
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings
from sdkpack.stages.fetch.locations import locations, source_of
from sdkpack.stages.fetch.transfer import CancelledError, NotHereError, Transfer
from sdkpack.store.cache import Cache, Cached


def usable_places(blob: Blob, settings: Settings) -> list[Remote | Path]:
    places = locations(blob, settings)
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


def refuse_offline(absent: Sequence[Blob], cache: Cache) -> None:
    if absent:
        raise SdkpackError(
            f"sdkpack is offline, and the cache {cache.root} lacks:"
            + "".join(f"\n  {by_hand(blob)}" for blob in absent),
            "Run `sdkpack fetch` where there is a network, or carry the files in and run "
            "`sdkpack import` on them.",
        )


class Fetcher:
    def __init__(
        self,
        blob: Blob,
        cache: Cache,
        settings: Settings,
        reporter: Reporter,
        advance: Advance,
        stop: threading.Event,
    ) -> None:
        self.blob = blob
        self.cache = cache
        self.settings = settings
        self.reporter = reporter
        self.advance = advance
        self.stop = stop
        self._told_of_waiting = False

    def obtain(self) -> Cached:
        if cached := self._sound_copy():
            return cached
        if self.settings.offline and not usable_places(self.blob, self.settings):
            refuse_offline([self.blob], self.cache)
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
        if self.settings.offline and not usable_places(self.blob, self.settings):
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
        places: Sequence[Remote | Path | None] = usable_places(self.blob, self.settings)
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

    def _fill_from(self, place: Remote | Path | None, transfer: Transfer) -> None:
        if place is None:
            _through_source(transfer)
        elif isinstance(place, Path):
            transfer.restart()
            size = place.stat().st_size if os.path.isfile(place) else None
            transfer.append(_file_chunks(place), str(place), size)
            transfer.confirm(str(place))
        else:
            from sdkpack.stages.fetch.http import download

            download(place, transfer, self.settings, self.reporter)


def _through_source(transfer: Transfer) -> None:
    blob = transfer.blob
    folder = transfer.path.with_name(transfer.path.name + ".d").absolute()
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
        yield from read_span(path)
    except OSError as error:
        raise NotHereError(f"{path}: {error.strerror}") from error
