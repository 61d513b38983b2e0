"""The options of `doctor`, `check`, `bench` and `report`, in `sdkpack` and `sdkctl` alike."""

import argparse
from collections.abc import Mapping

NODE_COMMANDS = {
    "doctor": "say whether it will run on a host",
    "check": "compile and run small programs with an install",
    "bench": "build and run the vendor's benchmarks",
    "report": "compare many nodes' benchmark results, as one HTML page",
}


def add_node_arguments(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    for name in ("doctor", "check"):
        text = "fail on a node that has no accelerator"
        commands[name].add_argument("--require-device", action="store_true", help=text)
    add = commands["doctor"].add_argument
    add("--save", metavar="FILE", help="write this host's facts as JSON")
    add("--host", metavar="FILE", help="judge these saved facts, not this host")
    text = "seconds to wait for the vendor's tool (default: 30)"
    add("--probe-timeout", type=float, default=30, metavar="S", help=text)

    add = commands["bench"].add_argument
    add("names", nargs="*", metavar="NAME", help="default: those of --settings, or else all")
    add("--settings", metavar="FILE", help="in TOML or JSON")
    add("--out", default="bench-results", metavar="DIR", help="default: bench-results")
    add("--runs", type=int, metavar="N", help="default: 3")
    add("--interval", type=float, metavar="S", help="seconds between runs (default: 0)")
    add("--timeout", type=float, metavar="S", help="seconds for each run (default: 900)")
    add("--build-only", action="store_true", help="build, and run nothing")

    add = commands["report"].add_argument
    add("folders", nargs="+", metavar="DIR", help="results of `bench`, at any depth")
    add("-o", "--output", default="report.html", metavar="FILE", help="default: report.html")
    text = "a node is slow below this share of the median (default: 0.9)"
    add("--slow-below", type=float, default=0.9, metavar="SHARE", help=text)
