"""Figures from benchmarks' output. All are rates in the benchmark's own GB/s."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sdkpack.tree.node_rules import Benchmark

_NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
_MAX_LINE = 4096
_MAX_WARNINGS = 20
_UNIT = r"(?:R\d+ ?)?[CG]PU \d+"


@dataclass
class Parsed:
    figures: dict[str, float] = field(default_factory=dict)
    minor: set[str] = field(default_factory=set)  # small sizes and sums, too noisy to compare
    warnings: list[str] = field(default_factory=list)
    problem: str = ""

    def add(self, name: str, text: str, minor: bool = False) -> None:
        """Ignores N/A. A name that comes again is numbered."""
        if re.fullmatch(_NUMBER, text) and math.isfinite(value := float(text)):
            names = (f"{name} #{n}" if n > 1 else name for n in range(1, len(self.figures) + 2))
            name = next(name for name in names if name not in self.figures)
            self.figures[name] = value
            self.minor |= {name} if minor else set()


def parse(benchmark: Benchmark, output: str) -> Parsed:
    parsed = Parsed()
    # mpirun may put the rank in front of each line.
    lines = [re.sub(r"^\[\d+,\d+\]<std\w+>:", "", line[:_MAX_LINE]) for line in output.splitlines()]
    if benchmark.pattern:
        for found in re.finditer(benchmark.pattern, "\n".join(lines), re.MULTILINE):
            for name, text in found.groupdict("").items():
                parsed.add(name, text)
    elif benchmark.parser:
        PARSERS[benchmark.parser.lower()](lines, parsed)
    parsed.warnings = [line.strip() for line in lines if "WARN" in line][:_MAX_WARNINGS]
    return parsed


def _plain(lines: Sequence[str], parsed: Parsed) -> None:
    for line in lines:
        if found := re.fullmatch(rf"(.+): +({_NUMBER}) GB/s", line.strip()):
            parsed.add(found[1], found[2])


def _transferbench(lines: Sequence[str], parsed: Parsed) -> None:
    test, direction, columns = "", "", list[str]()
    for line in lines:
        cells = [" ".join(cell.split()) for cell in re.split("[|│,]", line)]
        flat = " ".join(filter(None, cells))
        rate = re.match(rf"({_NUMBER}) ?GB/s", cells[1]) if cells[1:] else None
        if found := re.match(r"Test (\d+):", flat):
            test = f"test {found[1]} "
        elif rate and (found := re.match(r"Transfer (\d+)(?::(.*))?", cells[0])):
            # The route is first up to 1.10, and last since.
            route = (found[2] or "".join(cell for cell in cells[2:] if "->" in cell)).split("->")
            ends = f" {route[0].strip()} -> {route[-1].strip()}" if route[1:] else ""
            parsed.add(f"{test}transfer {int(found[1])}{ends}", rate[1])
        elif rate and cells[0].startswith(("Executor", "Aggregate")):
            label = "aggregate" if cells[0][0] == "A" else cells[0].replace("Executor:", "executor")
            parsed.add(test + label, rate[1], minor=True)
        elif found := re.fullmatch(rf"(A\w+ bandwidth \(.*\)): ({_NUMBER}) GB/s", flat):
            parsed.add(found[1], found[2])
        elif found := re.match(r"(Uni|Bi)directional", flat):
            direction = f"{found[0].lower()} "
        elif re.match(r"SRC\S*\\DST", flat):
            columns = re.findall(rf"{_UNIT}|STotal|Actual", flat)
        elif columns and (found := re.fullmatch(rf"({_UNIT}|RTotal) ?(<?->|<-)? (.*)", flat)):
            for column, text in zip(columns, found[3].split(), strict=False):
                is_sum = not (re.match(_UNIT, column) and re.match(_UNIT, found[1]))
                parsed.add(f"{direction}{found[1]} {found[2] or '->'} {column}", text, is_sum)
        elif flat.startswith("CPU->CPU"):
            columns = flat.split()
        elif found := re.fullmatch(r"Averages \(.*\): (.*)", flat):
            for column, text in zip(columns, found[1].split(), strict=False):
                parsed.add(f"{direction}average {column}", text)
        elif flat.startswith(("[ERROR]", "Encountered HIP error")):
            parsed.problem = parsed.problem or flat


def _nccl_tests(lines: Sequence[str], parsed: Parsed) -> None:
    columns: list[str] = []
    largest: set[str] = set()
    for line in lines:
        words = line.split()
        if words[:3] == ["#", "size", "count"]:
            columns = words[1:]
        elif found := re.match(rf"# Avg bus bandwidth *: *({_NUMBER})", line):
            parsed.add("average busbw", found[1])
        elif line.startswith("# Out of bounds values") and words[-1] != "OK":
            parsed.problem = f"wrong results: {line.strip('# ')}"
        elif columns and len(words) == len(columns) and words[0].isdecimal():
            rates = [(c, w) for c, w in zip(columns, words, strict=True) if c in ("algbw", "busbw")]
            for number, (column, text) in enumerate(rates):
                place = "out-of-place" if number < 2 else "in-place"
                parsed.add(f"{words[0]} B {place} {column}", text, minor=True)
            largest = {f"{words[0]} B {place} busbw" for place in ("out-of-place", "in-place")}
    parsed.minor -= largest


def _hccl_test(lines: Sequence[str], parsed: Parsed) -> None:
    largest = ""
    for line in lines:
        if re.search(r"\bfailed\b", line):
            parsed.problem = parsed.problem or f"wrong results: {' '.join(line.split())}"
        if found := re.match(rf"\s*(\d+)\s*\|\s*{_NUMBER}\s*\|\s*({_NUMBER})\s*\|", line):
            parsed.add(largest := f"{found[1]} B algbw", found[2], minor=True)
    parsed.minor.discard(largest)


PARSERS: dict[str, Callable[[Sequence[str], Parsed], None]] = {
    "plain": _plain,
    "transferbench": _transferbench,
    "nccl-tests": _nccl_tests,
    "hccl_test": _hccl_test,
}
