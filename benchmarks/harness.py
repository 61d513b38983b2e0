"""What the benchmarks share: a work folder, peers from conda-forge, and a stopwatch."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from sdkpack.tree.packages import read_info

SDKPACK = (sys.executable, "-m", "sdkpack")
CORES = len(os.sched_getaffinity(0))
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Measure:
    wall_s: float
    cpu_s: float
    peak_mib: float


def default_work() -> Path:
    return Path(os.environ.get("SDKPACK_TEST_DATA") or platformdirs.user_cache_path("sdkpack-dev"))


def parse_options(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", type=Path, default=default_work(), help="keeps inputs and peers")
    parser.add_argument("--runs", type=int, default=3, help="the median is reported")
    options = parser.parse_args()
    options.work = options.work.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    return options


def peer(work: Path, package: str) -> Path:
    """The program of a conda-forge package, installed on first use."""
    prefix = work / "peers" / package
    if not (prefix / "bin" / package).exists():
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", package]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL)
    return prefix / "bin" / package


def warm(*paths: Path) -> None:
    """Put inputs in the page cache and let earlier writes finish, for every contestant alike."""
    for path in paths:
        with path.open("rb") as stream:
            while stream.read(1 << 24):
                pass
    os.sync()


def measure(command: Command, log: Path, env: Mapping[str, str] = {}) -> Measure:
    with log.open("wb") as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **env})
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
    if status:
        raise SystemExit(f"{command[0]} failed; see {log}")
    return Measure(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def install_floor(bundle: Path, folder: Path, log: Path) -> Measure:
    warm(bundle)
    script = Path(__file__).with_name("install_floor.py")
    return measure([sys.executable, script, bundle, folder], log)


def summary(measures: Sequence[Measure]) -> Measure:
    """Median times, and the highest peak."""
    return Measure(
        statistics.median(m.wall_s for m in measures),
        statistics.median(m.cpu_s for m in measures),
        max(m.peak_mib for m in measures),
    )


def take_turns(contestants: Mapping[str, Callable[[], Measure]], runs: int) -> dict[str, Measure]:
    """Turns, so that a slow spell of the machine falls on all alike."""
    measures: dict[str, list[Measure]] = {name: [] for name in contestants}
    for _ in range(runs):
        for name, contestant in contestants.items():
            measures[name].append(contestant())
            print(f"{name}: {measures[name][-1].wall_s:.1f} s", flush=True)
    print(f"\n{CORES} cores, {runs} runs")
    return {name: summary(each) for name, each in measures.items()}


def print_table(results: Mapping[str, Measure], more: Mapping[str, Mapping[str, float]]) -> None:
    """`more` has further columns, by heading and contestant."""
    print(f"| | {' | '.join(['Wall s', 'CPU s', 'Peak MiB', *more])} |")
    for name, m in results.items():
        cells = [f"{m.wall_s:.1f}", f"{m.cpu_s:.1f}", f"{m.peak_mib:.0f}"]
        cells += [f"{column[name]:.1f}" if name in column else "" for column in more.values()]
        print(f"| {name} | {' | '.join(cells)} |")


def channel_mb(folder: Path) -> float:
    return sum(package.stat().st_size for package in folder.rglob("*.conda")) / 1e6


def packaged_bytes(packages: list[Path]) -> int:
    rows = (row for package in packages for row in read_info(package, "paths.json")["paths"])
    return sum(row["size_in_bytes"] for row in rows if row["path_type"] == "hardlink")


def require_same_payload(payloads: Mapping[str, float]) -> None:
    if max(payloads.values()) > 1.01 * min(payloads.values()):
        raise SystemExit(f"the tools did not package the same bytes: {payloads}")
