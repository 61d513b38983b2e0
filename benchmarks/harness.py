"""What the benchmarks share: a work folder, peers from conda-forge, and a stopwatch."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs

SDKPACK = (sys.executable, "-m", "sdkpack")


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


def measure(command: Sequence[str | Path], log: Path, env: Mapping[str, str] = {}) -> Measure:
    with log.open("wb") as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output, env={**os.environ, **env})
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
    if status:
        raise SystemExit(f"{command[0]} failed; see {log}")
    return Measure(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def summary(measures: Sequence[Measure]) -> Measure:
    """Median times, and the highest peak."""
    return Measure(
        statistics.median(m.wall_s for m in measures),
        statistics.median(m.cpu_s for m in measures),
        max(m.peak_mib for m in measures),
    )
