"""A lock for keeping: every input has a hash, and no pinned file is downloaded to get there."""

from contextlib import suppress
from urllib.parse import urlsplit

import msgspec

from sdkpack.model import Blob, Lock, Plan, Request, SdkpackError, UsageError
from sdkpack.pipeline.fallback import choose_source
from sdkpack.pipeline.plan import Resolution, announce, resolve_request
from sdkpack.pipeline.site import Site
from sdkpack.stages.fetch import fetch
from sdkpack.stages.fetch.channel_index import pin_by_name


def pinned_lock(request: Request, previous: Lock | None, site: Site) -> Lock:
    """It stays with the `previous` lock's source and hashes, where those still serve."""
    resolution = resolve_request(request, site, site.cache)
    plan = (previous and _from_same_source(resolution, previous)) or _in_reach(resolution, site)
    blobs = (_as_pinned_in(previous, blob) if previous else blob for blob in plan.lock.blobs)
    lock = msgspec.structs.replace(plan.lock, blobs=tuple(blobs))
    if previous is None or lock.blobs != previous.blobs:
        announce(lock, request, site)
        _warn_of_other_hosts(lock, site)
    found = pin_by_name(lock.blobs, site.cache, site.settings, site.reporter)
    unpinned = [blob for blob in found if not blob.sha256]
    files = fetch(unpinned, site.cache, site.settings, site.reporter) if unpinned else {}
    settled = (
        blob.settled(file.sha256, file.size) if (file := files.get(blob.input)) else blob
        for blob in found
    )
    return msgspec.structs.replace(lock, blobs=tuple(settled))


def _warn_of_other_hosts(lock: Lock, site: Site) -> None:
    """A registry is often chosen because the vendor is out of reach."""
    own = site.catalog.table(lock.sdk, lock.version).find(lock.source, lock.platform)
    if not any(file.url for file in own):
        for blob in lock.sdk_blobs:
            if blob.url:
                host = urlsplit(blob.url).hostname
                site.reporter.warn(f"{blob.filename} comes from {host}, not from {lock.source}")


def _from_same_source(resolution: Resolution, previous: Lock) -> Plan | None:
    if resolution.plan.lock.source == previous.source:
        return resolution.plan
    if make_plan := resolution.fallbacks.get(previous.source):
        with suppress(UsageError):
            plan = make_plan()
            if plan.lock.is_fallback == previous.is_fallback:
                return plan
    return None


def _in_reach(resolution: Resolution, site: Site) -> Plan:
    """The source that a build here would take. With none in reach, the build may be elsewhere."""
    first = resolution.plan
    try:
        plan = choose_source(first, resolution.fallbacks, site, is_built=lambda _: False)
    except SdkpackError:
        site.reporter.warn(f"no source is within reach of this host, so locking {first.lock.title}")
        return first
    if plan.lock.is_fallback:
        site.reporter.warn(
            "`publish` refuses a fallback. To choose this source for good, write "
            f'source = "{plan.lock.source}" in the entry'
        )
    return plan


def _as_pinned_in(previous: Lock, blob: Blob) -> Blob:
    """For a file that the tables give no hash."""
    for old in previous.blobs:
        if blob.sha256 or old.input != blob.input or old.channel != blob.channel:
            continue
        is_that_package = blob.package and old.filename.startswith(f"{blob.filename}-")
        if is_that_package or (old.filename, old.origin) == (blob.filename, blob.origin):
            return old
    return blob
