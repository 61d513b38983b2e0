"""Comparing machines: each figure against the median of all that have it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.errors import SdkpackError, UsageError, some
from sdkpack.node.bench.results import RESULT_NAME, BenchmarkResult, Spread, read_result, spread

SLOW_BELOW = 0.9


@dataclass(frozen=True)
class Figure:
    benchmark: str
    name: str
    unit: str
    usual: float
    by_host: dict[str, Spread]
    shares: dict[str, float]  # of the usual speed


@dataclass(frozen=True)
class Suspect:
    host: str
    benchmark: str
    why: str
    share: float  # 0 if it has no figure


@dataclass(frozen=True)
class Fleet:
    hosts: list[str]
    titles: list[str]
    figures: list[Figure]
    suspects: list[Suspect]
    unreadable: list[str]


def compare(folders: Sequence[Path | str], slow_below: float = SLOW_BELOW) -> Fleet:
    """Each machine's latest result of each benchmark counts."""
    results, unreadable = [], []
    for path in sorted(path for folder in folders for path in Path(folder).rglob(RESULT_NAME)):
        try:
            results.append(read_result(path))
        except SdkpackError as error:
            unreadable.append(error.message)
    ran = sorted((result for result in results if result.state != "built"), key=lambda r: r.time)
    if not (latest := {(result.benchmark, result.host): result for result in ran}):
        raise UsageError(
            f"{some(map(str, folders))} holds no results", "Name the --out of `bench`."
        )
    figures = list[Figure]()
    suspects = list[Suspect]()
    for benchmark in sorted({benchmark for benchmark, _ in latest}):
        own = [result for (name, _), result in sorted(latest.items()) if name == benchmark]
        found = _figures(own)
        figures += found
        suspects += filter(None, (_suspect(result, found, slow_below) for result in own))
    hosts, titles = ({getattr(r, name) for r in latest.values()} for name in ("host", "title"))
    suspects.sort(key=lambda suspect: suspect.share)
    return Fleet(sorted(hosts), sorted(titles), figures, suspects, unreadable)


def _figures(results: Sequence[BenchmarkResult]) -> list[Figure]:
    first = results[0]
    by_name = dict[str, dict[str, Spread]]()
    for result in results:
        for name, values in result.summary.items():
            by_name.setdefault(name, {})[result.host] = values

    def share(value: float, usual: float) -> float:
        mine, theirs = (usual, value) if first.lower_is_better else (value, usual)
        return mine / theirs if theirs else 1.0

    figures = []
    for name, by_host in by_name.items():
        usual = spread(values.median for values in by_host.values()).median
        shares = {host: share(values.median, usual) for host, values in by_host.items()}
        figures.append(Figure(first.benchmark, name, first.unit, usual, by_host, shares))
    return figures


def _suspect(
    result: BenchmarkResult, figures: Sequence[Figure], slow_below: float
) -> Suspect | None:
    host = result.host
    most = max((len(figure.by_host) for figure in figures), default=0)
    if result.state != "ok":
        expected = result.state == "skipped" and not figures
        why = f"{result.state}: {result.detail}".removesuffix(": ")
        return None if expected else Suspect(host, result.benchmark, why, 0)
    # A device that has dropped out leaves no slow figure, only a missing one.
    if lost := [f.name for f in figures if host not in f.by_host and 2 * len(f.by_host) > most]:
        return Suspect(host, result.benchmark, f"has no figure for {some(lost, 3)}", 0)
    worst = min(
        (f for f in figures if host in f.shares), key=lambda f: f.shares[host], default=None
    )
    if worst is None or worst.shares[host] >= slow_below:
        return None
    own = worst.by_host[host].median
    why = f"{worst.name}: {own:.4g} {worst.unit}; the usual is {worst.usual:.4g}"
    return Suspect(host, result.benchmark, why, worst.shares[host])
