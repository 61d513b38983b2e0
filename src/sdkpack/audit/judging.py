"""From a build, the tables and the waivers to the state of each advisory."""

import datetime
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from sdkpack.audit.results import (
    AdvisoryState,
    BuildAudit,
    JudgedAdvisory,
    JudgedWaiver,
    by_severity,
    counted,
)
from sdkpack.audit.subjects import ComponentCopy, Subject
from sdkpack.audit.tables import SEVERITIES, Advisory, AdvisoryTable
from sdkpack.base.errors import some
from sdkpack.base.versions import has_reached
from sdkpack.model.application import APP, PYTHON
from sdkpack.model.layout import BASE
from sdkpack.model.settings import Waiver
from sdkpack.tree.manifest import CARRIED_FOLDER

_ASKED_FOR = "asked for"  # a lock's reason for a component that the user named


class Gate:
    """The threshold and the waivers. It remembers which of them were used."""

    def __init__(
        self, fail_on: str | None, waivers: Sequence[Waiver], today: datetime.date
    ) -> None:
        self.fail_on = fail_on
        self._waivers = waivers
        self._today = today
        self._used: set[str] = set()

    def stops(self, advisory: Advisory) -> bool:
        return self.fail_on is not None and advisory.score >= SEVERITIES[self.fail_on]

    def waive(self, name: str) -> JudgedWaiver | None:
        self._used.add(name.upper())
        fitting = (w for w in self.waivers() if w.id.upper() == name.upper())
        return next((waiver for waiver in fitting if waiver.state == "used"), None)

    def waivers(self) -> list[JudgedWaiver]:
        return [
            JudgedWaiver(w.id.strip(), w.reason.strip(), _day(w.until), self._state(w))
            for w in self._waivers
        ]

    def warnings(self) -> list[str]:
        waivers = self.waivers()
        expired = [f"{w.id} (on {w.until})" for w in waivers if w.state == "expired"]
        unused = [waiver.id for waiver in waivers if waiver.state == "unused"]
        said = {"expired waivers, which no longer count": expired, "unused waivers": unused}
        return [f"{what}: {some(names, 20)}" for what, names in said.items() if names]

    def _state(self, waiver: Waiver) -> Literal["used", "unused", "expired"]:
        if waiver.until and waiver.until < self._today:
            return "expired"
        return "used" if waiver.id.strip().upper() in self._used else "unused"


def _day(date: datetime.date | None) -> str | None:
    return date.isoformat() if date else None


def _state_of(release: str, is_whole: bool, fixed_in: str | None) -> AdvisoryState:
    """A `release` that is not whole is a version's start: 12 may be before 12.9.1 or after."""
    if fixed_in is None:
        return "affected"
    if release and has_reached(release, re.sub(r"(\.0)+$", "", fixed_in)):
        return "fixed"
    if not release or (not is_whole and fixed_in.startswith(f"{release}.")):
        return "unknown"
    return "affected"


def remedy(
    product: str, fixed_in: str | None, without: Sequence[str], wheels: Sequence[str]
) -> str:
    text = f"fixed in {product} {fixed_in}" if fixed_in else "no release has a fix"
    if wheels:
        text += f"; update the application's {some(wheels)}"
    if without:
        text += f"{', or' if fixed_in else ';'} build --without {','.join(without)}"
    return text


def wheels_among(copies: Sequence[ComponentCopy]) -> list[str]:
    return sorted({copy.holder for copy in copies if copy.held_by == "wheel"})


class _TableJudge:
    def __init__(self, subject: Subject, table: AdvisoryTable, gate: Gate) -> None:
        self._subject = subject
        self._table = table
        self._gate = gate
        self.copies = {
            name: subject.copies(name, advised, table.products[advised.product])
            for name, advised in table.components.items()
        }

    def covered_components(self) -> set[str]:
        products = {self._table.product_of(advisory) for advisory in self._table.advisories}
        parts = self._subject.components.values()
        return {p.name for p in parts if any(self._subject.belongs_to(p, x) for x in products)}

    def judged(self) -> Iterator[JudgedAdvisory]:
        manifest = self._subject.manifest
        for advisory in self._table.advisories:
            product = self._table.product_of(advisory)
            by_state: dict[AdvisoryState, list[ComponentCopy]] = {}
            for copy in (copy for name in advisory.components for copy in self.copies[name]):
                state = _state_of(copy.release, copy.held_by == "component", advisory.fixed_in)
                by_state.setdefault(state, []).append(copy)
            if by_state:
                worst_first: tuple[AdvisoryState, ...] = ("affected", "unknown", "fixed")
                state = next(state for state in worst_first if state in by_state)
                yield self._judged(advisory, state, by_state[state])
            elif product.sdk == manifest.sdk:
                release = "" if product.companion else manifest.version
                is_fixed = _state_of(release, True, advisory.fixed_in) == "fixed"
                yield self._judged(advisory, "fixed" if is_fixed else "left-out", [])

    def _judged(
        self, advisory: Advisory, state: AdvisoryState, copies: list[ComponentCopy]
    ) -> JudgedAdvisory:
        table = self._table
        product = table.product_of(advisory)
        is_open = state in ("affected", "unknown")
        waiver = self._gate.waive(advisory.id) if is_open else None
        without = []
        if is_open and all(copy.held_by == "component" for copy in copies):
            without = self._subject.needing({copy.holder for copy in copies})
        wheels = wheels_among(copies) if state == "affected" else []
        return JudgedAdvisory(
            id=advisory.id,
            state=state,
            severity=advisory.severity,
            score=advisory.score,
            product=product.title,
            of_sdk=product.sdk == self._subject.manifest.sdk and not product.companion,
            components=list(advisory.components),
            fixed_in=advisory.fixed_in,
            copies=copies,
            without=without,
            remedy=remedy(product.title, advisory.fixed_in, without, wheels),
            waiver=waiver,
            fails=state == "affected" and not waiver and self._gate.stops(advisory),
            weakness=advisory.weakness,
            cwe=advisory.cwe,
            vector=advisory.vector,
            vendor=table.vendor,
            bulletin=advisory.bulletin,
            published=_day(advisory.published),
            link=table.link.replace("{id}", advisory.id),
            note=advisory.note,
        )


def judge(subject: Subject, tables: Sequence[AdvisoryTable], gate: Gate) -> BuildAudit:
    found: dict[tuple[str, str], JudgedAdvisory] = {}
    covered: set[str] = set()
    copies: list[ComponentCopy] = []
    for table in sorted(tables, key=lambda table: table.date):
        table_judge = _TableJudge(subject, table, gate)
        found |= {(item.id, item.product): item for item in table_judge.judged()}
        covered |= table_judge.covered_components()
        copies += (copy for listed in table_judge.copies.values() for copy in listed)
    advisories = sorted(found.values(), key=lambda item: (-item.score, item.id))
    # `base` holds none of the vendor's programs, so having data for it says nothing.
    is_covered = bool(covered - {BASE}) or any(copy.release for copy in copies)
    no_data_id = f"no-data-{subject.manifest.sdk}"
    no_data_waiver = None if is_covered else gate.waive(no_data_id)
    fails_blind = bool(gate.fail_on) and not is_covered and not no_data_waiver
    return BuildAudit(
        path=subject.artifact.path,
        kind=subject.inventory.kind,
        title=subject.inventory.title,
        judged_by="components" if subject.lock else "files",
        covered=is_covered,
        verdict=_verdict(advisories, is_covered),
        advisories=advisories,
        not_covered=list(_not_covered(subject, covered)),
        no_data_id=no_data_id,
        no_data_waiver=no_data_waiver,
        fails=fails_blind or any(item.fails for item in advisories),
        notes=list(_notes(subject, advisories, copies)),
    )


def _verdict(advisories: Sequence[JudgedAdvisory], is_covered: bool) -> str:
    affected = [item for item in advisories if item.state == "affected"]
    if affected:
        count = counted(len(affected), "advisory applies", "advisories apply")
        text = f"{count} ({by_severity(affected)})"
    elif is_covered:
        text = "no advisory in the table is known to apply"
    else:
        text = "NOT AUDITED, because the table has no data for it"
    if waived := sum(1 for item in affected if item.waiver):
        text += f", {waived} waived"
    if unknown := sum(item.state == "unknown" for item in advisories):
        text += f"; {unknown} {'more ' if affected else ''}cannot be ruled out"
    return text


def _not_covered(subject: Subject, covered: set[str]) -> Iterator[str]:
    manifest = subject.manifest
    if BASE not in covered:
        yield f"{manifest.sdk} {manifest.version}"
    for part in manifest.components:
        if part.name not in covered and subject.is_companion(part):
            yield f"{part.name} {part.version}"
    if subject.wheels or APP in subject.components:
        yield f"the application's {counted(len(subject.wheels), 'wheel', 'wheels')}"
    if python := subject.components.get(PYTHON):
        yield f"Python {python.version} and its libraries"
    if CARRIED_FOLDER in subject.components:
        yield "the carried sources"
    if subject.inventory.kind in ("bundle", "prefix"):
        yield "the installer's Python"


def _notes(
    subject: Subject, advisories: Sequence[JudgedAdvisory], copies: Sequence[ComponentCopy]
) -> Iterator[str]:
    advised = {name for item in advisories for name in item.without}
    if subject.lock:
        named = [c.name for c in subject.lock.components if c.reason == _ASKED_FOR]
        if both := [name for name in named if name in advised]:
            yield f"To leave out {some(both)}, also stop asking for it in --components or --with."
        if subject.wheels:
            yield "A lock does not list a wheel's files. Audit the bundle to find other copies."
    unknown = {(c.component, c.place) for a in advisories if a.state == "unknown" for c in a.copies}
    for copy in copies:
        # Its advisories all apply through another copy, which hides that this one would remain.
        if not copy.release and (copy.component, copy.place) not in unknown:
            yield f"There is another {copy.component}, of an unknown release, in {copy.place}."
    if (prefix := subject.prefix) and prefix.current:
        others = [str(g.number) for g in prefix.generations if g.number != prefix.current.number]
        if others:
            yield (
                f"This is generation {prefix.current.number}. Others are still on the disk "
                f"({some(others)}): audit {subject.artifact.path}/generations/N, or prune them."
            )
