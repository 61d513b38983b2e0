"""The entry point."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from sdkpack.base.console import run_guarded
from sdkpack.base.errors import UsageError, suggest
from sdkpack.cli.parser import COMMANDS, make_parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    return run_guarded(lambda: _dispatch(arguments), arguments)


def _dispatch(arguments: list[str]) -> int:
    first = arguments[0] if arguments else "--out"
    if not first.startswith("-") and first not in COMMANDS:
        raise UsageError(f"unknown command {first!r}", suggest(first, COMMANDS))
    if first not in (*COMMANDS, "-h", "--help", "--version"):
        arguments = ["build", *arguments]
    # argparse cannot take a command after options that have many values.
    cut = arguments.index("--") if arguments[0] == "test" and "--" in arguments else len(arguments)
    options = make_parser().parse_args(arguments[:cut], Namespace(program=arguments[cut + 1 :]))
    module = import_module(f"sdkpack.{COMMANDS[options.command][0]}")
    status: int = getattr(module, f"{options.command}_command")(options)
    return status
