"""Many builds at once: each is fetched here, and made by an executor. One failure loses no other.

outcomes = matrix.build([api.Request(sdk="cu118"), api.Request(sdk="cu128")])
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from sdkpack import plugins
from sdkpack.base.errors import as_failure
from sdkpack.base.workspace import workspace
from sdkpack.matrix.local import LocalExecutor
from sdkpack.matrix.locked_builds import requests_of
from sdkpack.matrix.locking import LockReport, check_locks, lock
from sdkpack.matrix.new_project import init
from sdkpack.matrix.requests import expand
from sdkpack.model import Executor, Reporter, Request, SdkpackError
from sdkpack.pipeline import reuse
from sdkpack.pipeline.build import begin, commit
from sdkpack.pipeline.build import build as build_one
from sdkpack.pipeline.inputs import Inputs, fetch_all
from sdkpack.pipeline.pack import pack
from sdkpack.pipeline.plan import choose_task
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Build, Task
from sdkpack.settings import Settings

__all__ = ["LockReport", "build", "check_locks", "expand", "init", "lock", "requests_of"]

T = TypeVar("T")


def build(
    requests: Sequence[Request], settings: Settings | None = None, reporter: Reporter | None = None
) -> list[Build | SdkpackError]:
    """An outcome for each request, in order. What is built already is not built again."""
    if not requests:
        return []
    site = Site(settings, reporter)
    named = site.settings.executor.strip().lower()
    kind = _executor(named)
    if len(requests) == 1 and named == "auto" and kind is LocalExecutor:
        # In this process it shows progress, and packs while it downloads.
        return [attempt(partial(build_one, requests[0], site))]
    executor = kind(site.settings, Path(requests[0].out).absolute(), site.reporter)
    outcomes: dict[int, Build | SdkpackError] = {}
    jobs: list[_PackJob] = []
    for number, request in enumerate(requests):
        fetched = attempt(partial(_fetch, number, request, site))
        if isinstance(fetched, _PackJob):
            jobs.append(fetched)
        else:
            outcomes[number] = fetched
    if jobs:
        with closing(executor.run(jobs)) as ends:
            for index, end in ends:
                outcomes[jobs[index].number] = _told(jobs[index].task, end, site.reporter)
    return [outcomes[number] for number in range(len(requests))]


def _fetch(number: int, request: Request, site: Site) -> "Build | _PackJob":
    """The first half of a build, which needs the network."""
    task = choose_task(request, site)
    if done := reuse.finished(task, site):
        return done
    begin(task, site)
    inputs = fetch_all(task.plan.lock, task.given, site)
    return _PackJob(number, task, inputs, site.settings.cache)


@dataclass(frozen=True)
class _PackJob:
    """The second half. Its one setting is the cache: others may be secrets, and jobs reach disk."""

    number: int  # of its request
    task: Task
    inputs: Inputs
    cache: Path

    def __call__(self, threads: int) -> tuple[Build, list[str]]:
        warnings = _Warnings()
        site = Site(Settings(cache=self.cache, offline=True, jobs=threads), warnings)
        try:
            with workspace(self.task.out) as work:
                staged = pack(self.task, self.inputs, work, site)
                done = commit(self.task, self.inputs.lock, staged, site)
            reuse.remember(self.task, done, site)
            return done, warnings.texts
        except Exception as error:
            raise as_failure(error) from error


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def warn(self, text: str) -> None:
        self.texts.append(text)


def attempt(job: Callable[[], T]) -> T | SdkpackError:
    try:
        return job()
    except (SdkpackError, OSError) as error:
        return as_failure(error)


def _told(
    task: Task, end: tuple[Build, list[str]] | SdkpackError, reporter: Reporter
) -> Build | SdkpackError:
    title = task.plan.lock.title
    if isinstance(end, SdkpackError):
        reporter.note(f"Failed: {title}")
        return end
    done, warnings = end
    for warning in warnings:
        reporter.warn(f"{title}: {warning}")
    reporter.note(f"Done: {title}")
    return done


def _executor(name: str) -> type[Executor]:
    if name == "auto":
        kinds: list[type[Executor]] = plugins.every("executors")
        for kind in kinds:
            if kind.fits_here():
                return kind
        name = "local"
    named: type[Executor] = plugins.one("executors", name)
    return named
