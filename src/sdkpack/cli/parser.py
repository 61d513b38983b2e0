"""The commands and their options. Imports nothing heavy, so that --help is quick."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

from sdkpack import __version__
from sdkpack.base.console import Parser, add_common_options
from sdkpack.cli.nvidia import add_older_options
from sdkpack.installer.options import PREFIX_COMMANDS, add_prefix_arguments, add_repair
from sdkpack.node.options import NODE_COMMANDS, add_node_arguments
from sdkpack.tree.options import add_tree_arguments

# Each command: the module that has its NAME_command function, and its line of help.
COMMANDS = {
    "build": ("cli.build", "package an SDK (the default command)"),
    "fetch": ("cli.build", "fill the cache for an offline build"),
    "recipe": ("cli.build", "write a recipe folder for conda-build"),
    "list": ("cli.catalog", "the releases in the tables"),
    "show": ("cli.catalog", "a release's sources, components, sizes and needs"),
    "import": ("cli.cache", "take files into the cache, by hash"),
    "cache": ("cli.cache", "list, check or prune the cache"),
    "inspect": ("cli.inspect", "what an installer or an artifact holds"),
    "verify": ("cli.inspect", "check a tree, prefix, environment, channel or artifact"),
    "explain": ("tree.commands", "where a file of a tree came from"),
    "env": ("tree.activation.commands", "print a tree's activation, as shell code"),
    "run": ("tree.activation.commands", "run one command with a tree activated"),
    "catalog": ("cli.catalog", "add a release or a companion to the site's tables"),
    "plugins": ("cli.catalog", "the installed plugins"),
    "diff": ("cli.diff", "make a patch from one bundle to another"),
    "publish": ("cli.publish", "send packages, bundles, tarballs or images to a target"),
    "test": ("cli.test", "install an artifact in clean containers, and check it"),
    **{name: ("node.commands", text) for name, text in NODE_COMMANDS.items()},
    "doctor": ("cli.doctor", NODE_COMMANDS["doctor"]),  # takes more than sdkctl's does
    "completion": ("cli.completion", "print shell completion"),
    **{name: ("installer.commands", text) for name, text in PREFIX_COMMANDS.items()},
}
_WITH_NETWORK = ("build", "fetch", "recipe", "catalog", "test", "publish")
_WITH_SITE = (*_WITH_NETWORK, "list", "show", "import", "cache", "inspect", "doctor")

Choices = Mapping[str, list[str]]  # the words that completion offers, by option


def make_parser() -> Parser:
    parser = Parser(
        prog="sdkpack",
        description="Turns a GPU or NPU toolkit into conda packages, tarballs and bundles.",
        epilog="Start with `sdkpack --sdk cu118`. `sdkpack build --help` lists the options.",
        allow_abbrev=False,
    )
    _add_commands(parser, {})
    return parser


def make_completion_parser(choices: Choices) -> Parser:
    """Not for parsing. It also has `build`'s options at the top, as that is the default command."""
    build = _add_commands(Parser(), choices)["build"]
    parser = Parser(prog="sdkpack", parents=[build], add_help=False)
    _add_commands(parser, choices)
    return parser


def _add_commands(parser: Parser, choices: Choices) -> dict[str, Parser]:
    parser.add_argument("--version", action="version", version=f"sdkpack {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, (_, text) in COMMANDS.items()
    }
    for name in ("build", "fetch", "recipe"):
        _add_request(commands[name], choices)
        add_older_options(commands[name])
    for name in _WITH_NETWORK:
        _add_network(commands[name], downloads=name != "publish")
    _add_arguments(commands, choices)
    _add_publishing(commands["publish"])
    _add_containers(commands)
    for name, command in commands.items():
        if name in _WITH_SITE:
            _add_site(command)
        if name in PREFIX_COMMANDS:
            command.add_argument("--prefix", required=name != "install", metavar="DIR")
            add_prefix_arguments(name, command)
        add_common_options(command, json=name not in ("env", "run", "completion"))
    return commands


def _repeatable(metavar: str, text: str, action: str = "append") -> dict[str, Any]:
    return {"action": action, "default": [], "metavar": metavar, "help": text}


def _add_request(command: argparse.ArgumentParser, choices: Choices) -> None:
    add = command.add_argument_group("what to build").add_argument
    add(
        "--sdk",
        choices=choices.get("sdk"),
        **_repeatable("ID", "cu118, cann-8.2.rc1, rocm-7.2.4; repeatable"),
    )
    add(
        "--platform",
        choices=choices.get("platform"),
        **_repeatable(
            "P", "linux-64, linux-aarch64, linux-ppc64le, win-64 (default: this host); repeatable"
        ),
    )
    add(
        "--components",
        choices=choices.get("components"),
        **_repeatable("LIST", "runtime, devel (default), all, or names: nvcc,cublas"),
    )
    add(
        "--with",
        dest="with_",
        **_repeatable("LIST", "add components or companions: gcc, cudnn=8, nccl"),
    )
    add("--without", **_repeatable("LIST", "drop components, and those that need them"))
    add("--chip", metavar="NAME", help="an Ascend chip or an AMD GPU: 910b, gfx90a")
    add(
        "--source",
        default="auto",
        metavar="S",
        help="auto (default), installer, redist, wheels, conda, debian, rpm, ...",
    )
    add("--installer", **_repeatable("FILE", "use this vendor file, or pick from this folder"))
    add("--allow-unpinned", action="store_true", help="accept a file that no table pins")
    add("--lock", nargs="+", **_repeatable("FILE", "build exactly what it says", "extend"))
    add("--carry", **_repeatable("PATH", "a source folder or archive, for `bench` to build"))
    add = command.add_argument_group("from a Python application").add_argument
    text = "choose what it needs: a requirements file, pyproject.toml, lock, wheel or environment"
    add("--for", dest="for_", **_repeatable("PATH", text))
    add("--app", **_repeatable("FILE", "the same, and carry its wheels with a Python"))
    add("--python", metavar="X.Y", help="the target's (default: 3.12, or the next that has wheels)")
    add("--glibc", metavar="X.Y", help="the target's (default: 2.28)")
    add = command.add_argument_group("installers that hold installers (CANN)").add_argument
    add("--skip-part", **_repeatable("GLOB", "leave out this inner installer"))
    add("--vendor-patch", **_repeatable("FILE", "lay the vendor's patch over the tree"))
    add("--vendor-ca", metavar="FILE", help="check the vendor's signatures against this root")
    add(
        "--run-vendor-installer",
        action="store_true",
        help="run the vendor's installer in a sandbox, instead of reading it",
    )
    add = command.add_argument_group("output").add_argument
    add(
        "--format",
        choices=choices.get("format"),
        **_repeatable(
            "LIST",
            "conda, bundle, tar, tar.gz, zip, tree, oci, squashfs, wheelhouse "
            "(default: conda,bundle; with --app, bundle)",
        ),
    )
    add("--base-image", metavar="FILE", help="for oci: a saved image to build on")
    text = "a bundle that stores each piece of content once, and a chunk index for small patches"
    add("--compact", action="store_true", help=text)
    _add_media(add)
    add(
        "--out",
        metavar="DIR",
        help="where artifacts and the lock go (default: dist)",
    )
    add("--backend", default="native", metavar="B", help="native (default) or conda-build")
    add("--build-number", type=int, metavar="N", help="of the conda packages (default: 0)")
    add(
        "--compression",
        choices=choices.get("compression"),
        metavar="C",
        help="fast, balanced (default) or small",
    )
    add("--jobs", type=int, metavar="N", help="threads that compress (default: one a core)")
    add(
        "--executor",
        choices=choices.get("executor"),
        metavar="E",
        help="for several builds: auto (default), local, debug, slurm",
    )
    add(
        "--dry-run",
        action="store_true",
        help="show the plan only; needs a network only to resolve an application",
    )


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


def _add_arguments(commands: dict[str, Any], choices: Choices) -> None:
    commands["show"].add_argument("id", choices=choices.get("sdk"), metavar="ID")
    commands["show"].add_argument(
        "--platform", choices=choices.get("platform"), metavar="P", help="default: this host"
    )

    add = commands["import"].add_argument
    add("paths", nargs="+", metavar="PATH", help="files, or folders to search")
    add("--lock", **_repeatable("FILE", "also take the files that this lock pins"))
    add("--allow-unpinned", action="store_true", help="take a named file that nothing pins")

    add = commands["catalog"].add_argument
    add(
        "file",
        nargs="?",
        metavar="FILE",
        help="a redistrib_*.json, an apt index, an installer or a package",
    )
    add("--sdk", metavar="NAME-VERSION", help="a release or a companion: cudnn-9.24.0.43")
    add("--source", metavar="S", help="look --sdk up by name: wheels or conda")
    add(
        "--platform",
        choices=choices.get("platform"),
        metavar="P",
        help="default: what FILE's name tells, or else this host",
    )
    add("--url", metavar="URL", help="where the vendor has FILE; alone, fetch that manifest")
    add("--repin", action="store_true", help="replace hashes that differ from the tables'")
    add("--dry-run", action="store_true", help="only show the change")

    add = commands["cache"].add_argument
    add("action", nargs="?", default="list", choices=("list", "dir", "verify", "prune"))
    add("--all", action="store_true", help="prune: whole files and memos too")
    add(
        "--older-than", type=float, metavar="DAYS", help="prune: files fetched longer ago than this"
    )
    add("--keep", **_repeatable("LOCK", "prune: keep this lock's files; alone, remove all others"))
    add("--dry-run", action="store_true", help="prune: only show what would go")

    commands["inspect"].add_argument("path", metavar="PATH")
    commands["inspect"].add_argument("--files", action="store_true", help="list every member")
    commands["inspect"].add_argument(
        "--sdk", metavar="ID", help="an installer's release, if its hash and name do not tell"
    )
    commands["inspect"].add_argument("--platform", metavar="P", help="its platform, likewise")
    commands["verify"].add_argument("path", metavar="PATH")
    commands["verify"].add_argument(
        "--against", metavar="DIR", help="compare with an install by the vendor's installer"
    )
    add_repair(commands["verify"])
    commands["env"].add_argument("path", metavar="PATH")
    commands["run"].add_argument("path", metavar="PATH")
    add_tree_arguments(commands)
    text = "a tree, prefix, bundle, tarball, manifest or lock; with --save alone, none"
    commands["doctor"].add_argument("path", nargs="?", metavar="PATH", help=text)
    for name in ("check", "bench"):
        commands[name].add_argument("path", metavar="PATH", help="a tree or a prefix")
    add_node_arguments(commands)
    commands["completion"].add_argument("shell", choices=("bash", "zsh"))

    add = commands["diff"].add_argument
    add(
        "old",
        metavar="OLD",
        help="best first: a bundle, a manifest beside its chunk index, a manifest, tree or tarball",
    )
    add("new", metavar="NEW", help="a bundle")
    add("-o", "--output", required=True, metavar="PATCH")
    _add_media(add)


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


def _add_containers(commands: dict[str, Any]) -> None:
    test = commands["test"]
    build = commands["build"]
    test.usage = "sdkpack test ARTIFACT --image IMAGE... [OPTIONS] [-- COMMAND]"
    test.add_argument("artifact", metavar="ARTIFACT", help="a bundle, a tarball or a tree")
    test.add_argument(
        "--image", nargs="+", required=True, **_repeatable("IMAGE", "one or more", "extend")
    )
    build.add_argument("--check", action="store_true", help="run `check` on the result")
    for command in (test, build):
        add = command.add_argument_group("containers").add_argument
        if command is build:
            add("--container", metavar="IMAGE", help="build in this image; it needs Python 3.11+")
        add("--engine", metavar="PROGRAM", help="default: podman, or else docker")
        add("--env", **_repeatable("NAME[=VALUE]", "pass a variable"))
        add("--gpus", default="", metavar="LIST", help="pass devices: all, or numbers")
        add("--interactive", action="store_true", help="leave a shell there afterwards")


def _add_media(add: Callable[..., object]) -> None:
    add("--split", metavar="SIZE", help="write volumes of at most this size: 700M, fat32, dvd")
    add("--sign", metavar="KEY", help="sign with this OpenSSH key")
