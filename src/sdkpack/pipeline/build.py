"""The flow of a build: resolve, fetch, lay out, emit, commit."""

from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.files import require_space
from sdkpack.base.text import licenses_in
from sdkpack.base.workspace import workspace
from sdkpack.model import Lock, Request
from sdkpack.pipeline import reuse
from sdkpack.pipeline.inputs import fetch_all, fetching
from sdkpack.pipeline.pack import Packed, pack, space_for
from sdkpack.pipeline.plan import choose_plan, choose_task, require_inputs
from sdkpack.pipeline.runtime import NoRuntimeError, fetch_runtime, skip_bundle
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Build, Fetched, Task
from sdkpack.stages.emit.commit import move_into_place, write_lock


def build(request: Request, site: Site) -> Build:
    task = choose_task(request, site)
    if done := reuse.finished(task, site):
        return done
    begin(task, site)
    with workspace(task.out) as work, fetching(task, site) as inputs:
        packed = pack(task, inputs, work, site)
        done = commit(task, inputs.lock, packed, site)
    reuse.remember(task, done, site)
    return done


def begin(task: Task, site: Site) -> None:
    """Names the vendor's terms, and refuses a disk that is too small, before any download."""
    lock = task.plan.lock
    licenses = some(licenses_in(component.license for component in lock.components))
    site.reporter.note(f"Building {lock.title}. The vendor's terms apply: {licenses}")
    sizes = {blob.input: blob.size or 0 for blob in lock.blobs}
    require_space(task.out, space_for(task.plan, sizes).least)


def commit(task: Task, lock: Lock, packed: Packed, site: Site) -> Build:
    """Makes the artifacts visible. `lock` has the hash of every input."""
    lock_path = write_lock(lock, task.out)
    artifacts = move_into_place(packed.staged, task.out, site.reporter)
    return Build(lock, lock_path, artifacts, skipped=task.skipped, contents=packed.contents)


def fetch(request: Request, site: Site) -> Fetched:
    """The first half alone: afterwards, the lock builds offline."""
    plan, given = choose_plan(request, site, will_build=False)
    require_inputs(plan.lock, given, site)
    inputs = fetch_all(plan.lock, given, site)
    files = dict(inputs.files)
    skipped = {}
    for name, file in given.items():
        files[name] = site.cache.copy_in(file.path, file.sha256)
    if plan.needs_runtime:
        try:
            files |= fetch_runtime(plan.lock.runtime, plan.lock.platform, site)
        except NoRuntimeError as error:
            skipped = skip_bundle(error, site)
    lock_path = write_lock(inputs.lock, Path(request.out).absolute())
    return Fetched(inputs.lock, lock_path, files, skipped)
