"""What an audit found. `--json` prints these as they are."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sdkpack.audit.subjects import ComponentCopy
from sdkpack.audit.tables import SEVERITIES
from sdkpack.base.errors import some

FORMAT = 1

AdvisoryState = Literal["affected", "unknown", "left-out", "fixed"]


@dataclass(frozen=True)
class JudgedWaiver:
    id: str
    reason: str
    until: str | None
    state: Literal["used", "unused", "expired"]


@dataclass(frozen=True)
class JudgedAdvisory:
    id: str
    state: AdvisoryState
    severity: str
    score: float
    product: str
    of_sdk: bool  # the product is the build's SDK, and not a companion
    components: list[str]
    fixed_in: str | None
    copies: list[ComponentCopy]  # those that are affected, or else those that may be
    without: list[str]  # a build `--without` these has no affected copy; empty if none would
    remedy: str
    waiver: JudgedWaiver | None
    fails: bool  # the gate
    weakness: str
    cwe: int
    vector: str
    vendor: str
    bulletin: str
    published: str | None
    link: str
    note: str


@dataclass(frozen=True)
class BuildAudit:
    path: Path
    kind: str
    title: str
    judged_by: Literal["files", "components"]
    covered: bool  # the tables have data for at least a part of it
    verdict: str
    advisories: list[JudgedAdvisory]  # the most severe first
    not_covered: list[str]  # the parts for which the tables have no data
    no_data_id: str  # of the waiver that lets it pass if nothing is covered
    no_data_waiver: JudgedWaiver | None
    fails: bool
    notes: list[str]

    def in_state(self, state: AdvisoryState) -> list[JudgedAdvisory]:
        return [advisory for advisory in self.advisories if advisory.state == state]


@dataclass(frozen=True)
class TableCoverage:
    path: Path
    vendor: str
    date: str
    age_days: int
    since: str | None  # when its oldest advisory was published
    made_from: str
    advisories: int
    products: list[str]


@dataclass(frozen=True)
class AuditReport:
    format: int
    sdkpack: str
    time: str
    fail_on: str | None
    passed: bool | None  # None with no `fail_on`
    builds: list[BuildAudit]
    tables: list[TableCoverage]
    coverage: str  # in a sentence or two
    waivers: list[JudgedWaiver]
    warnings: list[str]
    export: Path | None = None


def counted(count: int, one: str = "advisory", many: str = "advisories") -> str:
    return f"{count} {one if count == 1 else many}"


def by_severity(advisories: Iterable[JudgedAdvisory]) -> str:
    counts = Counter(advisory.severity for advisory in advisories)
    return ", ".join(f"{counts[name]} {name}" for name in reversed(SEVERITIES) if counts[name])


def unknown_copies(build: BuildAudit) -> dict[str, list[JudgedAdvisory]]:
    """The advisories that cannot be ruled out, by the copy that is the reason."""
    found: dict[str, list[JudgedAdvisory]] = {}
    for advisory in build.in_state("unknown"):
        for copy in advisory.copies:
            found.setdefault(f"{copy.component} in {copy.place}", []).append(advisory)
    return found


def gate_verdict(report: AuditReport) -> str:
    if report.fail_on is None:
        return ""
    lowest = SEVERITIES[report.fail_on]
    severe = [item for build in report.builds for item in build.advisories if item.score >= lowest]
    said = []
    if failing := {item.id for item in severe if item.fails}:
        said.append(f"{counted(len(failing))} that severe or worse ({some(sorted(failing), 3)})")
    if blind := sorted({b.no_data_id for b in report.builds if b.fails and not b.covered}):
        said.append(f"no data for a build (to accept that, waive {' and '.join(blind)})")
    if waived := {item.id for item in severe if item.waiver}:
        said.append(f"{len(waived)} {'more ' if failing else ''}waived")
    if unknown := {item.id for item in severe if item.state == "unknown" and not item.waiver}:
        said.append(f"{len(unknown)} not ruled out (not counted)")
    if any(build.no_data_waiver for build in report.builds):
        said.append("a build with no data is waived")
    outcome = f"{'Passed' if report.passed else 'FAILED'} --fail-on {report.fail_on}"
    return f"{outcome}: {'; '.join(said)}." if said else f"{outcome}."
