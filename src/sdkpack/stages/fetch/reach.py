"""Finding out within seconds whether files can be had from here."""

from collections.abc import Sequence
from concurrent.futures import wait
from pathlib import Path
from urllib.parse import urlsplit

from sdkpack.model import Blob
from sdkpack.network.redact import redact
from sdkpack.settings import Settings
from sdkpack.stages.fetch.background import in_background
from sdkpack.stages.fetch.locations import locations
from sdkpack.store.cache import Cache

# A resolver that gets no answer ignores socket time-outs.
_PROBE_DEADLINE_S = 8


class Reach:
    """Asks each host once."""

    def __init__(self, cache: Cache, settings: Settings) -> None:
        self._cache, self._settings = cache, settings
        self._answers: dict[tuple[str, ...], str | None] = {}

    def why_unavailable(self, blobs: Sequence[Blob]) -> str | None:
        """Why some of `blobs` cannot be had; None if all are cached or within reach."""
        offline = self._settings.offline
        for blob in blobs:
            if self._cache.find(blob):
                continue
            places = locations(blob, self._settings.mirrors)
            if any(isinstance(p, Path) and (p.is_file() or not offline) for p in places):
                continue
            if offline:
                return f"{blob.filename} is not in the cache, and sdkpack is offline"
            if places and (why := self._probe([str(place) for place in places])):
                return f"{redact(str(places[0]))} cannot be reached ({why})"
        return None

    def _probe(self, urls: Sequence[str]) -> str | None:
        hosts = tuple(urlsplit(url).netloc for url in urls)
        if hosts not in self._answers:
            from sdkpack.stages.fetch.http import why_unreachable  # requests is slow to import

            probes = [in_background(why_unreachable, url, self._settings) for url in urls]
            wait(probes, _PROBE_DEADLINE_S)
            reasons = [probe.result() if probe.done() else "no answer" for probe in probes]
            self._answers[hosts] = reasons[0] if all(reasons) else None
        return self._answers[hosts]
