"""From a request to a plan: which release, which source, which files."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.api.given_files import assign, hash_given
from sdkpack.api.site import Site
from sdkpack.catalog import Release
from sdkpack.installer.errors import some, suggest
from sdkpack.model import IntegrityError, Lock, Plan, Request, SdkpackError, UsageError, zstd
from sdkpack.model.lock import read_lock
from sdkpack.model.plan import BUNDLE
from sdkpack.model.platforms import platform_named
from sdkpack.stages.emit import EMITTERS
from sdkpack.stages.emit.volume_writer import volume_size
from sdkpack.stages.resolve import resolve, with_options
from sdkpack.stages.resolve.offer import sources_of
from sdkpack.stages.resolve.selection import read_wishes, words
from sdkpack.store.cache import Cached

INSTALLER_SOURCE = "installer"


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    given: dict[str, Cached] = field(default_factory=dict)  # the user's own files, by input
    # For `--source auto`: makes the plan of each source that may stand in.
    fallbacks: Sequence[Callable[[], Plan]] = ()


def prepare(request: Request, site: Site, sha256_of: Callable[[Path], str]) -> Prepared:
    plan_of = _planner(request)
    if request.chip:
        raise UsageError("no SDK in the tables depends on a chip", "Leave out --chip.")
    if request.lock:
        lock = _from_lock(request, Path(request.lock), site)
        lock, files = assign(lock, hash_given(request.installers, sha256_of), False, site)
        return Prepared(plan_of(lock), files)
    source = request.source.strip().lower()
    if request.installers and source not in ("auto", INSTALLER_SOURCE):
        raise UsageError(
            f"--installer cannot be used with --source {source}", "Leave out --source."
        )
    named = site.catalog.release(request.sdk) if request.sdk else None
    platform = platform_named(request.platform)
    given = hash_given(request.installers, sha256_of)
    release = named or _release_of(given, site)
    request = _with_given_companions(request, release, given, site)
    if given or source != "auto":
        sources = [INSTALLER_SOURCE if given else source]
    else:
        present = sources_of(release, platform)
        sources = [name for name in release.recipe.auto if name in present] or present[:1]

    def planner(name: str) -> Callable[[], Plan]:
        return lambda: plan_of(resolve(site.catalog, release, platform, name, request))

    lock, files = assign(planner(sources[0])().lock, given, request.allow_unpinned, site)
    return Prepared(plan_of(lock), files, [planner(name) for name in sources[1:]])


def choose(prepared: Prepared, obstacle: Callable[[Plan], str | None], site: Site) -> Plan:
    """The plan to carry out: the first, or an announced fallback if that has an obstacle."""
    first = prepared.plan
    if not prepared.fallbacks or not (why := obstacle(first)):
        return first
    for fallback in prepared.fallbacks:
        try:
            plan = fallback()
        except UsageError as lost:
            raise SdkpackError(
                f"{why}, and there is no fallback: {lost.message}",
                "Name a mirror with --mirror, or give the vendor's file with --installer.",
            ) from lost
        plan = dataclasses.replace(plan, lock=msgspec.structs.replace(plan.lock, degraded=True))
        if not obstacle(plan):
            summary = site.catalog.recipes[plan.lock.sdk].sources[plan.lock.source].summary
            site.reporter.warn(f"{why}; falling back to {summary}. The result is degraded.")
            return plan
    return first


def announce(lock: Lock, request: Request, site: Site) -> None:
    """Say what the user should know before anything is fetched; refuse unpinned downloads."""
    if lock.lacks:
        recipe = None if request.lock else site.catalog.recipes[lock.sdk]
        caveat = recipe.sources[lock.source].caveat if recipe else ""
        site.reporter.warn(
            f"this build, from {lock.source}, lacks {some(lock.lacks, 40)}. {caveat}".strip()
        )
    for blob in lock.blobs:
        if blob.sha256 is None and not request.allow_unpinned:
            raise IntegrityError(
                f"{blob.filename} has no pinned hash",
                "Pass --allow-unpinned to accept whatever arrives, or pin it in a site table.",
            )
        if blob.sha256 is None:
            site.reporter.warn(f"{blob.filename} is unpinned; the lock will record its hash")


def _planner(request: Request) -> Callable[[Lock], Plan]:
    formats = ["tar" if name == "tar.zst" else name for name in words(request.formats)]
    for name in formats or [""]:
        if name not in EMITTERS:
            raise UsageError(f"unknown format {name!r}", suggest(name, EMITTERS))
    if BUNDLE not in formats and (request.split or request.sign):
        raise UsageError("--split and --sign apply to bundles", "Add bundle to --format.")
    key = Path(request.sign).absolute() if request.sign else None
    if key and not key.is_file():
        raise UsageError(f"the key {request.sign} is not a file", "Check the path.")
    return partial(
        Plan, formats=tuple(dict.fromkeys(formats)), split=volume_size(request.split), sign=key
    )


def _from_lock(request: Request, path: Path, site: Site) -> Lock:
    lock = read_lock(path)
    clashes = {
        "--components": request.components,
        "--with": request.with_,
        "--without": request.without,
        "--source": request.source.lower() not in ("auto", lock.source),
        "--platform": request.platform and platform_named(request.platform) != lock.platform,
        "--sdk": request.sdk
        and site.catalog.release(request.sdk).id != f"{lock.sdk}-{lock.version}",
    }
    if options := [option for option, clash in clashes.items() if clash]:
        raise UsageError(
            f"{some(options)} would change what {path} fixes: {lock.title}",
            "Leave out the option, or --lock.",
        )
    if lock.zstd != zstd.zstd_version:
        site.reporter.warn(
            f"the lock was made with libzstd {lock.zstd} and this is {zstd.zstd_version}: "
            "the files will be the same, their compressed bytes may not"
        )
    return with_options(msgspec.structs.replace(lock, zstd=zstd.zstd_version), request)


def _release_of(given: Sequence[Cached], site: Site) -> Release:
    for file in given:
        pin = site.catalog.pins.get(file.sha256)
        if pin and pin.product in site.catalog.recipes:
            return site.catalog.release(f"{pin.product}-{pin.version}")
    raise UsageError("no SDK is named", "Pass --sdk or --lock. `sdkpack list` shows the choices.")


def _with_given_companions(
    request: Request, release: Release, given: Sequence[Cached], site: Site
) -> Request:
    """A companion's pinned archive asks for that companion, in that version."""
    wishes, extra = read_wishes(request), []
    pins = filter(None, (site.catalog.pins.get(file.sha256) for file in given))
    for pin in pins:
        for name, component in release.recipe.components.items():
            is_it = component.companion and component.companion.table == pin.product
            if is_it and not wishes.named.get(name) and name not in wishes.unwanted:
                extra.append(f"{name}={pin.version}")
    return dataclasses.replace(request, with_=[*words(request.with_), *extra])
