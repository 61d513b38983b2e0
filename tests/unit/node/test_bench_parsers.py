"""Reading the output of vendors' benchmarks."""

import re
from collections import Counter

import pytest

from sdkpack.node.bench.parsers import parse
from sdkpack.tree.node_rules import Benchmark

# Each sample: how many figures it holds, and some of them.
SAMPLES = {
    "hccl_test-allreduce": (14, {"8192 B algbw": 0.00998, "67108864 B algbw": 23.76245}),
    "nccl-tests-aws-batch": (
        129,
        {"17179869184 B in-place busbw": 483.35, "average busbw": 156.742},
    ),
    "nccl-tests-aws": (29, {"134217728 B out-of-place algbw": 68.81, "average busbw": 52.9753}),
    "nccl-tests-v2.18-alltoall-excerpt": (17, {"8589934592 B out-of-place busbw": 45.86}),
    "rccl-tests-allreduce": (9, {"8589934592 B in-place algbw": 210.01, "average busbw": 111.827}),
    "transferbench-a2a-mi300x": (
        85,
        {"GPU 01 -> GPU 02": 39.964, "Average bandwidth (GPU Timed)": 35.776},
    ),
    "transferbench-config-mi300x": (
        20,
        {"test 3 transfer 1 G1 -> G0": 39.603, "test 4 aggregate": 305.581},
    ),
    "transferbench-config-v1.62-mi350x": (20, {"test 4 transfer 0 N -> G0": 1493.789}),
    "transferbench-p2p-mi300x": (
        378,
        {"unidirectional GPU 07 -> CPU 01": 55.25, "bidirectional GPU 00 <-> GPU 01": 92.2},
    ),
    "transferbench-table-multirank": (
        4,
        {"transfer 71 R17G3 -> R8G3": 51.824, "aggregate": 4458.837},
    ),
    "transferbench-table-w7900": (3, {"executor DMA 00": 28.11, "transfer 0 D0 -> G0": 28.257}),
    "transferbench-v1.52-cuda-nodriver": (0, {}),
}


def test_every_sample_parses_to_its_figures(samples):
    paths = {path.stem: path for path in (samples / "rocm/samples").glob("*.txt")}
    assert paths.keys() == SAMPLES.keys()
    for name, (count, some) in SAMPLES.items():
        parser = re.match(r"transferbench|hccl_test|[nr]ccl-tests", name)[0].replace("rccl", "nccl")
        text = paths[name].read_text("utf-8")
        parsed = parse(Benchmark(parser=parser), text)
        assert (len(parsed.figures), parsed.figures | some) == (count, parsed.figures), name
        assert Counter(parsed.figures.values()) <= Counter(
            map(float, re.findall(r"\d+\.\d+", text))
        )
        assert bool(parsed.problem) == ("nodriver" in name)
        assert bool(parsed.warnings) == ("w7900" in name)


@pytest.mark.parametrize(
    ("parser", "text", "figures", "problem"),
    [
        (
            "transferbench",
            " Transfer 00: G00 -> [GPU 00:04] -> G01 |  9.5 GB/s |  1.0 ms",
            [9.5],
            "",
        ),
        (
            "transferbench",
            "Transfer 00 , 9.5 GB/s , 1 ms , 64 bytes , G0 -> GPU00:004 -> G1",
            [9.5],
            "",
        ),
        ("transferbench", "Aggregate Bandwidth (CPU timed) | 7.25 GB/s | 1 ms", [7.25], ""),
        (
            "nccl-tests",
            "# size count type time algbw busbw error time algbw busbw error\n"
            "8 2 float 1.0 2.0 3e+00 0e+00 1.0 4.0 5.0 0e+00\n# Out of bounds values : 2 FAILED",
            *([2, 3, 4, 5], "wrong results"),
        ),
        ("hccl_test", "8 | 1.0 | 2.5 | failed", [2.5], "wrong results"),
    ],
)
def test_older_forms_and_wrong_results(parser, text, figures, problem):
    parsed = parse(Benchmark(parser=parser), text)
    assert [*parsed.figures.values()] == figures and parsed.problem.partition(":")[0] == problem
