"""Results on disk: OUT/HOST/TIME/BENCHMARK/, with result.json and each run's raw output."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from sdkpack.base.files import replace_file
from sdkpack.base.folders import ensure_own_folder, sync_folder
from sdkpack.base.records import read_record
from sdkpack.base.text import dump_json

FORMAT = 1
RESULT_NAME = "result.json"
_MAX_RESULT_BYTES = 64 << 20


@dataclass(frozen=True)
class BenchmarkRun:
    output: str  # the file's name
    status: int | None
    problem: str
    figures: dict[str, float]
    warnings: list[str]


@dataclass(frozen=True)
class Spread:
    minimum: float
    median: float
    maximum: float


def spread(values: Iterable[float]) -> Spread:
    ordered = sorted(values)
    middle = (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
    return Spread(ordered[0], middle, ordered[-1])


@dataclass
class BenchmarkResult:
    benchmark: str
    host: str
    title: str
    folder: str
    state: str = "unfinished"  # ok, failed, skipped or built
    detail: str = ""
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    unit: str = ""
    lower_is_better: bool = False
    command: list[str] = field(default_factory=list)
    runs: list[BenchmarkRun] = field(default_factory=list)
    minor: list[str] = field(default_factory=list)  # figures that are kept, but not compared

    @property
    def summary(self) -> dict[str, Spread]:
        """Over the runs that had no problem."""
        good = [run.figures for run in self.runs if not run.problem]
        minor = set(self.minor)
        names = dict.fromkeys(name for figures in good for name in figures if name not in minor)
        return {
            name: spread(figures[name] for figures in good if name in figures) for name in names
        }

    def save(self) -> None:
        document = {"format": FORMAT, **dataclasses.asdict(self)}
        replace_file(Path(self.folder, RESULT_NAME), dump_json(document))


def new_folder(out: Path, host: str) -> Path:
    """One that no run has had, so earlier results are never overwritten."""
    top = out / re.sub(r"^\.|[^\w.-]", "_", host or "_")
    now = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    ensure_own_folder(top)
    for number in count(1):
        try:
            folder = top / (now if number == 1 else f"{now}-{number}")
            folder.mkdir()
        except FileExistsError:
            continue
        break
    sync_folder(top)
    return folder


def read_result(path: Path) -> BenchmarkResult:
    return read_record(path, BenchmarkResult, FORMAT, _MAX_RESULT_BYTES, "Copy it again.")
