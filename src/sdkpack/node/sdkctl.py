"""The command line on a node: a bundle's own, and that of a prefix's `sdkctl`.

python -m sdkpack.installer bundle FILE [OPTIONS]
python -m sdkpack.installer prefix DIR COMMAND [OPTIONS]
"""

import argparse
from collections.abc import Callable
from importlib import import_module
from types import ModuleType

from sdkpack.base.console import Parser, add_common_options, run_guarded
from sdkpack.installer.options import (
    PREFIX_COMMANDS,
    add_prefix_arguments,
    add_repair,
    with_one_volume_each,
)
from sdkpack.node.options import NODE_COMMANDS, add_node_arguments
from sdkpack.tree.options import add_tree_arguments

_VERIFY_COMMAND = {"verify": "name each changed, missing or extra file"}
_TREE_COMMANDS = {"explain": "say where a file came from"}
_ACTIVATION_COMMANDS = {
    "env": "print the shell code that activates the toolkit",
    "run": "run one command with the toolkit activated",
}
_COMMANDS = (
    _ACTIVATION_COMMANDS | PREFIX_COMMANDS | _VERIFY_COMMAND | _TREE_COMMANDS | NODE_COMMANDS
)
_OPENING = """\
sdkctl looks after the prefix that it lies in.

  eval "$(sdkctl env)"        use the toolkit in this shell
  sdkctl install update.sh    upgrade, from a bundle or a patch
  sdkctl rollback             undo that

"""


def load(arguments: list[str]) -> Callable[[], int]:
    """Imports the code of this one command, so that a damaged runtime shows before it starts."""
    front_end, path, *rest = arguments
    run = {"bundle": _run_bundle, "prefix": _run_sdkctl}[front_end]
    _module_of(rest[0] if front_end == "prefix" and rest else "install")
    return lambda: run_guarded(lambda: run(path, rest), rest)


def _module_of(command: str) -> ModuleType:
    if command in NODE_COMMANDS:
        return import_module("sdkpack.node.commands")
    if command in _TREE_COMMANDS:
        return import_module("sdkpack.tree.commands")
    if command in _ACTIVATION_COMMANDS:
        return import_module("sdkpack.tree.activation.commands")
    return import_module("sdkpack.installer.commands")


def _run(command: str, options: argparse.Namespace) -> int:
    status: int = getattr(_module_of(command), f"{command}_command")(options)
    return status


def _run_bundle(file: str, arguments: list[str]) -> int:
    parser = Parser(prog=f"sh {file}".replace("%", "%%"), allow_abbrev=False)
    add_prefix_arguments("install", parser)
    add_common_options(parser)
    parser.add_argument("--prefix")
    parser.add_argument("--verify", action="store_true")
    parser.add_argument("--repair", action="store_true")
    return _run("install", parser.parse_args([*arguments, "--", file]))


def _run_sdkctl(prefix: str, arguments: list[str]) -> int:
    if arguments[:1] in (["install"], ["verify"]):
        arguments = with_one_volume_each(arguments)
    options = _sdkctl_parser().parse_args(arguments)
    options.prefix = getattr(options, "prefix", None) or prefix
    options.path = prefix
    return _run(options.command, options)


def _sdkctl_parser() -> Parser:
    parser = Parser(_OPENING, prog="sdkctl", allow_abbrev=False)
    subparsers = parser.add_subparsers(
        title="commands", dest="command", metavar="COMMAND", required=True
    )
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
