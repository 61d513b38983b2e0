"""The entry point."""

import re
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile

from sdkpack.base.console import run_guarded
from sdkpack.base.errors import UsageError, did_you_mean
from sdkpack.cli.commands import COMMANDS
from sdkpack.cli.parser import make_parser
from sdkpack.installer.options import with_one_volume_each

_OF_EVERY_COMMAND = ("-v", "--verbose", "-q", "--quiet", "--json", "--debug")
_TAKE_ONE_VOLUME = ("audit", "diff", "doctor", "inspect", "install", "test", "verify")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    return run_guarded(lambda: _dispatch(_with_command_first(arguments)), arguments)


def _with_command_first(arguments: list[str]) -> list[str]:
    leading = list(takewhile(_OF_EVERY_COMMAND.__contains__, arguments))
    first, *rest = arguments[len(leading) :] or ["build"]
    if first == "help":
        return [*rest[:1], "--help"]
    if first in (*COMMANDS, "-h", "--help", "--version"):
        return [first, *leading, *rest]
    if first.startswith("-"):
        return ["build", *arguments]
    if re.fullmatch(r"[A-Za-z-]*\d[\w.-]*", first):
        guess = f"To build that release, write --sdk {first}. "
    else:
        guess = did_you_mean(first, COMMANDS)
    raise UsageError(f"unknown command {first!r}", f"{guess}`sdkpack --help` lists the commands.")


def _dispatch(arguments: list[str]) -> int:
    if arguments[0] in _TAKE_ONE_VOLUME:
        arguments = with_one_volume_each(arguments)
    # argparse cannot take a command after options that have many values.
    cut = arguments.index("--") if arguments[0] == "test" and "--" in arguments else len(arguments)
    options = make_parser().parse_args(arguments[:cut], Namespace(program=arguments[cut + 1 :]))
    module = import_module(f"sdkpack.{COMMANDS[options.command].module}")
    status: int = getattr(module, f"{options.command}_command")(options)
    return status
