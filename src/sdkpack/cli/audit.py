"""`audit`."""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum
from functools import partial

from sdkpack.api import AuditReport, BuildAudit, JudgedAdvisory, audit
from sdkpack.audit.judging import remedy, wheels_among
from sdkpack.audit.results import by_severity, counted, gate_verdict, unknown_copies
from sdkpack.base.console import say, say_json, tell
from sdkpack.base.errors import some
from sdkpack.base.text import printable, wrapped
from sdkpack.base.versions import release_key
from sdkpack.cli.common import settings_of

_SCREEN_LINES = 50


class _Detail(IntEnum):
    """Each adds to the one before. By default we print the most that fits a screen."""

    VERDICTS = 0
    COMPONENTS = 1  # a line for each, and the advisories that fail the gate
    SEVERE = 2  # the names of those above low
    APPLYING = 3  # the names of all that apply
    LEFT_OUT = 4  # the names of those that do not count, too
    EVERYTHING = 5


def audit_command(options: Namespace) -> int:
    report = audit(
        options.paths,
        settings_of(options, of_project=True),
        fail_on=options.fail_on,
        export=options.export,
    )
    if options.json:
        say_json(report)
    else:
        say("\n".join(_fitting_lines(report, options)))
    for warning in report.warnings:
        tell(f"warning: {printable(warning)}")
    return 1 if report.passed is False else 0


def _fitting_lines(report: AuditReport, options: Namespace) -> list[str]:
    if options.verbose or options.quiet:
        return list(_lines(report, _Detail.EVERYTHING if options.verbose else _Detail.VERDICTS))
    for detail in reversed(list(_Detail)[:-1]):
        lines = list(_lines(report, detail))
        if detail < _Detail.LEFT_OUT:
            lines.append("This is shortened to fit a screen; -v lists everything.")
        if len(lines) <= _SCREEN_LINES:
            break
    return lines


_wrapped = partial(wrapped, hanging=2)


def _lines(report: AuditReport, detail: _Detail) -> Iterator[str]:
    yield from _wrapped(gate_verdict(report))
    for build in report.builds:
        if detail == _Detail.VERDICTS:
            yield from _wrapped(f"{build.path}: {'FAILS: ' if build.fails else ''}{build.verdict}")
        else:
            yield from _build_lines(build, detail)
            yield ""
    yield from _wrapped(report.coverage, hanging=0)
    if detail == _Detail.EVERYTHING:
        for table in report.tables:
            yield from _wrapped(
                f"{table.path}: {counted(table.advisories)}, from {table.made_from}"
            )
    if report.export:
        yield from _wrapped(f"Wrote the papers to {report.export}; start with report.html.")


def _grouped(
    advisories: Iterable[JudgedAdvisory], key: Callable[[JudgedAdvisory], str]
) -> Iterable[tuple[str, list[JudgedAdvisory]]]:
    groups: dict[str, list[JudgedAdvisory]] = {}
    for advisory in advisories:
        groups.setdefault(key(advisory), []).append(advisory)
    return groups.items()


def _components(advisory: JudgedAdvisory) -> str:
    return " and ".join(advisory.components)


def _places(advisory: JudgedAdvisory) -> str:
    places = (
        copy.component if copy.holder == copy.component else f"{copy.component} in {copy.place}"
        for copy in advisory.copies
    )
    return " and ".join(places)


def _build_lines(build: BuildAudit, detail: _Detail) -> Iterator[str]:
    yield from _wrapped(f"{build.title}: {build.verdict}")
    yield from _wrapped(f"in the {build.kind} {build.path}", "  ")
    is_roomy = detail > _Detail.COMPONENTS and build.advisories
    for places, group in _grouped(build.in_state("affected"), _places):
        if is_roomy:
            yield ""
        yield from _wrapped(f"{places}: {by_severity(group)}; {_remedy_for_all(group)}", "  ")
        yield from _advisory_lines(group, detail)
    if is_roomy:
        yield ""
    if unknown := unknown_copies(build):
        yield "  Cannot be ruled out, because the release of this copy is not known:"
    for place, group in unknown.items():
        yield from _wrapped(f"{place}: {by_severity(group)}", "    ")
        if detail == _Detail.EVERYTHING:
            yield from _rows(group)
    yield from _closed_lines(build, detail)
    waivers = [item.waiver for item in build.advisories] + [build.no_data_waiver]
    for waiver in filter(None, waivers if detail > _Detail.COMPONENTS else ()):
        until = f" until {waiver.until}" if waiver.until else ""
        yield from _wrapped(f"Waived{until}: {waiver.id}: {waiver.reason}", "  ")
    if build.not_covered:
        yield from _wrapped(f"No data for: {', '.join(build.not_covered)}", "  ")
    for note in build.notes:
        yield from _wrapped(note, "  ")


def _remedy_for_all(group: Sequence[JudgedAdvisory]) -> str:
    last = max(group, key=lambda item: (item.fixed_in is None, release_key(item.fixed_in or "")))
    text = remedy(last.product, last.fixed_in, last.without, wheels_among(last.copies))
    return f"all {text}" if last.fixed_in and len(group) > 1 else text


def _fix(advisory: JudgedAdvisory) -> str:
    return f"fixed in {advisory.fixed_in}" if advisory.fixed_in else "no fix yet"


def _marked(advisory: JudgedAdvisory) -> str:
    return advisory.id + ("(waived)" if advisory.waiver else "")


def _advisory_lines(group: Sequence[JudgedAdvisory], detail: _Detail) -> Iterator[str]:
    if detail == _Detail.EVERYTHING:
        yield from _rows(group)
        return
    shown = [
        item
        for item in sorted(group, key=lambda item: release_key(item.fixed_in or ""))
        if item.fails or detail >= (_Detail.APPLYING if item.severity == "low" else _Detail.SEVERE)
    ]
    for severity in dict.fromkeys(item.severity for item in group):
        alike = (item for item in shown if item.severity == severity)
        for fix, same in _grouped(alike, _fix):
            names = " ".join(sorted(map(_marked, same)))
            yield from _wrapped(names, f"    {severity:8}  {fix:16}  ", hanging=0)


def _rows(advisories: Iterable[JudgedAdvisory]) -> Iterator[str]:
    for item in advisories:
        start = f"    {item.id:14}  {item.severity:8} {item.score:4.1f}  {_fix(item):16}  "
        text = f"{item.weakness or '-'}{' (waived)' if item.waiver else ''}"
        yield from _wrapped(f"{text}. {item.note}" if item.note else text, start, hanging=0)


def _closed_lines(build: BuildAudit, detail: _Detail) -> Iterator[str]:
    left_out = list(_grouped(build.in_state("left-out"), _components))
    if left_out and detail >= _Detail.LEFT_OUT:
        yield "  Not counted, because the component is left out:"
        for components, group in left_out:
            if detail == _Detail.EVERYTHING:
                yield f"   {components}"
                yield from _rows(group)
            else:
                yield from _wrapped(
                    f"{components}: {' '.join(sorted(a.id for a in group))}", "    "
                )
    elif left_out:
        counts = some((f"{components} {len(group)}" for components, group in left_out), 20)
        yield from _wrapped(f"Not counted, because the component is left out: {counts}", "  ")
    if (fixed := build.in_state("fixed")) and detail > _Detail.COMPONENTS:
        yield f"  Not counted, because this release has the fix: {counted(len(fixed))}"
        if detail == _Detail.EVERYTHING:
            yield from _rows(fixed)
