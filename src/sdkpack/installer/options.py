"""The life cycle's commands and options, as `sdkpack`, `sdkctl` and a bundle all offer them."""

import argparse
from collections.abc import Mapping

COMMANDS = {
    "install": "install a bundle, or apply a patch",
    "rollback": "go back to an earlier generation",
    "status": "a prefix's generations and history",
    "prune": "remove old generations",
    "trust": "require a signer for what is installed",
    "uninstall": "remove what sdkpack put into a prefix",
}
PROOF_COMMANDS = {
    "doctor": "will it run on this host",
    "check": "does the install work",
    "bench": "how fast is it",
    "report": "compare many machines' benchmark results, as one HTML page",
}


def add_common(command: argparse.ArgumentParser, json: bool = True) -> None:
    if json:
        command.add_argument("--json", action="store_true", help="print one JSON result")
    command.add_argument("--debug", action="store_true", help="show a traceback on failure")


def add_volumes(command: argparse.ArgumentParser) -> None:
    text = "another folder that holds volumes; repeatable"
    command.add_argument("--volumes", action="append", default=[], metavar="DIR", help=text)


def add_repair(command: argparse.ArgumentParser) -> None:
    command.add_argument("--repair", metavar="BUNDLE", help="put a prefix right from its bundle")
    add_volumes(command)


def add_lifecycle(name: str, command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    if name == "install":
        add("file", metavar="FILE", help="a bundle, a patch, or any one of its volumes")
        add(
            "--components",
            action="append",
            default=[],
            metavar="LIST",
            help="only these and what they need, or all",
        )
        add(
            "--require-signer",
            metavar="KEY",
            help="a public key or allowed_signers file that this and later files must satisfy",
        )
        add("--allow-older", action="store_true", help="accept an older signed bundle")
        add("--list", action="store_true", help="only show what the file holds")
        add(
            "--extract", metavar="DIR", help="only write its conda channel, lock, licences and SBOM"
        )
        add_volumes(command)
    elif name == "rollback":
        add("steps", nargs="?", type=int, default=1, metavar="STEPS", help="default: 1")
        add("--to", type=int, metavar="N", help="go to this generation, earlier or later")
    elif name == "prune":
        add(
            "--keep",
            type=int,
            default=1,
            metavar="N",
            help="earlier generations to keep (default: 1)",
        )
    elif name == "trust":
        choice = command.add_mutually_exclusive_group(required=True)
        choice.add_argument(
            "key", nargs="?", metavar="KEY", help="a public key or allowed_signers file"
        )
        choice.add_argument("--clear", action="store_true", help="end the requirement")
    if name not in ("status", "trust"):
        add("--dry-run", action="store_true", help="check and say what would happen")


def add_tree_arguments(commands: Mapping[str, argparse.ArgumentParser]) -> None:
    commands["explain"].add_argument("file", metavar="FILE")
    commands["env"].add_argument("--deactivate", action="store_true", help="print what undoes it")
    text = "sh (default; also for bash and zsh), csh, fish or powershell"
    commands["env"].add_argument("--shell", default="sh", metavar="S", help=text)
    commands["run"].add_argument("program", nargs=argparse.REMAINDER, metavar="-- COMMAND")


def add_proof(commands: Mapping[str, argparse.ArgumentParser]) -> None:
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
