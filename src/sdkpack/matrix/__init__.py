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
from sdkpack.api.building import Build, carry_out, decide, with_inputs
from sdkpack.api.making import Task
from sdkpack.api.site import Site
from sdkpack.base.console import as_failure
from sdkpack.matrix.requests import expand
from sdkpack.model import Executor, Reporter, Request, SdkpackError
from sdkpack.settings import Settings

__all__ = ["build", "expand"]

T = TypeVar("T")


def build(
    requests: Sequence[Request], settings: Settings | None = None, reporter: Reporter | None = None
) -> list[Build | SdkpackError]:
    """An outcome for each request, in order. What is built already is not built again."""
    if not requests:
        return []
    site = Site(settings, reporter)
    kind = _executor(site.settings.executor.strip().lower())
    executor = kind(site.settings, Path(requests[0].out).absolute(), site.reporter)

    def begin(request: Request) -> Build | Task:
        task = decide(request, site)
        return task if isinstance(task, Build) else with_inputs(task, site)

    begun = [attempt(partial(begin, request)) for request in requests]
    outcomes = {n: item for n, item in enumerate(begun) if not isinstance(item, Task)}
    tasks = [(number, item) for number, item in enumerate(begun) if isinstance(item, Task)]
    if tasks:
        with closing(executor.run([_Job(task, site.settings.cache) for _, task in tasks])) as ends:
            for index, end in ends:
                number, task = tasks[index]
                outcomes[number] = _told(task, end, site.reporter)
    return [outcomes[number] for number in range(len(requests))]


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
    for warning in end[1]:
        reporter.warn(f"{title}: {warning}")
    reporter.note(f"Done: {title}")
    return end[0]


def _executor(name: str) -> type[Executor]:
    kinds: list[type[Executor]] = plugins.every("executors") if name == "auto" else []
    fitting = next((kind for kind in kinds if kind.fits_here()), None)
    return fitting or plugins.one("executors", "local" if kinds else name)


class _Warnings(Reporter):
    def __init__(self) -> None:
        self.texts: list[str] = []

    def warn(self, text: str) -> None:
        self.texts.append(text)


@dataclass(frozen=True)
class _Job:
    """Holds no setting but the cache, because others may be secrets and jobs reach the disk."""

    task: Task
    cache: Path

    def __call__(self, threads: int) -> tuple[Build, list[str]]:
        warnings = _Warnings()
        site = Site(Settings(cache=self.cache, offline=True, jobs=threads), warnings)
        try:
            return carry_out(self.task, site), warnings.texts
        except Exception as error:
            raise as_failure(error) from error
