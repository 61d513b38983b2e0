"""The options of a prefix's commands, in `sdkpack`, `sdkctl` and a bundle alike."""

import argparse
import re

PREFIX_COMMANDS = {
    "install": "install a bundle, or apply a patch",
    "rollback": "go back to an earlier generation",
    "status": "show a prefix's generations and history",
    "prune": "remove old generations",
    "trust": "require a signer for what is installed",
    "uninstall": "remove what sdkpack put into a prefix",
}
_VOLUME_NUMBER = re.compile(r"\.\d{3}(?=-of-\d{3}\.(?:sh|zip)$)")


def with_one_volume_each(arguments: list[str]) -> list[str]:
    """`dist/*.sh` names every volume of a bundle, and the first finds the others."""
    kept = arguments[:1]
    for word in arguments[1:]:
        is_of_one_set = _VOLUME_NUMBER.sub("", word) == _VOLUME_NUMBER.sub("", kept[-1])
        if word == kept[-1] or not is_of_one_set:
            kept.append(word)
    return kept


def add_volumes(command: argparse.ArgumentParser) -> None:
    text = "another folder that holds volumes; repeatable"
    command.add_argument("--volumes", action="append", default=[], metavar="DIR", help=text)


def add_repair(command: argparse.ArgumentParser) -> None:
    command.add_argument("--repair", metavar="BUNDLE", help="put a prefix right from its bundle")
    add_volumes(command)


def add_prefix_arguments(name: str, command: argparse.ArgumentParser) -> None:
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
        text = "only write its lock, licences, SBOM and conda channel; if compact, its tree"
        add("--extract", metavar="DIR", help=text)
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
