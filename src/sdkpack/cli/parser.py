"""The commands' options. Imports nothing heavy, so that --help is quick."""

import argparse
from functools import partial
from typing import Any

from sdkpack import __version__
from sdkpack.base.console import Parser, add_common_options
from sdkpack.cli.build_options import (
    Choices,
    add_application,
    add_cann_options,
    add_compact,
    add_contents,
    add_format,
    add_media,
    add_request,
    add_split,
    repeatable,
)
from sdkpack.cli.commands import COMMANDS, opening_of, overview, usage_of
from sdkpack.cli.nvidia import add_older_options
from sdkpack.installer.options import PREFIX_COMMANDS, add_prefix_arguments, add_repair
from sdkpack.node.options import add_node_arguments
from sdkpack.tree.options import add_tree_arguments

_BUILDERS = ("build", "fetch", "recipe")
_WITH_NETWORK = (*_BUILDERS, "lock", "catalog", "test", "publish")
_WITH_SITE = (
    *_WITH_NETWORK,
    "list",
    "show",
    "import",
    "cache",
    "inspect",
    "doctor",
    "audit",
    "init",
    "diff",
)

Commands = dict[str, Any]  # the parser of each


class _TopParser(Parser):
    def format_help(self) -> str:
        return overview()


def make_parser() -> Parser:
    parser = _TopParser(prog="sdkpack", allow_abbrev=False)
    _add_commands(parser, {})
    return parser


def make_completion_parser(choices: Choices) -> Parser:
    """Not for parsing. It also has `build`'s options at the top, as that is the default command."""
    build = _add_commands(Parser(), choices)["build"]
    parser = Parser(prog="sdkpack", parents=[build], add_help=False)
    _add_commands(parser, choices)
    return parser


def _add_commands(parser: Parser, choices: Choices) -> Commands:
    parser.add_argument("--version", action="version", version=f"sdkpack {__version__}")
    subparsers = parser.add_subparsers(
        dest="command", metavar="COMMAND", required=True, parser_class=Parser
    )
    commands = {
        name: subparsers.add_parser(
            name,
            help=item.summary,
            opening=opening_of(name),
            usage=usage_of(name),
            formatter_class=partial(argparse.HelpFormatter, max_help_position=28),
            allow_abbrev=False,
        )
        for name, item in COMMANDS.items()
    }
    for name in _BUILDERS:
        add_request(commands[name], choices)
    _add_tables(commands, choices)
    _add_cache(commands)
    _add_project(commands, choices)
    _add_reviews(commands)
    _add_trees(commands)
    _add_publishing(commands["publish"])
    _add_containers(commands)
    commands["completion"].add_argument("shell", choices=("bash", "zsh"), help="your shell")
    for name, command in commands.items():
        if name in _WITH_NETWORK:
            _add_network(command, downloads=name != "publish")
        if name in _WITH_SITE:
            _add_site(command)
        if name in PREFIX_COMMANDS:
            text = "the folder that holds the generations"
            command.add_argument("--prefix", required=name != "install", metavar="DIR", help=text)
            add_prefix_arguments(name, command)
        add_common_options(command, json=name not in ("env", "run", "completion"))
        if name in _BUILDERS:
            add_cann_options(command)
            add_older_options(command)
    return commands


def _add_network(command: argparse.ArgumentParser, downloads: bool) -> None:
    add = command.add_argument_group("network").add_argument
    if downloads:
        add("--offline", action="store_const", const=True, help="use no network at all")
        text = "replace a URL prefix, debian or index with a URL or a folder; repeatable"
        add("--mirror", dest="mirrors", action="append", metavar="FROM=TO", help=text)
    add("--ca-file", metavar="FILE", help="also trust this company CA")
    add("--retries", type=int, metavar="N", help="further tries after a failure (default: 5)")
    add("--timeout", type=float, metavar="S", help="seconds to wait for data (default: 60)")


def _add_site(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("site").add_argument
    add("--config", metavar="FILE", help="the settings file (default: sdkpack.toml)")
    add("--cache", metavar="DIR", help="the download cache")
    add("--meta", action="append", metavar="DIR", help="a folder of the site's own tables")
    add("--recipes", action="append", metavar="DIR", help="a folder of the site's own recipes")


def _add_tables(commands: Commands, choices: Choices) -> None:
    text = "only this SDK, release or companion: cuda, cuda-12, cudnn"
    commands["list"].add_argument("name", nargs="?", metavar="NAME", help=text)
    text = "a release or a companion: cu128, cudnn, cudnn-9"
    commands["show"].add_argument("id", choices=choices.get("sdk"), metavar="NAME", help=text)
    for name in ("list", "show"):
        commands[name].add_argument(
            "--platform", choices=choices.get("platform"), metavar="P", help="default: this host"
        )

    add = commands["catalog"].add_argument
    text = "a redistrib_*.json, an apt index, an installer, a wheel or a package"
    add("file", nargs="?", metavar="FILE", help=text)
    add("--sdk", metavar="NAME-VERSION", help="a release or a companion: cudnn-9.24.0.43")
    add("--source", metavar="S", help="look --sdk up by name: wheels or conda")
    text = "default: what FILE's name tells, or else this host"
    add("--platform", choices=choices.get("platform"), metavar="P", help=text)
    add("--url", metavar="URL", help="where the vendor has FILE; alone, fetch that manifest")
    add("--repin", action="store_true", help="replace hashes that differ from the tables'")
    add("--dry-run", action="store_true", help="only show the change")


def _add_cache(commands: Commands) -> None:
    add = commands["import"].add_argument
    add("paths", nargs="+", metavar="PATH", help="files, or folders to search")
    add("--lock", **repeatable("FILE", "also take the files that this lock pins"))
    add("--allow-unpinned", action="store_true", help="take a named file that nothing pins")

    add = commands["cache"].add_argument
    actions = ("list", "dir", "verify", "prune")
    add("action", nargs="?", default="list", choices=actions, help="default: list")
    add("--all", action="store_true", help="prune: whole files and memos too")
    text = "prune: files fetched longer ago than this"
    add("--older-than", type=float, metavar="DAYS", help=text)
    add("--keep", **repeatable("LOCK", "prune: keep this lock's files; alone, remove all others"))
    add("--dry-run", action="store_true", help="prune: only show what would go")


def _add_project(commands: Commands, choices: Choices) -> None:
    init = commands["init"]
    init.add_argument("folder", nargs="?", default=".", metavar="DIR", help="default: this one")
    text = "also write a workflow that checks, audits, builds and publishes"
    init.add_argument("--ci", type=str.lower, choices=("github", "gitlab"), help=text)
    add = init.add_argument_group("what to build").add_argument
    add_contents(add, choices)
    add_format(add, choices)
    add_compact(add)
    add_split(add)
    add_application(init.add_argument_group("from a Python application").add_argument)

    choice = commands["lock"].add_mutually_exclusive_group().add_argument
    choice("--check", action="store_true", help="change nothing, and fail if a lock is stale")
    text = "move to newer releases: all, or only these locks, SDKs, companions or packages"
    choice("--update", nargs="*", action="extend", metavar="NAME", help=text)
    add = commands["lock"].add_argument
    add("--dry-run", action="store_true", help="show what would change, and write nothing")
    text = "download a file that no table pins, and record its hash"
    add("--allow-unpinned", action="store_true", help=text)


def _add_reviews(commands: Commands) -> None:
    add = commands["diff"].add_argument
    add("old", metavar="OLD", help="a lock, manifest, bundle, tarball, prefix or generation")
    add("new", metavar="NEW", help="the same; with -o, a bundle")
    add = commands["diff"].add_argument_group("making a patch").add_argument
    text = "write a patch from OLD to NEW; it is smallest if OLD is the old bundle"
    add("-o", "--output", metavar="PATCH", help=text)
    add_media(add)

    add = commands["audit"].add_argument
    add("paths", nargs="+", metavar="PATH", help="a lock, manifest, bundle, tarball or prefix")
    add(
        "--fail-on",
        type=str.lower,
        choices=("low", "medium", "high", "critical"),
        metavar="SEVERITY",
        help="exit 1 for an advisory of this severity or worse: low, medium, high or critical",
    )
    text = "write the SBOM, VEX, licences, origins and an HTML report there"
    add("--export", metavar="DIR", help=text)


def _add_trees(commands: Commands) -> None:
    add = commands["inspect"].add_argument
    add("path", metavar="PATH", help="a vendor's file, or anything that sdkpack wrote")
    add("--files", action="store_true", help="list every member")
    add("--sdk", metavar="ID", help="an installer's release, if its hash and name do not tell")
    add("--platform", metavar="P", help="its platform, likewise")

    add = commands["verify"].add_argument
    add("path", metavar="PATH", help="a tree, prefix, conda environment, channel or artifact")
    add("--against", metavar="DIR", help="compare with an install by the vendor's installer")
    add_repair(commands["verify"])

    text = "a tree, prefix, bundle, tarball, manifest or lock; with --save alone, none"
    commands["doctor"].add_argument("path", nargs="?", metavar="PATH", help=text)
    for name in ("env", "run", "check", "bench"):
        commands[name].add_argument("path", metavar="PATH", help="a tree or a prefix")
    add_tree_arguments(commands)
    add_node_arguments(commands)


def _add_publishing(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("paths", nargs="+", metavar="PATH", help="a channel, package, bundle, tarball or image")
    text = "a folder, s3://BUCKET/PREFIX, oci://HOST/REPO, KIND+URL, or a name from the settings"
    add("--to", required=True, metavar="TARGET", help=text)
    add("--credentials", metavar="FILE", help="holds a token, or USER:PASSWORD")
    add("--token-host", default="", metavar="HOST", help="a registry's login may also go here")
    add("--as-files", action="store_true", help="store a bundle itself, not its packages")
    add("--allow-degraded", action="store_true", help="accept a degraded or fallback build")
    add("--wait", type=float, default=300, metavar="S", help="for the index (default: 300)")
    add("--dry-run", action="store_true", help="look at the target, and send nothing")


def _add_containers(commands: Commands) -> None:
    test = commands["test"]
    build = commands["build"]
    test.add_argument("artifact", metavar="ARTIFACT", help="a bundle, a tarball or a tree")
    test.add_argument(
        "--image", nargs="+", required=True, **repeatable("IMAGE", "one or more", "extend")
    )
    for command in (test, build):
        add = command.add_argument_group("checks and containers").add_argument
        if command is build:
            add("--check", action="store_true", help="run `check` on the result")
            add("--container", metavar="IMAGE", help="build in this image; it needs Python 3.11+")
        add("--engine", metavar="PROGRAM", help="default: podman, or else docker")
        add("--env", **repeatable("NAME[=VALUE]", "pass a variable"))
        add("--gpus", default="", metavar="LIST", help="pass devices: all, or numbers")
        add("--interactive", action="store_true", help="leave a shell there afterwards")
