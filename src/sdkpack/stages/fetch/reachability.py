"""Finding out within seconds whether files can be had from here."""

from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path
from urllib.parse import urlsplit

from sdkpack.base.text import redact
from sdkpack.base.threads import in_background, in_parallel
from sdkpack.model import Blob
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings
from sdkpack.stages.fetch.locations import locations, source_of
from sdkpack.store.cache import Cache

# A resolver that gets no answer ignores socket time-outs.
_PROBE_DEADLINE_S = 8
_QUESTIONS_AT_ONCE = 4


class Reachability:
    """Asks each question once."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache = cache
        self._settings = settings
        self._answers: dict[tuple[str, ...], str | None] = {}
        self._absences: dict[str, str | None] = {}

    def why_unavailable(self, blobs: Sequence[Blob]) -> str | None:
        """Why some of `blobs` cannot be had; None if all are cached or their hosts answer."""
        offline = self._settings.offline
        for blob in blobs:
            if self._cache.find(blob):
                continue
            places = locations(blob, self._settings)
            if any(isinstance(p, Path) and (p.is_file() or not offline) for p in places):
                continue
            if offline:
                return f"{blob.filename} is not in the cache, and sdkpack is offline"
            remotes = [place for place in places if isinstance(place, Remote)]
            if remotes and (why := self._probe(remotes)):
                return f"{redact(remotes[0].url)} cannot be reached ({why})"
        return None

    def first_absent(self, blobs: Sequence[Blob]) -> tuple[Blob, str] | None:
        """A pinned package that its registry does not have, and how that showed."""
        if self._settings.offline:
            return None
        wanted = [b for b in blobs if b.sha256 and not b.url and not self._cache.find(b)]
        for start in range(0, len(wanted), _QUESTIONS_AT_ONCE):
            batch = wanted[start : start + _QUESTIONS_AT_ONCE]
            reasons = in_parallel(self._why_absent, batch, _QUESTIONS_AT_ONCE)
            for blob, why in zip(batch, reasons, strict=True):
                if why:
                    return blob, why
        return None

    def _why_absent(self, blob: Blob) -> str | None:
        if blob.key not in self._absences:
            self._absences[blob.key] = self._ask_for(blob)
        return self._absences[blob.key]

    def _ask_for(self, blob: Blob) -> str | None:
        from sdkpack.stages.fetch.http import probe  # requests is slow to import

        if not (places := locations(blob, self._settings)):
            return source_of(blob).why_absent(blob)
        for place in places:
            if isinstance(place, Path):
                if place.is_file():
                    return None
            elif self._probe([place]):
                return None  # the download, with its retries, may still get through
            # Some caching proxies answer HEAD only for what they hold already.
            elif not all(probe(place, self._settings, verb).absent for verb in ("HEAD", "GET")):
                return None
        named = (new for old, new in self._settings.mirrors if old == blob.via and "://" not in new)
        if lost := next((folder for folder in named if not Path(folder).is_dir()), None):
            return f"there is no folder {lost}"
        shown = places[0] if isinstance(places[0], Path) else redact(places[0].url)
        return f"the mirror does not have {shown}"

    def _probe(self, remotes: Sequence[Remote]) -> str | None:
        hosts = tuple(urlsplit(remote.url).netloc for remote in remotes)
        if hosts not in self._answers:
            from sdkpack.stages.fetch.http import probe

            probes = [in_background(probe, remote, self._settings) for remote in remotes]
            wait(probes, _PROBE_DEADLINE_S)
            reasons = [p.result().unreachable if p.done() else "no answer" for p in probes]
            self._answers[hosts] = reasons[0] if all(reasons) else None
        return self._answers[hosts]
