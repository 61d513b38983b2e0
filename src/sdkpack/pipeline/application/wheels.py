"""An application's wheels as blobs: where they are, their hashes, and what they link to."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import msgspec

from sdkpack import plugins
from sdkpack.base.errors import errors_about, some
from sdkpack.base.text import redact
from sdkpack.base.threads import in_parallel
from sdkpack.model import Blob, IntegrityError, Lock, SdkpackError
from sdkpack.model.application import INDEX_SOURCE
from sdkpack.model.distributions import Distribution, Linkage
from sdkpack.model.documents import convert
from sdkpack.model.sources import Remote
from sdkpack.pipeline.application import linkage
from sdkpack.pipeline.site import Site
from sdkpack.stages.fetch import PARALLEL_DOWNLOADS, fetch
from sdkpack.stages.fetch.index import IndexSource
from sdkpack.stages.wheels import ApplicationFile, Locator
from sdkpack.stages.wheels.target import WheelTarget

_MAX_NAME = 30  # of an input's 48 characters


def _source() -> IndexSource:
    source: IndexSource = plugins.one("sources", INDEX_SOURCE)
    return source


def _local_path(wheel: Distribution) -> Path | None:
    url = wheel.remote.url if wheel.remote else ""
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


def _public_url(wheel: Distribution) -> str | None:
    """A wheel that the application names by its URL has no other name."""
    if not (wheel.is_direct and wheel.remote and wheel.remote.url.startswith("http")):
        return None
    parts = urlsplit(wheel.remote.url)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    return url if redact(url) == url else None


def _blob_of(wheel: Distribution, secrets: Collection[str]) -> Blob:
    name = wheel.name
    if len(name) > _MAX_NAME:
        name = f"{name[:_MAX_NAME].rstrip('-')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    url = _public_url(wheel)
    path = _local_path(wheel)
    fields = {
        "input": f"wheel-{name}",
        "filename": wheel.filename,
        "container": "wheel",
        "sha256": wheel.sha256 or None,
        "size": path.stat().st_size if path and path.is_file() else wheel.size,
        "url": None if url and any(secret in url for secret in secrets if secret) else url,
        "via": INDEX_SOURCE,
        "address": f"{wheel.name}=={wheel.version}",
    }
    return convert(fields, Blob, wheel.filename)


class WheelSet:
    """The packages of one application. An installed one's have no blobs."""

    def __init__(
        self,
        file: ApplicationFile,
        packages: Sequence[Distribution],
        target: WheelTarget,
        site: Site,
    ) -> None:
        self._file = file
        self._target = target
        self._site = site
        self._packages = packages
        self.linkages: dict[str, Linkage] = {}
        self._blobs = {p.name: _blob_of(p, file.secrets) for p in packages if p.remote}
        for package in packages:
            if package.remote:
                _source().found[package.filename] = [package.remote]

    @property
    def blobs(self) -> list[Blob]:
        return list(self._blobs.values())

    def read_at_hand(self, packages: Sequence[Distribution]) -> list[Distribution]:
        """Returns those that would have to be downloaded."""
        cache = self._site.cache
        absent = []
        for package in packages:
            if package.metadata_folder:
                self.linkages[package.name] = linkage.linkage_of_installed(package.metadata_folder)
                continue
            cached = cache.find(self._blobs[package.name])
            sha256 = cached.sha256 if cached else package.sha256
            path = cached.path if cached else _local_path(package)
            if known := sha256 and linkage.remembered_linkage(cache, sha256):
                self.linkages[package.name] = known
            elif path and path.is_file():
                with errors_about(package.filename):
                    self.linkages[package.name] = linkage.linkage_of_wheel(path, cache, sha256)
            else:
                absent.append(package)
        return absent

    def read(self, packages: Sequence[Distribution]) -> None:
        if absent := self.read_at_hand(packages):
            self._site.reporter.note(f"Reading the libraries of {some(p.name for p in absent)}")
            self._fetch(absent)
            self.read_at_hand(absent)

    def pin(self) -> bool:
        """Downloads those for which the index gives no hash. True if there were any."""
        unpinned = [p for p in self._packages if p.remote and not self._blobs[p.name].sha256]
        self._fetch(unpinned)
        return bool(unpinned)

    def _fetch(self, packages: Sequence[Distribution]) -> None:
        site = self._site
        self.find_in_indexes(packages)
        # Without a hash, the cache knows a file by its address.
        wanted = [
            msgspec.structs.replace(self._blobs[p.name], address=p.filename) for p in packages
        ]
        files = fetch(wanted, site.cache, site.settings, site.reporter) if wanted else {}
        for package in packages:
            blob = self._blobs[package.name]
            sha256 = files[blob.input].sha256
            allowed = self._file.hashes.get(package.name)
            if allowed and sha256 not in allowed:
                raise IntegrityError(
                    f"{package.filename} has the sha256 {sha256}, which no --hash allows",
                    "If the hashes were made for another target, make them again.",
                )
            pinned = bool(package.sha256 or allowed)
            self._blobs[package.name] = msgspec.structs.replace(
                blob, sha256=sha256, size=files[blob.input].size, pinned=pinned
            )

    def find_in_indexes(self, packages: Sequence[Distribution]) -> None:
        """A lock's own URLs may be out of reach here, so the user's indexes come first."""
        if self._file.is_lock:
            blobs = [self._blobs[p.name] for p in packages if not p.is_direct]
            _locate(blobs, self._file.locator(), self._target, self._site)


def locate_wheels(lock: Lock, at_hand: Mapping[str, object], site: Site) -> None:
    """Asks the user's indexes for those of the lock's wheels that this run has not found yet."""
    if application := lock.application:
        blobs = [
            blob
            for blob in lock.blobs
            if blob.via == INDEX_SOURCE and blob.input not in at_hand and not blob.url
            if blob.filename not in _source().found
        ]
        target = WheelTarget(lock.platform, application.python, application.glibc)
        _locate(blobs, Locator.of_site(site.settings), target, site)


def _locate(blobs: Sequence[Blob], locator: Locator, target: WheelTarget, site: Site) -> None:
    source = _source()

    def ask(blob: Blob) -> None:
        known: list[Remote] = source.found.get(blob.filename, [])
        try:
            remote = locator.locate(blob.address, blob.hashes, target)
            source.found[blob.filename] = [remote, *(r for r in known if r.url != remote.url)]
        except SdkpackError as error:
            source.absences[blob.filename] = (
                f"no index in pip's or uv's settings gives it ({error.message}). If the "
                "requirements named an index or a folder, name it there too"
            )

    if not any(old == INDEX_SOURCE for old, _ in site.settings.mirrors):
        in_parallel(ask, [blob for blob in blobs if not site.cache.find(blob)], PARALLEL_DOWNLOADS)
