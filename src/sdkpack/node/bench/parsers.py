"""Figures from benchmarks' output. All are rates in the benchmark's own GB/s."""

import re
from collections.abc import Callable, Sequence

from sdkpack.node.figures import NUMBER, Figures
from sdkpack.node.vendors.amd import parse_transferbench
from sdkpack.node.vendors.ascend import parse_hccl_test
from sdkpack.node.vendors.nvidia import parse_nccl_tests
from sdkpack.tree.node_rules import Benchmark

_MAX_LINE = 4096
_MAX_WARNINGS = 20


def parse(benchmark: Benchmark, output: str) -> Figures:
    parsed = Figures()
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


def _plain(lines: Sequence[str], parsed: Figures) -> None:
    for line in lines:
        if found := re.fullmatch(rf"(.+): +({NUMBER}) GB/s", line.strip()):
            parsed.add(found[1], found[2])


PARSERS: dict[str, Callable[[Sequence[str], Figures], None]] = {
    "plain": _plain,
    "transferbench": parse_transferbench,
    "nccl-tests": parse_nccl_tests,
    "hccl_test": parse_hccl_test,
}
