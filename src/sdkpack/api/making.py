"""One pass from a build's inputs to its artifacts, which are not visible yet."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sdkpack.api.reusing import Earlier
from sdkpack.api.site import Site
from sdkpack.api.supplies import arriving_supply, whole_supply
from sdkpack.api.vendor_signatures import check_vendor_signatures
from sdkpack.base.files import explain_full_disk, require_space
from sdkpack.model import Job, Plan, SdkpackError, Staged
from sdkpack.model.emitters import ChangedError, PreviousPackage, Runtime
from sdkpack.stages import emit
from sdkpack.stages.fetch import fetching
from sdkpack.stages.fetch.downloads import Downloads
from sdkpack.stages.layout import lay_out
from sdkpack.stages.layout.inputs import InputListing
from sdkpack.stages.layout.router import Router
from sdkpack.store.cache import Cached


@dataclass(frozen=True)
class Task:
    """A build that is decided. It can be pickled."""

    plan: Plan
    files: dict[str, Cached]  # the verified inputs that are at hand
    runtime: Runtime | None
    out: Path
    skipped: dict[str, str]
    memo_key: str


def make(task: Task, work: Path, site: Site) -> list[Staged]:
    """From inputs that are all at hand."""
    if task.plan.vendor_ca:
        check_vendor_signatures(
            task.plan.lock, task.files, task.plan.vendor_ca, work, site.reporter
        )
    return _make(task, None, work, site)


def make_while_fetching(task: Task, work: Path, site: Site) -> list[Staged] | None:
    """None if the files must be whole first: for the lock's sake, or after a false start."""
    lock = task.plan.lock
    wanted = [blob for blob in lock.blobs if blob.input not in task.files]
    runs_them = lock.layout.assembly and lock.layout.assembly.run_installer
    settled = all(len(blob.hashes) == 1 for blob in lock.blobs)
    if not settled or runs_them or task.plan.vendor_ca or all(map(site.cache.find, wanted)):
        return None
    with fetching(wanted, site.cache, site.settings, site.reporter) as downloads:
        try:
            return _make(task, downloads, work, site)
        except (SdkpackError, OSError) as error:
            if not downloads.followed:
                raise
            downloads.all()
            site.reporter.note(f"Starting again from the whole files ({error})")
            return None


def _make(task: Task, downloads: Downloads | None, work: Path, site: Site) -> list[Staged]:
    earlier = Earlier(task.plan, task.out, site.cache)
    known = earlier.readings(kept := earlier.packages())
    try:
        staged, readings = _one_pass(task, downloads, kept, known, work, site)
        if kept:
            unread = f", and did not read {len(known)} of {len(readings)} inputs" * bool(known)
            site.reporter.note(f"Kept {len(kept)} packages that had not changed{unread}")
    except ChangedError as error:
        site.reporter.note(f"Starting again, because {error} has changed after all")
        staged, readings = _one_pass(task, downloads, {}, {}, work, site)
    earlier.remember(staged, readings)
    return staged


def _one_pass(
    task: Task,
    downloads: Downloads | None,
    kept: Mapping[str, PreviousPackage],
    known: Mapping[str, InputListing],
    work: Path,
    site: Site,
) -> tuple[list[Staged], dict[str, InputListing]]:
    plan, lock, files = task.plan, task.plan.lock, task.files
    sizes = {b.input: files[b.input].size if b.input in files else b.size or 0 for b in lock.blobs}
    least, usual = space_for(plan, sizes)
    require_space(task.out, least)
    total = sum(sizes[name] for name in sizes.keys() - known) if all(sizes.values()) else None
    with (
        explain_full_disk(task.out, usual),
        _attempt(work) as work,
        ExitStack() as cleanup,
        site.reporter.progress("pack", total) as advance,
    ):
        supplies = {
            blob.input: arriving_supply(blob, downloads, advance)
            if downloads and blob.input not in files
            else whole_supply(blob, files[blob.input], advance)
            for blob in lock.blobs
        }
        supplies |= {name: replace(supplies[name], listing=item) for name, item in known.items()}
        job = Job(plan, work, site.settings.jobs, cleanup, task.runtime, kept=kept)
        emitters = {name: kind(job) for name, kind in emit.emitters_for(plan).items()}
        sinks = [emitter for emitter in emitters.values() if emitter.takes_entries()]
        run = partial(lay_out, lock, supplies, sinks, work, job.jobs, site.reporter)
        manifest, readings = downloads.alongside(run) if downloads else run()
        for name, emitter in emitters.items():
            job.staged[name] = emitter.finish(manifest)
    return [item for name in plan.formats for item in job.staged[name]], readings


@contextmanager
def _attempt(work: Path) -> Iterator[Path]:
    """A failed attempt gives its room back at once, because another may follow."""
    (folder := work / "attempt").mkdir()
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def space_for(plan: Plan, sizes: Mapping[str, int]) -> tuple[int, int]:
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
