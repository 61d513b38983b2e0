"""Writing, updating and checking a project's locks."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sdkpack.artifacts.differences import Difference, difference_between
from sdkpack.artifacts.inventory import inventory_of_lock
from sdkpack.base.errors import errors_about, suggest
from sdkpack.base.files import replace_file
from sdkpack.base.folders import ensure_own_folder, sync_folder
from sdkpack.base.text import words
from sdkpack.matrix.lock_files import ProjectLock, content_of
from sdkpack.matrix.project import Project, Slot
from sdkpack.matrix.updates import Relocking, updatable_in, versions_in
from sdkpack.model import Lock, Reporter, UsageError
from sdkpack.model.lock import read_lock
from sdkpack.pipeline.pinning import pinned_lock
from sdkpack.pipeline.site import Site
from sdkpack.settings import FILE_NAME, Settings, load_settings

LockState = Literal["current", "stale", "unused", "created", "updated", "removed"]
_UNUSED = "no entry of the matrix has it any more"


@dataclass(frozen=True)
class LockReport:
    name: str
    path: Path
    state: LockState
    title: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # of the SDK and its companions
    reasons: list[str] = field(default_factory=list)  # why it is, or was, stale
    difference: Difference | None = None


def check_locks(settings: Settings | None = None) -> list[LockReport]:
    """Compares each lock with its entry. Uses no network and no table, and writes nothing."""
    project = _project(settings or load_settings())
    reports = []
    for slot in project.slots:
        state: LockState = "stale" if slot.staleness else "current"
        locked = slot.found.lock if slot.found else None
        reports.append(_report(slot.path, state, locked, slot.staleness))
    return reports + [_report(item.path, "unused", item.lock, [_UNUSED]) for item in project.unused]


def lock(
    settings: Settings | None = None,
    reporter: Reporter | None = None,
    *,
    update: bool | Sequence[str] = False,
    allow_unpinned: bool = False,
    dry_run: bool = False,
) -> list[LockReport]:
    """Brings the stale locks up to date, and changes as few of their versions as it can.

    `update` moves everything, or what it names, to the newest releases that the entries allow.
    If any entry fails, nothing is written.
    """
    site = Site(settings, reporter)
    project = _project(site.settings)
    names = [] if isinstance(update, bool) else words(update)
    _refuse_unknown(names, project.slots)
    reports = []
    contents = {}
    for slot in project.slots:
        previous = slot.found or _renamed(slot, project.unused)
        is_whole = update is True or not slot.names.isdisjoint(names)
        with errors_about(f"cannot lock {slot.name}"):
            new = _lock_for(slot, previous, names, is_whole, allow_unpinned, site)
        if slot.found and new is slot.found.lock and not slot.staleness:
            reports.append(_report(slot.path, "current", new))
        else:
            contents[slot.path] = content_of(new, slot.path.name, project.file.name, slot.asks)
            reports.append(_report_written(slot, previous, new))
    reports += map(_report_unused, project.unused)
    if not dry_run:
        _write(contents, [report.path for report in reports if report.state == "removed"])
    return reports


def _project(settings: Settings) -> Project:
    if not settings.matrix:
        problem = f"{settings.file} has no matrix" if settings.file else f"no {FILE_NAME} is here"
        raise UsageError(
            f"{problem}, so there is nothing to lock", "`sdkpack init --sdk cu128` writes one."
        )
    project = Project(settings)
    for item in project.combinations:
        if item.request.lock:  # the project's own, which must at least be whole
            read_lock(Path(item.request.lock))
    return project


def _renamed(slot: Slot, unused: Sequence[ProjectLock]) -> ProjectLock | None:
    """The lock that this entry had under another name. The entry may have changed in other ways."""

    def is_of_the_same_thing(item: ProjectLock) -> bool:
        asks = item.entry.asks
        is_same = all(asks.get(key) == slot.asks.get(key) for key in ("sdk", "for", "app", "chip"))
        return is_same and slot.asks.get("platform") in (None, [item.lock.platform])

    def likeness(item: ProjectLock) -> int:
        return sum(item.entry.asks.get(key) == values for key, values in slot.asks.items())

    return max(filter(is_of_the_same_thing, unused), key=likeness, default=None)


def _refuse_unknown(names: Sequence[str], slots: Sequence[Slot]) -> None:
    known = [slot.name for slot in slots]
    known += (name for slot in slots if slot.found for name in updatable_in(slot.found.lock))
    for name in names:
        if name not in known and not any(name in slot.names for slot in slots):
            raise UsageError(
                f"no lock is named {name!r}, or has an SDK, companion or package of that name",
                suggest(name, known),
            )


def _lock_for(
    slot: Slot,
    previous: ProjectLock | None,
    names: Sequence[str],
    is_whole: bool,
    allow_unpinned: bool,
    site: Site,
) -> Lock:
    """The very object of `previous`, if nothing is to change."""
    request = dataclasses.replace(slot.combination.request, allow_unpinned=allow_unpinned)
    if previous is None:
        return pinned_lock(request, None, site)
    moving = [name for name in updatable_in(previous.lock) if is_whole or name in names]
    is_stale = previous.is_edited or previous.entry.asks != slot.asks
    if not (is_stale or moving):
        return previous.lock
    relocking = Relocking(previous.lock, moving, is_whole)
    if previous.entry.asks.get("sdk") != slot.asks.get("sdk"):
        return relocking.lock_of_other_release(request, site)
    if previous.is_edited:
        return relocking.lock_from_the_tables(request, site)
    new = relocking.lock(request, site)
    return new if is_stale or is_whole or relocking.has_moved(new) else previous.lock


def _report(
    path: Path, state: LockState, locked: Lock | None, reasons: Sequence[str] = ()
) -> LockReport:
    if locked is None:
        return LockReport(path.stem, path, state, reasons=list(reasons))
    return LockReport(path.stem, path, state, locked.title, versions_in(locked), list(reasons))


def _report_written(slot: Slot, previous: ProjectLock | None, new: Lock) -> LockReport:
    if slot.found:
        report = _report(slot.path, "updated", new, slot.staleness)
    else:
        origin = [f"it carries on from {previous.path.name}"] if previous else []
        report = _report(slot.path, "created", new, origin)
    if previous is None or previous.lock is new:
        return report
    old = inventory_of_lock(previous.lock, previous.path)
    difference = difference_between(old, inventory_of_lock(new, slot.path))
    return dataclasses.replace(report, difference=difference)


def _report_unused(item: ProjectLock) -> LockReport:
    if item.is_edited:  # it may hold somebody's work
        reason = f"{_UNUSED}; it was edited, so delete it yourself"
        return _report(item.path, "unused", item.lock, [reason])
    return _report(item.path, "removed", item.lock, [_UNUSED])


def _write(contents: dict[Path, bytes], removed: Sequence[Path]) -> None:
    for path, content in contents.items():
        ensure_own_folder(path.parent)
        replace_file(path, content)
    for path in removed:
        path.unlink()
        sync_folder(path.parent)
