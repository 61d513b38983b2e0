"""From a request to a plan: which release, which source, which files."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.api.given_files import assign, hash_given, lying_about
from sdkpack.api.outputs import plan_outputs
from sdkpack.api.site import Site
from sdkpack.catalog import Release
from sdkpack.installer.errors import some
from sdkpack.model import IntegrityError, Lock, Plan, Request, SdkpackError, UsageError, zstd
from sdkpack.model.lock import read_lock
from sdkpack.model.platforms import platform_named
from sdkpack.stages.fetch import by_hand
from sdkpack.stages.resolve import resolve, with_options
from sdkpack.stages.resolve.choices import Option, options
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
    if request.chip:
        raise UsageError("no SDK in the tables depends on a chip", "Leave out --chip.")
    if request.lock:
        lock = _from_lock(request, Path(request.lock), site)
        paths = [*request.installers, *lying_about(lock, request.look_in)]
        lock, files = assign(lock, hash_given(paths, sha256_of), False, site)
        return Prepared(plan_outputs(lock, request), files)
    source = request.source.strip().lower()
    if request.installers and source not in ("auto", INSTALLER_SOURCE):
        raise UsageError(
            f"--installer cannot be used with --source {source}", "Leave out --source."
        )
    releases = site.catalog.matching(request.sdk, request.repack) if request.sdk else []
    given = hash_given(request.installers, sha256_of)
    releases = _narrowed(releases, given, request, site)
    first = releases[0]
    platform = platform_named(request.platform or (first.repack.platform if first.repack else None))
    if first.old_name and first.old_name.warning:
        site.reporter.warn(first.old_name.warning)
    request = _with_given_companions(request, first, given, site)
    by_names = read_wishes(request).profile is None
    choices = options(releases, platform, INSTALLER_SOURCE if given else source, by_names)

    def plan_of(option: Option) -> Plan:
        lock = resolve(site.catalog, option.release, platform, option.source, request)
        return plan_outputs(msgspec.structs.replace(lock, degraded=option.degraded), request)

    if request.look_in:
        choices = _at_hand(choices, platform, request.look_in)
    plan = plan_of(choices[0])
    given = given or hash_given(lying_about(plan.lock, request.look_in), sha256_of)
    lock, files = assign(plan.lock, given, request.allow_unpinned, site)
    fallbacks = [partial(plan_of, option) for option in choices[1:] if not files]
    return Prepared(dataclasses.replace(plan, lock=lock), files, fallbacks)


def _at_hand(choices: list[Option], platform: str, folders: Sequence[Path | str]) -> list[Option]:
    """The first choice of which a file lies in those folders; failing that, all."""
    for option in choices:
        names = (file.name for file in option.release.table.find(option.source, platform))
        if not option.degraded and any(Path(f, name).is_file() for name in names for f in folders):
            return [option]
    return choices


def choose(prepared: Prepared, obstacle: Callable[[Plan], str | None], site: Site) -> Plan:
    """The plan to carry out: the first, or an announced fallback if that has an obstacle."""
    first, lost = prepared.plan, None
    if not prepared.fallbacks or not (why := obstacle(first)):
        return first
    for fallback in prepared.fallbacks:
        try:
            plan = fallback()
        except UsageError as error:
            lost = error
            continue
        if not obstacle(plan):
            summary = site.catalog.recipes[plan.lock.sdk].sources[plan.lock.source].summary
            verdict = " The result is degraded." if plan.lock.degraded else ""
            site.reporter.warn(f"{why}; falling back to {summary}.{verdict}")
            return plan
    if lost:
        raise SdkpackError(
            f"{why}, and there is no fallback: {lost.message}",
            "Name a mirror with --mirror, or give the vendor's file with --installer.",
        ) from lost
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
        if blob.note:
            site.reporter.warn(blob.note)
        if blob.sha256 or blob.channel:
            continue
        has = "only an MD5" if blob.md5 else "no pinned hash"
        if not (request.allow_unpinned or site.cache.imported_for(blob)):
            raise IntegrityError(
                f"{blob.filename} has {has}",
                f"Pass --allow-unpinned to download it all the same, or get {by_hand(blob)} "
                "yourself and pass it to `sdkpack import` or --installer.",
            )
        site.reporter.warn(
            f"{blob.filename} is unpinned, with {has}; the lock will record its hash"
        )


def _from_lock(request: Request, path: Path, site: Site) -> Lock:
    lock = read_lock(path)
    named = site.catalog.matching(request.sdk) if request.sdk else []
    clashes = {
        "--components": request.components,
        "--with": request.with_,
        "--without": request.without,
        "--source": request.source.lower() not in ("auto", lock.source),
        "--platform": request.platform and platform_named(request.platform) != lock.platform,
        "--sdk": named and f"{lock.sdk}-{lock.version}" not in (release.id for release in named),
        "--cuda_path": request.repack and request.repack != (lock.repack and lock.repack.name),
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


def _narrowed(
    releases: list[Release], given: Sequence[Cached], request: Request, site: Site
) -> list[Release]:
    """A pinned installer says which of the releases is meant, also when none was named."""
    for pin in filter(None, (site.catalog.pin(file.sha256) for file in given)):
        if pin.product in site.catalog.recipes:
            name = f"{pin.product}-{pin.version}"
            among = releases or site.catalog.matching(name, request.repack)
            return [release for release in among if release.id == name] or releases
    if not releases:
        raise UsageError(
            "no SDK is named", "Pass --sdk or --lock. `sdkpack list` shows the choices."
        )
    return releases


def _with_given_companions(
    request: Request, release: Release, given: Sequence[Cached], site: Site
) -> Request:
    """A companion's pinned archive asks for that companion, in that version."""
    wishes, extra = read_wishes(request), []
    pins = filter(None, (site.catalog.pin(file.sha256) for file in given))
    for pin in pins:
        for name, component in release.recipe.components.items():
            is_it = component.companion and component.companion.table == pin.product
            if is_it and not wishes.named.get(name) and name not in wishes.unwanted:
                extra.append(f"{name}={pin.version}")
    return dataclasses.replace(request, with_=[*words(request.with_), *extra])
