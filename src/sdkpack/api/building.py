"""The main job: plan, fetch, extract, lay out, emit."""

import dataclasses
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec

import sdkpack
from sdkpack.api.bundling import NoRuntimeError, fetch_runtime, prepare_runtime
from sdkpack.api.planning import Prepared, announce, choose, prepare
from sdkpack.api.site import Site
from sdkpack.api.vendor_signatures import check_vendor_signatures
from sdkpack.containers import blaming, extractor_for
from sdkpack.installer.channel import CHANNEL_FOLDER
from sdkpack.installer.errors import some
from sdkpack.installer.files import explain_full_disk, hash_file, require_space
from sdkpack.installer.signatures import sign
from sdkpack.installer.workspace import workspace
from sdkpack.model import Artifact, Blob, Lock, Plan, Reporter, Request
from sdkpack.model.emitting import Job, Runtime
from sdkpack.model.lock import read_lock
from sdkpack.model.plan import BUNDLE
from sdkpack.settings import Settings
from sdkpack.stages import emit
from sdkpack.stages.fetch import fetch as fetch_blobs
from sdkpack.stages.fetch.channel_index import as_last_pinned, pin_by_name
from sdkpack.stages.layout import lay_out
from sdkpack.stages.layout.intake import Supply
from sdkpack.stages.layout.router import Router
from sdkpack.store import memos
from sdkpack.store.cache import Cached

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
    prepared = prepare(request, site, partial(memos.sha256_of, site.cache))
    chosen = choose(prepared, partial(_why_unavailable, site=site), site)
    announce(chosen.lock, request, site)
    lock, files = _obtain(chosen.lock, prepared, site)
    for name, file in prepared.given.items():
        files[name] = site.cache.copy_in(file.path, file.sha256)
    skipped = {}
    try:
        files |= fetch_runtime(lock, site) if chosen.needs_runtime else {}
    except NoRuntimeError as error:
        skipped = _skip_bundle(error, site)
    return Fetched(lock, emit.write_lock(lock, Path(request.out).absolute()), files, skipped)


def build(
    request: Request, settings: Settings | None = None, reporter: Reporter | None = None
) -> Build:
    """Make the artifacts that `request` asks for. On any failure, none of them appears.

    If a bundle's runtime cannot be had, the other formats are made and `skipped` says why.
    """
    site, out = Site(settings, reporter), Path(request.out).absolute()
    prepared = prepare(request, site, partial(memos.sha256_of, site.cache))

    def obstacle(candidate: Plan) -> str | None:
        if _earlier_build(candidate, out, site):
            return None
        return _why_unavailable(candidate, site)

    chosen = choose(prepared, obstacle, site)
    announce(chosen.lock, request, site)
    earlier, runtime, skipped = _earlier_build(chosen, out, site), None, {}
    if chosen.sign and not earlier:
        sign(Path(os.devnull), chosen.sign)  # an unusable key should not cost a whole build
    if not earlier and chosen.needs_runtime:
        try:
            runtime = prepare_runtime(chosen, site)
        except NoRuntimeError as error:
            if not (others := tuple(name for name in chosen.formats if name != BUNDLE)):
                raise
            chosen = dataclasses.replace(chosen, formats=others, split=None, sign=None)
            skipped = _skip_bundle(error, site)
            earlier = _earlier_build(chosen, out, site)
    if earlier:
        emit.update_index(earlier.artifacts, out)
        return dataclasses.replace(earlier, skipped=skipped)
    licenses = some(sorted({component.license for component in chosen.lock.components}))
    site.reporter.note(f"Building {chosen.lock.title}. The vendor's terms apply: {licenses}")
    require_space(out, _space(chosen, {b.input: b.size or 0 for b in chosen.lock.blobs})[0])
    with workspace(out) as work:
        lock, files = _obtain(chosen.lock, prepared, site)
        if chosen.vendor_ca:
            check_vendor_signatures(lock, files, chosen.vendor_ca, work, site.reporter)
        lock_path, made = _make(dataclasses.replace(chosen, lock=lock), files, runtime, work, site)
    paths = [lock_path, *(item.path for item in made)]
    memo = msgspec.to_builtins((lock_path, made), enc_hook=str)
    memos.remember(site.cache, _memo_key(chosen, out), memo, paths, memos.fingerprint(paths))
    return Build(lock, lock_path, made, skipped=skipped)


def _why_unavailable(plan: Plan, site: Site) -> str | None:
    return site.reach.why_unavailable([as_last_pinned(b, site.cache) for b in plan.lock.blobs])


def _skip_bundle(error: NoRuntimeError, site: Site) -> dict[str, str]:
    why = f"{error.message}. {error.hint}"
    site.reporter.warn(f"there will be no bundle: {why}")
    return {BUNDLE: why}


def _obtain(lock: Lock, prepared: Prepared, site: Site) -> tuple[Lock, dict[str, Cached]]:
    """Every input as a verified file, and the lock that says exactly which."""
    blobs = pin_by_name(lock.blobs, site.cache, site.settings, site.reporter)
    wanted = [blob for blob in blobs if blob.input not in prepared.given]
    files = fetch_blobs(wanted, site.cache, site.settings, site.reporter) | prepared.given
    settled = (blob.settled(files[blob.input].sha256, files[blob.input].size) for blob in blobs)
    return msgspec.structs.replace(lock, blobs=tuple(settled)), files


def _make(
    plan: Plan, files: Mapping[str, Cached], runtime: Runtime | None, work: Path, site: Site
) -> tuple[Path, list[Artifact]]:
    lock, out = plan.lock, work.parent
    sizes = {name: file.size for name, file in files.items()}
    least, usual = _space(plan, sizes)
    require_space(out, least)
    with explain_full_disk(out, usual):
        with ExitStack() as cleanup, site.reporter.progress("pack", sum(sizes.values())) as advance:

            def supply(blob: Blob) -> Supply:
                path, size = files[blob.input].path, sizes[blob.input]
                name = blob.filename if path.is_relative_to(site.cache.root / "blobs") else path
                with blaming(name):
                    extractor = extractor_for(path)
                members = partial(extractor.members, path, advance)
                return Supply(
                    str(name), path, size, extractor.name, members, extractor.is_slow(path)
                )

            supplies = {blob.input: supply(blob) for blob in lock.blobs}
            job = Job(plan, work, site.settings.jobs, cleanup, runtime)
            emitters = {name: kind(job) for name, kind in emit.emitters_for(plan).items()}
            manifest = lay_out(lock, supplies, [*emitters.values()], work, job.jobs, site.reporter)
            for name, emitter in emitters.items():
                job.staged[name] = emitter.finish(manifest)
        staged = [item for name in plan.formats for item in job.staged[name]]
        return emit.write_lock(lock, out), emit.commit(staged, out, site.reporter)


def _space(plan: Plan, sizes: Mapping[str, int]) -> tuple[int, int]:
    """The least and the usual size of the output. A stream's true size is unknown until its end."""
    full = {component.name for component in plan.lock.components if component.development}
    offered = {name: Router(plan.lock, name).components for name in sizes}
    # A small part of a large input may take next to nothing.
    mostly_used = sum(
        size for name, size in sizes.items() if 2 * len(offered[name] & full) > len(offered[name])
    )
    emitters = emit.emitters_for(plan).values()
    return (
        int(mostly_used * sum(emitter.least_size for emitter in emitters)),
        int(sum(sizes.values()) * sum(emitter.usual_size for emitter in emitters)),
    )


def _memo_key(plan: Plan, out: Path) -> str:
    # A changed checkout may make other bytes under the same version number.
    code = memos.fingerprint(sorted(Path(sdkpack.__file__).parent.rglob("*.[ps][yh]")))
    signer = memos.fingerprint(filter(None, (plan.sign, plan.vendor_ca)))
    return f"build {sdkpack.__version__} {code} {signer} {plan.key} {out} {plan.folders}"


def _earlier_build(plan: Plan, out: Path, site: Site) -> Build | None:
    if (memo := memos.recall(site.cache, _memo_key(plan, out))) is None:
        return None
    lock_path, rows = Path(memo[0]), memo[1]
    artifacts = [Artifact(**row | {"path": Path(row["path"])}) for row in rows]
    return Build(read_lock(lock_path), lock_path, artifacts, reused=True)
