"""From a request to a plan: which release, which source, which files."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.api.carrying import with_carried
from sdkpack.api.given_files import assign, hash_given, lying_about
from sdkpack.api.given_folders import files_in, newest_first, picked
from sdkpack.api.outputs import plan_outputs
from sdkpack.api.site import Site
from sdkpack.api.vendor_patches import with_patches
from sdkpack.base.errors import some
from sdkpack.base.host import host_platform
from sdkpack.base.text import words
from sdkpack.catalog import Pin, Release, chip_named
from sdkpack.catalog.updates import INSTALLER_SOURCE
from sdkpack.model import IntegrityError, Lock, Plan, Request, UsageError, zstd
from sdkpack.model.lock import ADVICE_SUFFIX, read_lock
from sdkpack.model.platforms import platform_named
from sdkpack.stages.fetch.fetcher import by_hand
from sdkpack.stages.resolve import resolve, with_options
from sdkpack.stages.resolve.availability import Candidate, candidates_for
from sdkpack.stages.resolve.selection import requested_components
from sdkpack.store.cache import Cache, Cached
from sdkpack.tree.manifest import FALLBACK_FACT


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    given: dict[str, Cached] = field(default_factory=dict)  # the user's own files, by input
    # For `--source auto`: makes the plan of each source that may stand in.
    fallbacks: Mapping[str, Callable[[], Plan]] = field(default_factory=dict)


def prepare(
    request: Request, site: Site, sha256_of: Callable[[Path], str], cache: Cache | None = None
) -> Prepared:
    """Only with a `cache` can the result be built."""
    folders = [Path(path) for path in request.installers if Path(path).is_dir()]
    named, at_hand = [p for p in request.installers if Path(p) not in folders], files_in(folders)

    def given_for(lock: Lock) -> list[Cached]:
        found = [*picked(lock, at_hand, sha256_of, site), *lying_about(lock, request.look_in)]
        if folders and not found:
            raise UsageError(
                f"{some(map(str, folders))} holds no file of {lock.title}",
                f"The build takes: {some(blob.filename for blob in lock.blobs)}.",
            )
        return hash_given([*named, *(found if folders or not named else ())], sha256_of)

    if request.lock:
        lock = _from_lock(request, Path(request.lock), site)
        named += request.vendor_patches
        lock, files = assign(lock, given_for(lock), False, site)
        lock, carried = with_carried(lock, request, cache)
        return Prepared(_plan(lock, request), files | carried)
    given = hash_given(named, sha256_of)
    request, choices = _choices(request, given, at_hand, site)

    def lock_of(option: Candidate) -> Lock:
        lock = resolve(site.catalog, option.release, str(request.platform), option.source, request)
        facts = lock.facts | ({FALLBACK_FACT: option.source} if option.is_fallback else {})
        return msgspec.structs.replace(lock, degraded=option.degraded, facts=facts)

    def plan_of(option: Candidate) -> Plan:
        return _plan(with_carried(lock_of(option), request, None)[0], request)

    lock = _plan(lock_of(choices[0]), request).lock
    lock, files = assign(lock, given_for(lock), request.allow_unpinned, site)
    lock, patches = with_patches(lock, request, sha256_of)
    fallbacks = {option.source: partial(plan_of, option) for option in choices[1:] if not files}
    lock, carried = with_carried(lock, request, cache)
    return Prepared(_plan(lock, request), files | patches | carried, fallbacks)


def _plan(lock: Lock, request: Request) -> Plan:
    runs = bool(lock.layout.assembly and lock.layout.assembly.run_installer)
    if runs != request.run_vendor_installer:
        raise UsageError(
            f"the lock was made {'with' if runs else 'without'} --run-vendor-installer",
            "Do the same now: vendor code runs only when you say so.",
        )
    if runs and lock.platform != host_platform():
        raise UsageError(
            f"the vendor's installer for {lock.platform} cannot run on {host_platform()}",
            "Build on such a host, or leave out --run-vendor-installer.",
        )
    return plan_outputs(lock, request)


def _choices(
    request: Request, given: Sequence[Cached], at_hand: Sequence[Path], site: Site
) -> tuple[Request, list[Candidate]]:
    """The request with what the user's files tell filled in, and what to try."""
    source = request.source.strip().lower()
    releases = site.catalog.matching(request.sdk, request.repack) if request.sdk else []
    usual = releases[0].repack.platform if releases and releases[0].repack else None
    platform = platform_named(request.platform or usual)
    pins = list(filter(None, (site.catalog.pin(file.sha256) for file in given)))
    telling = [*pins, *newest_first(at_hand, platform, site)]
    releases = _narrowed(releases, telling, request, site)
    first = releases[0]
    if first.old_name and first.old_name.warning:
        site.reporter.warn(first.old_name.warning)
    if request.installers and INSTALLER_SOURCE in first.recipe.sources:
        if source not in ("auto", INSTALLER_SOURCE):
            raise UsageError(
                f"--installer cannot be used with --source {source}", "Leave out --source."
            )
        source = INSTALLER_SOURCE
    variants = {pin.file.variant for pin in telling if f"{pin.product}-{pin.version}" == first.id}
    chips = variants & first.recipe.chips.keys()
    request = dataclasses.replace(
        _with_given_companions(request, first, pins),
        platform=platform,
        chip=request.chip or (chips.pop() if len(chips) == 1 else None),
    )
    choices = candidates_for(
        releases, platform, source, requested_components(request, first).profile is None
    )
    return request, _at_hand(choices, platform, request.look_in)


def _at_hand(
    choices: list[Candidate], platform: str, folders: Sequence[Path | str]
) -> list[Candidate]:
    """The first choice of which a file lies in those folders; failing that, all."""
    for option in choices:
        names = (file.name for file in option.release.table.find(option.source, platform))
        is_here = any(Path(folder, name).is_file() for name in names for folder in folders)
        if is_here and not option.is_fallback:
            return [option]
    return choices


def announce(lock: Lock, request: Request, site: Site) -> None:
    """Say what the user should know before anything is fetched; refuse unpinned downloads."""
    if lock.lacks:
        recipe = None if request.lock else site.catalog.recipes[lock.sdk]
        caveat = recipe.sources[lock.source].caveat if recipe else ""
        site.reporter.warn(
            f"this build, from {lock.source}, lacks {some(lock.lacks, 40)}. {caveat}".strip()
        )
    for name, text in lock.facts.items():
        if name.endswith(ADVICE_SUFFIX):
            site.reporter.note(text)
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
        "--chip": request.chip
        and chip_named(request.chip, site.catalog.matching(lock.sdk + "-" + lock.version)[0])
        != lock.chip,
        "--skip-part": request.skip_parts,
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
    releases: list[Release], pins: Sequence[Pin], request: Request, site: Site
) -> list[Release]:
    """The user's files say which of the releases is meant, also when none was named."""
    for pin in (pin for pin in pins if pin.product in site.catalog.recipes):
        name = f"{pin.product}-{pin.version}"
        among = releases or site.catalog.matching(name, request.repack)
        if meant := [release for release in among if release.id == name]:
            return meant
    if not releases:
        raise UsageError("no SDK is named", "Pass --sdk or --lock. `sdkpack list` shows them all.")
    return releases


def _with_given_companions(request: Request, release: Release, pins: Sequence[Pin]) -> Request:
    """A companion's pinned archive asks for that companion, in that version."""
    requested, extra = requested_components(request, release), []
    for pin in pins:
        for name, component in release.recipe.components.items():
            is_it = component.companion and component.companion.table == pin.product
            if is_it and not requested.named.get(name) and name not in requested.unwanted:
                extra.append(f"{name}={pin.version}")
    return dataclasses.replace(request, with_=[*words(request.with_), *extra])
