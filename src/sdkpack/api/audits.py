"""Known vulnerabilities, and the papers for a transfer."""

import datetime
from collections.abc import Sequence
from pathlib import Path

from sdkpack import __version__
from sdkpack.artifacts import open_artifact
from sdkpack.audit.coverage import coverage_in_words, coverage_of
from sdkpack.audit.export import require_usable, write_export
from sdkpack.audit.judging import Gate, judge
from sdkpack.audit.papers import papers_of
from sdkpack.audit.results import FORMAT, AuditReport, BuildAudit, JudgedAdvisory, JudgedWaiver
from sdkpack.audit.subjects import Subject
from sdkpack.audit.tables import SEVERITIES, LoadedTables, check_components, load_tables
from sdkpack.base.errors import UsageError, suggest
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings

__all__ = ["AuditReport", "BuildAudit", "JudgedAdvisory", "JudgedWaiver", "audit"]


def audit(
    paths: Path | str | Sequence[Path | str],
    settings: Settings | None = None,
    *,
    fail_on: str | None = None,
    export: Path | str | None = None,
) -> AuditReport:
    """The vendors' advisories for locks, bundles, prefixes, trees, tarballs or manifests.

    With `fail_on`, a severity, the report's `passed` tells whether the gate lets them through.
    `export` is a folder for the papers of one of them, which is then checked in full.
    """
    named = [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]
    named = [found for path in named for found in _locks_in(path) or [path]]
    threshold = fail_on.lower() if fail_on else None
    if threshold and threshold not in SEVERITIES:
        raise UsageError(f"unknown severity {fail_on!r}", suggest(threshold, SEVERITIES))
    if not named:
        raise UsageError("nothing is named to audit", "Name a lock, a bundle or a prefix.")
    if export is not None and len(named) > 1:
        raise UsageError(
            f"--export takes one build, and {len(named)} are named",
            "Export each one to a folder of its own.",
        )
    site = Site(settings)
    today = datetime.datetime.now(datetime.UTC).date()
    loaded = load_tables(site.catalog.advisory_files(), today)
    for path, table in loaded.by_path.items():
        check_components(path, table, site.catalog.recipes)
    tables = list(loaded.by_path.values())
    gate = Gate(threshold, site.settings.waivers, today)
    if export is None:
        builds = []
        for path in named:
            with open_artifact(path, quick=True) as artifact:
                builds.append(judge(Subject(artifact), tables, gate))
        return _report(builds, loaded, gate, today)
    folder = Path(export)
    with open_artifact(named[0]) as artifact:
        require_usable(folder, artifact.path)
        subject = Subject(artifact)
        report = _report([judge(subject, tables, gate)], loaded, gate, today, folder)
        write_export(papers_of(subject, report), folder, artifact.path)
    return report


def _locks_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.json")) if folder.absolute().name == "locks" else []


def _report(
    builds: list[BuildAudit],
    loaded: LoadedTables,
    gate: Gate,
    today: datetime.date,
    export: Path | None = None,
) -> AuditReport:
    return AuditReport(
        format=FORMAT,
        sdkpack=__version__,
        time=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        fail_on=gate.fail_on,
        passed=not any(build.fails for build in builds) if gate.fail_on else None,
        builds=builds,
        tables=[coverage_of(path, table, today) for path, table in loaded.by_path.items()],
        coverage=coverage_in_words(loaded.by_path, today),
        waivers=gate.waivers(),
        warnings=loaded.warnings + gate.warnings(),
        export=export,
    )
