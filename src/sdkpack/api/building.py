"""The main job: plan, fetch, extract, lay out, emit."""

import dataclasses
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.api.bundling import NoRuntimeError, fetch_runtime, prepare_runtime
from sdkpack.api.fallback import choose, require_packages
from sdkpack.api.making import Task, make, make_while_fetching, space_for
from sdkpack.api.planning import announce, prepare
from sdkpack.api.site import Site
from sdkpack.base.errors import some
from sdkpack.base.files import hash_file, require_space
from sdkpack.base.workspace import workspace
from sdkpack.installer.signatures import sign
from sdkpack.model import Artifact, Lock, Plan, Reporter, Request
from sdkpack.model.lock import read_lock
from sdkpack.model.plan import BUNDLE
from sdkpack.settings import Settings
from sdkpack.stages import emit
from sdkpack.stages.emit.commit import commit, update_index, write_lock
from sdkpack.stages.fetch import fetch as fetch_blobs
from sdkpack.stages.fetch.channel_index import pin_by_name
from sdkpack.store import memos
from sdkpack.store.cache import Cached
from sdkpack.tree.channel import CHANNEL_FOLDER

_SIDECARS = ("manifest", "signature")


@dataclass(frozen=True)
class Build:
    lock: Lock
    lock_path: Path
    files: list[Artifact]
    reused: bool = False  # nothing had changed, so nothing was made
    skipped: dict[str, str] = field(default_factory=dict)  # format: why

    @property
    def artifacts(self) -> list[Artifact]:
        return [file for file in self.files if file.format not in _SIDECARS]

    @property
    def sidecars(self) -> list[Artifact]:
        """What goes with a bundle: its manifest, and its signatures."""
        return [file for file in self.files if file.format in _SIDECARS]

    @property
    def channel(self) -> Path | None:
        has_packages = any(artifact.format == "conda" for artifact in self.artifacts)
        return self.lock_path.parent / CHANNEL_FOLDER if has_packages else None


@dataclass(frozen=True)
class Fetched:
    lock: Lock
    lock_path: Path
    files: dict[str, Cached]  # by input
    skipped: dict[str, str]  # format: why its needs could not be fetched


def plan(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Plan:
    """What `build` would do if the first source is within reach. Uses no network or cache."""
    return prepare(request, Site(settings, reporter), hash_file).plan


def fetch(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Fetched:
    """Fill the cache with all that `request` needs, and write its lock."""
    site = Site(settings, reporter)
    prepared = prepare(request, site, partial(memos.sha256_of, site.cache), site.cache)
    chosen = choose(prepared, site, is_built=lambda _: False)
    announce(chosen.lock, request, site)
    require_packages(chosen.lock, prepared.given, site)
    lock, files = _obtain(chosen.lock, prepared.given, site)
    for name, file in prepared.given.items():
        files[name] = site.cache.copy_in(file.path, file.sha256)
    skipped = {}
    try:
        files |= fetch_runtime(lock.runtime, lock.platform, site) if chosen.needs_runtime else {}
    except NoRuntimeError as error:
        skipped = _skip_bundle(error, site)
    return Fetched(lock, write_lock(lock, Path(request.out).absolute()), files, skipped)


def build(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Build:
    """Make the artifacts that `request` asks for. On any failure, none of them appears.

    If a bundle's runtime cannot be had, the other formats are made and `skipped` says why.
    """
    site = Site(settings, reporter)
    task = decide(request, site)
    return task if isinstance(task, Build) else carry_out(task, site)


def decide(request: Request, site: Site) -> Build | Task:
    """The earlier build if nothing has changed since, or else what is to be done."""
    out = Path(request.out).absolute()
    prepared = prepare(request, site, partial(memos.sha256_of, site.cache), site.cache)
    emit.emitters_for(prepared.plan)  # an impossible format is refused before the network is asked
    chosen = choose(prepared, site, is_built=lambda plan: bool(_earlier_build(plan, out, site)))
    announce(chosen.lock, request, site)
    earlier, runtime, skipped = _earlier_build(chosen, out, site), None, {}
    if not earlier:
        require_packages(chosen.lock, prepared.given, site)
    if chosen.sign and not earlier:
        sign(Path(os.devnull), chosen.sign)  # an unusable key should not cost a whole build
    if not earlier and chosen.needs_runtime:
        try:
            runtime = prepare_runtime(chosen.lock.runtime, chosen.lock.platform, site)
        except NoRuntimeError as error:
            if not (others := tuple(name for name in chosen.formats if name != BUNDLE)):
                raise
            chosen = dataclasses.replace(chosen, formats=others, split=None, sign=None)
            skipped = _skip_bundle(error, site)
            earlier = _earlier_build(chosen, out, site)
    if earlier:
        update_index(earlier.artifacts, out)
        return dataclasses.replace(earlier, skipped=skipped)
    licenses = some(sorted({component.license for component in chosen.lock.components}))
    site.reporter.note(f"Building {chosen.lock.title}. The vendor's terms apply: {licenses}")
    require_space(out, space_for(chosen, {b.input: b.size or 0 for b in chosen.lock.blobs})[0])
    return Task(chosen, prepared.given, runtime, out, skipped, _memo_key(chosen, out))


def with_inputs(task: Task, site: Site) -> Task:
    """The task with all its files at hand, so that it needs no network."""
    lock, files = _obtain(task.plan.lock, task.files, site)
    return dataclasses.replace(task, plan=dataclasses.replace(task.plan, lock=lock), files=files)


def carry_out(task: Task, site: Site) -> Build:
    with workspace(task.out) as work:
        made = make_while_fetching(task, work, site)
        if made is None:
            task = with_inputs(task, site)
            made = make(task, work, site)
        lock_path = write_lock(task.plan.lock, task.out)
        artifacts = commit(made, task.out, site.reporter)
    paths = [lock_path, *(item.path for item in artifacts)]
    memo = msgspec.to_builtins((lock_path, artifacts), enc_hook=str)
    memos.remember(site.cache, task.memo_key, memo, paths, memos.fingerprint(paths))
    return Build(task.plan.lock, lock_path, artifacts, skipped=task.skipped)


def _skip_bundle(error: NoRuntimeError, site: Site) -> dict[str, str]:
    why = f"{error.message}. {error.hint}"
    site.reporter.warn(f"there will be no bundle: {why}")
    return {BUNDLE: why}


def _obtain(lock: Lock, given: dict[str, Cached], site: Site) -> tuple[Lock, dict[str, Cached]]:
    """Every input as a verified file, and the lock that says exactly which."""
    blobs = pin_by_name(lock.blobs, site.cache, site.settings, site.reporter)
    wanted = [blob for blob in blobs if blob.input not in given]
    files = fetch_blobs(wanted, site.cache, site.settings, site.reporter) | given
    settled = (blob.settled(files[blob.input].sha256, files[blob.input].size) for blob in blobs)
    return msgspec.structs.replace(lock, blobs=tuple(settled)), files


def _memo_key(plan: Plan, out: Path) -> str:
    signer = memos.fingerprint(filter(None, (plan.sign, plan.vendor_ca)))
    return f"build {memos.code_fingerprint()} {signer} {plan.key} {out} {plan.folders}"


def _earlier_build(plan: Plan, out: Path, site: Site) -> Build | None:
    if (memo := memos.recall(site.cache, _memo_key(plan, out))) is None:
        return None
    lock_path, rows = Path(memo[0]), memo[1]
    artifacts = [Artifact(**row | {"path": Path(row["path"])}) for row in rows]
    return Build(read_lock(lock_path), lock_path, artifacts, reused=True)
