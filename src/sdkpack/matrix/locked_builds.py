"""What a build with no --sdk builds."""

import dataclasses
from pathlib import Path

from sdkpack.matrix.lock_files import FOLDER
from sdkpack.matrix.project import Project
from sdkpack.matrix.requests import combinations_of, expand
from sdkpack.model import Lock, Request, SdkpackError, UsageError
from sdkpack.model.lock import read_lock
from sdkpack.model.platforms import platform_named
from sdkpack.settings import Settings

_NOT_FIXED_BY_A_LOCK = ("formats", "out", "compact", "split", "compression", "build_number")


def requests_of(settings: Settings, given: Request | None = None) -> list[Request]:
    """The builds of the matrix: from its locks if it has any, and else as `expand` gives them."""
    given = given or Request()
    project = Project(settings)
    if not project.has_locks:
        return expand(settings.matrix, given)
    _refuse_stale(project)
    # These two choose among the locks. Other options that would change one are refused later.
    rest = dataclasses.replace(given, platform=None, chip=None)
    requests: list[Request] = []
    for item in combinations_of(settings.matrix, rest):
        path = Path(item.request.lock or project.path_of(item))
        base = item.request if item.request.lock else rest
        free = {name: getattr(item.request, name) for name in _NOT_FIXED_BY_A_LOCK}
        request = dataclasses.replace(base, lock=str(path), **free)
        if request not in requests and _is_chosen(read_lock(path), given):
            requests.append(request)
    if not requests:
        wanted = " and ".join(filter(None, (given.platform, given.chip)))
        raise UsageError(
            f"no lock of {project.file} is for {wanted}",
            "Add it to an entry and run `sdkpack lock`, or name a release with --sdk.",
        )
    return requests


def _refuse_stale(project: Project) -> None:
    for slot in project.slots:
        if slot.staleness:
            raise SdkpackError(
                f"{FOLDER}/{slot.path.name} is stale: {'; '.join(slot.staleness)}",
                "Run `sdkpack lock`, and review what changes.",
            )


def _is_chosen(lock: Lock, given: Request) -> bool:
    if given.platform and platform_named(given.platform) != lock.platform:
        return False
    return not given.chip or given.chip.strip().lower() == lock.chip
