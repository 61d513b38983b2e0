"""The command line on a node: a bundle's own, and that of a prefix's `sdkctl`.

python -m sdkpack.installer bundle FILE [OPTIONS]
python -m sdkpack.installer prefix DIR COMMAND [OPTIONS]
"""

import argparse
from importlib import import_module

from sdkpack.base.console import Parser, add_common_options, run_guarded
from sdkpack.installer.commands import install_command
from sdkpack.installer.options import PREFIX_COMMANDS, add_prefix_arguments, add_repair
from sdkpack.node.options import NODE_COMMANDS, add_node_arguments
from sdkpack.tree.options import add_tree_arguments

_VERIFY_COMMAND = {"verify": "name each changed, missing or extra file"}
_TREE_COMMANDS = {
    "explain": "where a file came from",
    "env": "print the activation, as shell code",
    "run": "run one command activated",
}
_COMMANDS = PREFIX_COMMANDS | _VERIFY_COMMAND | _TREE_COMMANDS | NODE_COMMANDS


def main(arguments: list[str]) -> int:
    front_end, path, *rest = arguments
    run = {"bundle": _run_bundle, "prefix": _run_sdkctl}[front_end]
    return run_guarded(lambda: run(path, rest), rest)


def _run_bundle(file: str, arguments: list[str]) -> int:
    parser = Parser(prog=f"sh {file}".replace("%", "%%"), allow_abbrev=False)
    add_prefix_arguments("install", parser)
    add_common_options(parser)
    parser.add_argument("--prefix")
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--repair", action="store_true")
    return install_command(parser.parse_args([*arguments, "--", file]))


def _run_sdkctl(prefix: str, arguments: list[str]) -> int:
    options = _sdkctl_parser().parse_args(arguments)
    options.prefix = getattr(options, "prefix", None) or prefix
    options.path = prefix
    # Imported only now, so that a rollback does not wait for the benchmarks' code.
    if options.command in NODE_COMMANDS:
        module = import_module("sdkpack.node.commands")
    elif options.command in _TREE_COMMANDS:
        module = import_module("sdkpack.tree.commands")
    else:
        module = import_module("sdkpack.installer.commands")
    status: int = getattr(module, f"{options.command}_command")(options)
    return status


def _sdkctl_parser() -> Parser:
    parser = Parser(
        prog="sdkctl", description="Manages the prefix that it lies in.", allow_abbrev=False
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    for name, command in commands.items():
        if name in PREFIX_COMMANDS:
            add_prefix_arguments(name, command)
        add_common_options(command, json=name not in ("env", "run"))
    commands["install"].add_argument("--prefix", help=argparse.SUPPRESS)  # a patch passes it on
    add_repair(commands["verify"])
    add_tree_arguments(commands)
    add_node_arguments(commands)
    return parser
