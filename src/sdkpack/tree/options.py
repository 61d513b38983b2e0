"""The options of `explain`, `env` and `run`, in `sdkpack` and `sdkctl` alike."""

import argparse
from collections.abc import Mapping


def add_tree_arguments(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    commands["explain"].add_argument("file", metavar="FILE", help="a file of a tree")
    commands["env"].add_argument("--deactivate", action="store_true", help="print what undoes it")
    text = "sh (default; also for bash and zsh), csh, fish or powershell"
    commands["env"].add_argument("--shell", default="sh", metavar="S", help=text)
    text = "the program and its arguments"
    commands["run"].add_argument(
        "program", nargs=argparse.REMAINDER, metavar="-- COMMAND", help=text
    )
