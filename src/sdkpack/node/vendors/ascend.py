"""Ascend: the output of hccl_test."""

import re
from collections.abc import Sequence

from sdkpack.node.figures import NUMBER, Figures


def parse_hccl_test(lines: Sequence[str], parsed: Figures) -> None:
    largest = ""
    for line in lines:
        if re.search(r"\bfailed\b", line):
            parsed.problem = parsed.problem or f"wrong results: {' '.join(line.split())}"
        if found := re.match(rf"\s*(\d+)\s*\|\s*{NUMBER}\s*\|\s*({NUMBER})\s*\|", line):
            largest = f"{found[1]} B algbw"
            parsed.add(largest, found[2], minor=True)
    parsed.minor.discard(largest)
