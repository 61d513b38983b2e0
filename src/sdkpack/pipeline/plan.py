"""Resolve: from a request to a plan, and to the task that carries it out."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.base.errors import some
from sdkpack.catalog import chip_named
from sdkpack.installer.signatures import sign
from sdkpack.model import IntegrityError, Lock, Plan, Request, UsageError, zstd
from sdkpack.model.application import APP, PYTHON
from sdkpack.model.layout import BASE
from sdkpack.model.lock import ADVICE_SUFFIX, APPLICATION_FACT, SKIPPED_FACT, read_lock
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.ascend.patches import with_patches
from sdkpack.pipeline.carry import with_carried
from sdkpack.pipeline.fallback import Fallbacks, choose_source, require_packages
from sdkpack.pipeline.given import GivenFiles
from sdkpack.pipeline.output_options import plan_outputs
from sdkpack.pipeline.releases import candidates_of, marked
from sdkpack.pipeline.reuse import is_built
from sdkpack.pipeline.runtime import with_runtime
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Task
from sdkpack.stages.emit import emitters_for
from sdkpack.stages.fetch.fetcher import by_hand
from sdkpack.stages.resolve import resolve, with_options
from sdkpack.stages.resolve.availability import Candidate
from sdkpack.store.cache import Cache, Cached


@dataclass(frozen=True)
class Resolution:
    plan: Plan
    given: dict[str, Cached]  # the user's own files, by input
    fallbacks: Fallbacks = field(default_factory=dict)


def choose_task(request: Request, site: Site) -> Task:
    """What can fail at little cost fails here, before the inputs are fetched."""
    plan, given = choose_plan(request, site, will_build=True)
    task = Task(plan, given, Path(request.out).absolute())
    if is_built(plan, task.out, site.cache):
        return task
    require_inputs(plan.lock, given, site)
    if plan.sign:
        sign(Path(os.devnull), plan.sign)
    return with_runtime(task, site) if plan.needs_runtime else task


def choose_plan(
    request: Request, site: Site, *, will_build: bool
) -> tuple[Plan, dict[str, Cached]]:
    """The plan of the first source that is within reach, and the user's own files."""
    resolution = resolve_request(request, site, site.cache)
    if will_build:
        emitters_for(resolution.plan)  # refuses an impossible format before the network is asked

    def needs_no_files(plan: Plan) -> bool:
        return will_build and is_built(plan, Path(request.out).absolute(), site.cache)

    plan = choose_source(resolution.plan, resolution.fallbacks, site, needs_no_files)
    announce(plan.lock, request, site)
    return plan, resolution.given


def resolve_request(request: Request, site: Site, cache: Cache | None = None) -> Resolution:
    """Only with a `cache` can the result be built. Only an application takes the network."""
    given = GivenFiles(request, site, cache)
    others: dict[str, Callable[[], Lock]] = {}  # by source
    if request.lock:
        lock = _from_lock(request, Path(request.lock), site)
    elif request.for_ or request.app:
        from sdkpack.pipeline.application import ApplicationChoice  # slow to import

        lock, others = ApplicationChoice(request, given, site, is_dry_run=cache is None).locks()
    else:
        _refuse_target_options(request)
        request, (first, *later) = candidates_of(request, given, site)
        lock = _lock_of(first, request, site)
        others = {other.source: partial(_lock_of, other, request, site) for other in later}
    plan = plan_outputs(lock, request)
    lock, files = given.assign(lock)
    if files:
        others = {}  # the user's files belong to the first source
    if not request.lock:
        lock, patches = with_patches(lock, request, given)
        files |= patches
    lock, carried = with_carried(lock, request, cache)
    fallbacks = {name: partial(_fallback_plan, other, request) for name, other in others.items()}
    return Resolution(dataclasses.replace(plan, lock=lock), files | carried, fallbacks)


def _lock_of(candidate: Candidate, request: Request, site: Site) -> Lock:
    lock = resolve(
        site.catalog, candidate.release, str(request.platform), candidate.source, request
    )
    return marked(lock, candidate)


def _fallback_plan(make_lock: Callable[[], Lock], request: Request) -> Plan:
    lock, _ = with_carried(make_lock(), request, cache=None)
    return plan_outputs(lock, request)


def _refuse_target_options(request: Request) -> None:
    if request.python or request.glibc:
        raise UsageError(
            "--python and --glibc choose an application's wheels", "Add --for or --app."
        )


def require_inputs(lock: Lock, given: dict[str, Cached], site: Site) -> None:
    """Refuses before any download what this host cannot get or do."""
    if lock.application:
        from sdkpack.pipeline.application import require_bytecode_python
        from sdkpack.pipeline.application.wheels import locate_wheels

        require_bytecode_python(lock)
        locate_wheels(lock, given, site)
    require_packages(lock, given, site)


def announce(lock: Lock, request: Request, site: Site) -> None:
    """Say what the user should know before anything is fetched; refuse unpinned downloads."""
    if reason := lock.facts.get(APPLICATION_FACT):
        site.reporter.note(f"{lock.sdk} {lock.version}: {reason}")
        for component in lock.components:
            if component.name not in (BASE, APP, PYTHON):
                site.reporter.note(f"  {component.name}: {component.reason}")
    if lock.lacks:
        recipe = None if request.lock else site.catalog.recipes[lock.sdk]
        caveat = recipe.sources[lock.source].caveat if recipe else ""
        site.reporter.warn(f"{lock.title} lacks {some(lock.lacks, 40)}. {caveat}".strip())
    if skipped := lock.facts.get(SKIPPED_FACT):
        site.reporter.warn(f"skipping parts that are new to sdkpack: {some(skipped.split(), 40)}")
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
            download = "Pass --allow-unpinned to download it all the same, or get"
            also = "" if blob.md5 else ", with --allow-unpinned"
            raise IntegrityError(
                f"{blob.filename} has {has}",
                f"{'Get' if site.settings.offline else download} {by_hand(blob)} "
                f"yourself and pass it to `sdkpack import` or --installer{also}.",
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
        "--for": request.for_,
        "--app": request.app,
        "--python": request.python,
        "--glibc": request.glibc,
        "--skip-part": request.skip_parts,
        "--cuda_path": request.repack and request.repack != (lock.repack and lock.repack.name),
    }
    if options := [option for option, clash in clashes.items() if clash]:
        raise UsageError(
            f"{some(options)} would change what {path} fixes: {lock.title}",
            "Leave out the option. To build without a lock, name the release with --sdk alone.",
        )
    if lock.zstd != zstd.zstd_version:
        site.reporter.warn(
            f"the lock was made with libzstd {lock.zstd} and this is {zstd.zstd_version}: "
            "the files will be the same, their compressed bytes may not"
        )
    return with_options(msgspec.structs.replace(lock, zstd=zstd.zstd_version), request)
