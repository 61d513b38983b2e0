"""`doctor`, `check`, `bench` and `report`, shared by every front end."""

import dataclasses
from argparse import Namespace
from collections import Counter
from pathlib import Path

from sdkpack.base.console import say, say_json, say_table, tell
from sdkpack.base.errors import IntegrityError
from sdkpack.node import facts
from sdkpack.node.bench import bench
from sdkpack.node.bench.report import report
from sdkpack.node.check import FILES, check
from sdkpack.node.doctor import diagnose
from sdkpack.node.facts import HostNeeds
from sdkpack.node.findings import Findings
from sdkpack.node.installed import InstalledTree


def as_json(found: Findings) -> dict[str, object]:
    return {"ok": found.ok, **dataclasses.asdict(found)}


def say_findings(found: Findings) -> None:
    say(f"{found.title} on {found.host}")
    rows = []
    for finding in found.findings:
        state = finding.state.upper() if finding.state == "failed" else finding.state
        rows.append((state, finding.topic, finding.detail))
        if finding.fix:
            rows.append(("", "", f"Fix: {finding.fix}"))
    say_table(rows, "  ")
    counts = Counter(finding.state for finding in found.findings)
    say(", ".join(f"{count} {state}" for state, count in sorted(counts.items())))


def exit_status(found: Findings) -> int:
    damaged = any((f.topic, f.state) == (FILES, "failed") for f in found.findings)
    return IntegrityError.exit_status if damaged else int(not found.ok)


def _report_findings(found: Findings, options: Namespace) -> int:
    if options.json:
        say_json(as_json(found))
    else:
        say_findings(found)
    return exit_status(found)


def judge(needs: HostNeeds, host: facts.Host, options: Namespace) -> int:
    if options.save:
        facts.save_host(host, Path(options.save))
    return _report_findings(diagnose(needs, host, options.require_device), options)


def doctor_command(options: Namespace) -> int:
    tree = InstalledTree(options.path, options.probe_timeout)
    host = facts.read_host(Path(options.host)) if options.host else tree.host_after_trial()
    return judge(tree.needs, host, options)


def check_command(options: Namespace) -> int:
    return _report_findings(check(options.path, options.require_device), options)


def bench_command(options: Namespace) -> int:
    names = ("settings", "out", "runs", "interval", "timeout", "build_only")
    results = bench(
        options.path, options.names, **{n: getattr(options, n) for n in names}, note=tell
    )
    ok = all(result.state != "failed" for result in results)
    if options.json:
        say_json({"ok": ok, "results": [vars(r) | {"summary": r.summary} for r in results]})
        return int(not ok)
    for result in results:
        say(f"{result.benchmark}: {result.state}. {result.detail}".removesuffix(". "))
        if summary := result.summary:
            rows = [
                (name, *(f"{v:.5g}" for v in dataclasses.astuple(s))) for name, s in summary.items()
            ]
            say_table([(result.unit, "MIN", "MEDIAN", "MAX"), *rows], "  ")
        if result.runs:
            say(f"  Raw output: {result.folder}")
    return int(not ok)


def report_command(options: Namespace) -> int:
    fleet = report(options.folders, options.output, options.slow_below)
    for why in fleet.unreadable:
        tell(f"warning: left out: {why}")
    if options.json:
        say_json(
            {
                "report": Path(options.output).absolute(),
                "hosts": fleet.hosts,
                "suspects": fleet.suspects,
            }
        )
    else:
        say_table((suspect.host, suspect.benchmark, suspect.why) for suspect in fleet.suspects)
        say(f"{options.output}: {len(fleet.hosts)} nodes, {len(fleet.suspects)} findings")
    return 0
