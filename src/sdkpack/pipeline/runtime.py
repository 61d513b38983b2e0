"""Getting the Python that a bundle carries."""

from collections.abc import Sequence
from dataclasses import replace

from sdkpack.base.errors import some
from sdkpack.model import Blob, IntegrityError, SdkpackError, UsageError
from sdkpack.model.emitters import Runtime
from sdkpack.model.plan import BUNDLE
from sdkpack.pipeline.reuse import builder_identity
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Task
from sdkpack.stages.emit.bundle import runtime
from sdkpack.stages.fetch import fetch
from sdkpack.store.cache import Cached


class NoRuntimeError(SdkpackError):
    """No bundle can be made here, though the other formats can."""


def fetch_runtime(blobs: Sequence[Blob], platform: str, site: Site) -> dict[str, Cached]:
    if not blobs:
        raise NoRuntimeError(
            f"no table pins a Python for {platform}",
            "Add one to a site table, python/VERSION.toml; see docs/bundles.md.",
        )
    names = some(f"{blob.channel}/{blob.filename}" for blob in blobs)
    hint = (
        f"Get the conda packages {names} and pass them to `sdkpack import`, or name a mirror of "
        "the channel in .condarc."
    )
    if why := site.reach.why_unavailable(blobs):
        raise NoRuntimeError(f"its Python is out of reach: {why}", hint)
    try:
        return fetch(blobs, site.cache, site.settings, site.reporter)
    except (IntegrityError, UsageError):
        raise
    except SdkpackError as error:
        raise NoRuntimeError(error.message, hint) from error


def prepare_runtime(blobs: Sequence[Blob], platform: str, site: Site) -> Runtime:
    fetched = fetch_runtime(blobs, platform, site)
    files = [fetched[blob.input] for blob in blobs]
    key = f"runtime {builder_identity()} {[file.sha256 for file in files]}"
    # Trimming and compressing take seconds, so the result is kept.
    if (part := site.cache.read_memo(key)) is None:
        part = runtime.python_part([file.path for file in files], site.settings.jobs)
        site.cache.write_memo(key, part)
    return Runtime([(file.path, file.sha256) for file in files], part)


def skip_bundle(error: NoRuntimeError, site: Site) -> dict[str, str]:
    """Warns, and returns the reason by format."""
    why = f"{error.message}. {error.hint}"
    site.reporter.warn(f"there will be no bundle: {why}")
    return {BUNDLE: why}


def with_runtime(task: Task, site: Site) -> Task:
    """If the runtime cannot be had, the task without its bundle, unless that leaves nothing."""
    plan = task.plan
    try:
        return replace(task, runtime=prepare_runtime(plan.lock.runtime, plan.lock.platform, site))
    except NoRuntimeError as error:
        others = tuple(name for name in plan.formats if name != BUNDLE)
        if not others:
            raise
        plan = replace(plan, formats=others, compact=False, split=None, sign=None)
        return replace(task, plan=plan, skipped=skip_bundle(error, site))
