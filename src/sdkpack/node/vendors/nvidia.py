"""NVIDIA: the output of nccl-tests, and what its drivers and GPUs allow."""

import re
from collections.abc import Sequence

from sdkpack.base.versions import version_key
from sdkpack.node.figures import NUMBER, Figures
from sdkpack.node.findings import Finding


def parse_nccl_tests(lines: Sequence[str], parsed: Figures) -> None:
    columns: list[str] = []
    largest: set[str] = set()
    for line in lines:
        words = line.split()
        if words[:3] == ["#", "size", "count"]:
            columns = words[1:]
        elif found := re.match(rf"# Avg bus bandwidth *: *({NUMBER})", line):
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


def minor_version_warning(topic: str, driver: str, matching_driver: str) -> Finding:
    detail = f"{driver} works by minor-version compatibility, but cannot compile this PTX"
    fix = f"Compile for this GPU, or install {matching_driver}."
    return Finding(topic, "warning", detail, fix)


def judge_compute_capability(capability: int, count: int, targets: str) -> Finding:
    """`targets` is a release's fact, which gives the oldest and perhaps the newest."""
    oldest, *newest = version_key(targets)
    detail = f"{count} of {targets.split()[0]} {capability}; the SDK supports {targets}"
    if capability < oldest:
        return Finding("device", "failed", detail, "Use an older SDK.")
    if newest and capability > newest[0]:
        return Finding("device", "warning", detail, "Use a newer SDK; this one may need PTX.")
    return Finding("device", "ok", detail)
