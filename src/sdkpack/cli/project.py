"""`init` and `lock`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Sequence

from sdkpack import matrix
from sdkpack.base.console import say, say_json, say_wrapped
from sdkpack.base.text import words
from sdkpack.cli.build import only_application
from sdkpack.cli.common import ConsoleReporter, settings_of, shown_path
from sdkpack.cli.differences import say_difference
from sdkpack.model.settings import MatrixEntry

_WOULD = {"created": "Would create", "updated": "Would update", "removed": "Would remove"}


def init_command(options: Namespace) -> int:
    for_, app = only_application(options)
    entry = None
    if options.sdk or for_ or app:
        entry = MatrixEntry(
            sdk=words(options.sdk),
            platform=words(options.platform),
            chip=options.chip or [],
            components=options.components,
            with_=options.with_,
            without=options.without,
            format=options.format,
            compact=options.compact,
            split=options.split,
            source=options.source,
            for_=for_ or "",
            app=app or "",
            python=options.python or [],
            glibc=options.glibc,
        )
    paths = matrix.init(options.folder, entry, ci=options.ci, settings=settings_of(options))
    if options.json:
        say_json({"files": [path.absolute() for path in paths]})
        return 0
    for path in paths:
        say(f"Wrote {path}")
    if entry and not options.quiet:
        is_here = os.path.samefile(options.folder, ".")
        there = "" if is_here else f"cd {shlex.quote(options.folder)} && "
        say(f"Next: {there}sdkpack lock")
    return 0


def lock_command(options: Namespace) -> int:
    settings = settings_of(options, of_project=True)
    if options.check:
        reports = matrix.check_locks(settings)
    else:
        reports = matrix.lock(
            settings,
            ConsoleReporter(options),
            update=options.update is not None and (options.update or True),
            allow_unpinned=options.allow_unpinned,
            dry_run=options.dry_run,
        )
    ok = not any(report.state in ("stale", "unused") for report in reports)
    if options.json:
        say_json({"ok": ok, "dry_run": options.dry_run, "locks": reports})
    else:
        _say_locks(reports, options)
    return 0 if ok else 1


def _say_locks(reports: Sequence[matrix.LockReport], options: Namespace) -> None:
    changes = [report for report in reports if report.state != "current"]
    for report in reports if options.verbose else changes:
        state = _WOULD.get(report.state) if options.dry_run else None
        say(f"{state or report.state.capitalize()} {shown_path(report.path)}{_holding(report)}")
        for reason in report.reasons:
            say_wrapped(reason, "  - ")
        if report.difference and not options.quiet:
            say_difference(report.difference, options.verbose)
    current = len(reports) - len(changes)
    if options.check and changes:
        say("Run `sdkpack lock`, review what changes, and commit it.")
    elif not reports:
        say("Every entry names locks of its own, so there is nothing to lock.")
    elif current and not options.quiet:
        count = f"{current} {'other ' if changes else ''}lock{'s are' if current > 1 else ' is'}"
        newest = ", at the newest pinned releases allowed" if options.update == [] else ""
        say(f"{count} up to date{newest}.")


def _holding(report: matrix.LockReport) -> str:
    if report.difference or report.state not in ("created", "current"):
        return ""
    others = [f"{name} {version}" for name, version in report.versions.items()][1:]
    return f": {report.title}" + (f" with {', '.join(others)}" if others else "")
