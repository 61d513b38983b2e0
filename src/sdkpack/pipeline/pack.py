"""Lay out and emit: from a build's inputs to its artifacts, which are not visible yet."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sdkpack.base.files import explain_full_disk, require_space
from sdkpack.base.folders import make_folder, remove_work
from sdkpack.model import Job, Plan, Reporter, SdkpackError, Staged
from sdkpack.model.emitters import ChangedError
from sdkpack.pipeline.ascend.signatures import check_vendor_signatures
from sdkpack.pipeline.inputs import Inputs
from sdkpack.pipeline.memory import return_large_blocks
from sdkpack.pipeline.reuse import PreviousBuild
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Contents, Task
from sdkpack.stages.emit import emitters_for
from sdkpack.stages.layout import TreeLayout
from sdkpack.stages.layout.input_files import InputListing
from sdkpack.stages.layout.router import Router
from sdkpack.stages.layout.self_check import report
from sdkpack.tree.manifest import LACKS_FACT


class Space(NamedTuple):
    """Bytes of output. A stream's true size is unknown until its end."""

    least: int
    usual: int


class Packed(NamedTuple):
    staged: list[Staged]
    contents: Contents


class _WarningLog(Reporter):
    """Passes notes and warnings on, and keeps the warnings."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.warnings: list[str] = []

    def note(self, text: str) -> None:
        self._reporter.note(text)

    def warn(self, text: str) -> None:
        self.warnings.append(text)
        self._reporter.warn(text)


def pack(task: Task, inputs: Inputs, work: Path, site: Site) -> Packed:
    """Starts again when a shortcut fails: a kept package, or reading a file as it arrives."""
    plan = replace(task.plan, lock=inputs.lock)
    reporter = site.reporter
    if plan.lock.carries_application:
        return_large_blocks()
    if plan.vendor_ca:
        check_vendor_signatures(plan.lock, inputs.files, plan.vendor_ca, work, reporter)
    previous = PreviousBuild(plan, task.out, site.cache)
    kept = previous.packages()
    space = space_for(plan, inputs.sizes)
    attempt = work / "attempt"
    while True:
        known = previous.listings(kept)
        require_space(task.out, space.least)
        try:
            with explain_full_disk(task.out, space.usual), ExitStack() as cleanup:
                make_folder(attempt)
                paths = {name: file.path for name, file in inputs.files.items()}
                job = Job(
                    plan,
                    attempt,
                    site.settings.jobs,
                    cleanup,
                    task.runtime,
                    kept=kept,
                    inputs=paths,
                )
                packed, listings = _lay_out_and_emit(job, inputs, known, reporter)
            break
        except ChangedError as error:
            kept = {}
            why = f"Starting again, because {error} has changed after all"
        except (SdkpackError, OSError) as error:
            if not inputs.were_read_early:
                raise
            why = f"Starting again from the whole files ({error})"
        remove_work(attempt)
        inputs.wait()
        reporter.note(why)
    if kept:
        unread = f", and did not read {len(known)} of {len(listings)} inputs" if known else ""
        reporter.note(f"Kept {len(kept)} packages that had not changed{unread}")
    previous.remember(packed.staged, listings)
    for comparison in packed.contents.comparisons:
        report(comparison, reporter)
    return packed


def _lay_out_and_emit(
    job: Job, inputs: Inputs, known: Mapping[str, InputListing], reporter: Reporter
) -> tuple[Packed, dict[str, InputListing]]:
    """One pass, which feeds every format at once. The `known` inputs are not read."""
    sizes = inputs.sizes
    to_read = sum(size for name, size in sizes.items() if name not in known)
    with reporter.progress("pack", to_read if all(sizes.values()) else None) as advance:
        blobs = (*job.lock.blobs, *job.lock.builder_blobs)
        files = {blob.input: inputs.open(blob, advance) for blob in blobs}
        for name, listing in known.items():
            files[name] = replace(files[name], listing=listing)
        emitters = {name: kind(job) for name, kind in emitters_for(job.plan).items()}
        sinks = [emitter for emitter in emitters.values() if emitter.takes_entries()]
        log = _WarningLog(reporter)
        layout = TreeLayout(job.lock, files, sinks, job.work, log)
        manifest = inputs.read_with(partial(layout.run, job.jobs))
        for name, emitter in emitters.items():
            job.staged[name] = emitter.finish(manifest)
    staged = [item for name in job.plan.formats for item in job.staged[name]]
    contents = Contents(layout.comparisons, manifest.facts.get(LACKS_FACT, ""), log.warnings)
    return Packed(staged, contents), layout.listings


def space_for(plan: Plan, sizes: Mapping[str, int]) -> Space:
    """`sizes` are those of the inputs."""
    whole = {component.name for component in plan.lock.components if component.development}
    theirs = plan.lock.application.inputs if plan.lock.application else set()
    mostly_used = 0
    for name, size in sizes.items():
        # A small part of a large input may take next to nothing.
        components = Router(plan.lock, name).components
        if name in theirs or 2 * len(components & whole) > len(components):
            mostly_used += size
    emitters = emitters_for(plan).values()
    return Space(
        least=int(mostly_used * sum(emitter.least_size for emitter in emitters)),
        usual=int(sum(sizes.values()) * sum(emitter.usual_size for emitter in emitters)),
    )
