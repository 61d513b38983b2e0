"""What a bundle and `sdkctl` run on the target.

python -m sdkpack.installer bundle FILE [OPTIONS]
python -m sdkpack.installer prefix DIR COMMAND [OPTIONS]
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from sdkpack.base.console import Parser, run_guarded, say
from sdkpack.installer import lifecycle, options, prefix_commands
from sdkpack.installer.bundle import verify_bundle
from sdkpack.installer.tree_commands import report_explanation, report_verdict, run_activated
from sdkpack.installer.trees import activation_script

_TREE_COMMANDS = {
    "verify": "name each changed, missing or extra file",
    "explain": "where a file came from",
    "env": "print the activation, as shell code",
    "run": "run one command activated",
}


def _bundle(file: str, arguments: list[str]) -> int:
    parser = Parser(prog=f"sh {file}".replace("%", "%%"), allow_abbrev=False)
    options.add_lifecycle("install", parser)
    options.add_common(parser)
    parser.add_argument("--prefix")
    parser.add_argument("--verify", action="store_true")
    given = parser.parse_args([*arguments, "--", file])
    if given.verify:
        return report_verdict(verify_bundle(Path(file), given.volumes), file, given.json)
    return prefix_commands.install_command(given)


def _sdkctl_parser() -> Parser:
    parser = Parser(
        prog="sdkctl", description="Manages the prefix that it lies in.", allow_abbrev=False
    )
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in (options.COMMANDS | _TREE_COMMANDS | options.PROOF_COMMANDS).items()
    }
    for name, command in commands.items():
        if name in options.COMMANDS:
            options.add_lifecycle(name, command)
        options.add_common(command, json=name not in ("env", "run"))
    commands["install"].add_argument("--prefix", help=argparse.SUPPRESS)  # a patch passes it on
    options.add_repair(commands["verify"])
    options.add_tree_arguments(commands)
    options.add_proof(commands)
    return parser


def _sdkctl(prefix: str, arguments: list[str]) -> int:
    given = _sdkctl_parser().parse_args(arguments)
    given.prefix = getattr(given, "prefix", None) or prefix
    if given.command == "run":
        run_activated(prefix, given.program)
    if given.command == "env":
        say(activation_script(prefix, given.deactivate, given.shell).rstrip())
        return 0
    if given.command == "explain":
        return report_explanation(given.file, given.json)
    if given.command == "verify" and given.repair:
        return prefix_commands.repair_command(prefix, given)
    if given.command == "verify":
        return report_verdict(lifecycle.verify_prefix(prefix), prefix, given.json)
    module, given.path = prefix_commands, prefix
    if given.command in options.PROOF_COMMANDS:
        module = import_module(
            "sdkpack.installer.proof.commands"
        )  # a rollback should not wait for it
    status: int = getattr(module, f"{given.command}_command")(given)
    return status


if __name__ == "__main__":
    _, front_end, subject, *rest = sys.argv
    sys.exit(
        run_guarded(lambda: {"bundle": _bundle, "prefix": _sdkctl}[front_end](subject, rest), rest)
    )
