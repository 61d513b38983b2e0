"""The options that say what to build, for `build`, `fetch` and `recipe`."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any

Choices = Mapping[str, list[str]]  # the words that completion offers, by option


def repeatable(metavar: str, text: str, action: str = "append") -> dict[str, Any]:
    return {"action": action, "default": [], "metavar": metavar, "help": text}


def add_contents(add: Callable[..., object], choices: Choices) -> None:
    """Those that a matrix entry has too."""
    text = "cu118, cann-8.2.rc1, rocm-7.2.4; repeatable"
    add("--sdk", choices=choices.get("sdk"), **repeatable("ID", text))
    text = "linux-64, linux-aarch64, linux-ppc64le or win-64 (default: this host); repeatable"
    add("--platform", choices=choices.get("platform"), **repeatable("P", text))
    text = "runtime, devel (default), all, or names: nvcc,cublas"
    add("--components", choices=choices.get("components"), **repeatable("LIST", text))
    text = "add components or companions: gcc, cudnn=8, nccl"
    add("--with", dest="with_", **repeatable("LIST", text))
    add("--without", **repeatable("LIST", "drop components, and those that need them"))
    add("--chip", metavar="NAME", help="an Ascend chip or an AMD GPU: 910b, gfx90a")
    text = "auto (default), installer, redist, wheels, conda, debian, rpm, ..."
    add("--source", default="auto", metavar="S", help=text)


def add_application(add: Callable[..., object]) -> None:
    text = "choose what it needs: a requirements file, pyproject.toml, lock, wheel or environment"
    add("--for", dest="for_", **repeatable("PATH", text))
    add("--app", **repeatable("FILE", "the same, and carry its wheels with a Python"))
    add("--python", metavar="X.Y", help="the target's (default: 3.12, or the next that has wheels)")
    add("--glibc", metavar="X.Y", help="the target's (default: 2.28)")


def add_format(add: Callable[..., object], choices: Choices) -> None:
    text = (
        "conda, bundle, tar, tar.gz, zip, tree, oci, squashfs, wheelhouse "
        "(default: conda,bundle; with --app, bundle)"
    )
    add("--format", choices=choices.get("format"), **repeatable("LIST", text))


def add_compact(add: Callable[..., object]) -> None:
    text = "a bundle that stores each piece of content once, and a chunk index for small patches"
    add("--compact", action="store_true", help=text)


def add_split(add: Callable[..., object]) -> None:
    add("--split", metavar="SIZE", help="write volumes of at most this size: 700M, fat32, dvd")


def add_media(add: Callable[..., object]) -> None:
    add_split(add)
    add("--sign", metavar="KEY", help="sign with this OpenSSH key")


def add_request(command: argparse.ArgumentParser, choices: Choices) -> None:
    add = command.add_argument_group("what to build").add_argument
    add_contents(add, choices)
    add("--lock", nargs="+", **repeatable("FILE", "build exactly what this lock says", "extend"))
    add("--dry-run", action="store_true", help="show the plan, and build nothing")

    add = command.add_argument_group("what to write").add_argument
    add_format(add, choices)
    add("--out", metavar="DIR", help="where artifacts and the lock go (default: dist)")
    add_compact(add)
    add_media(add)
    text = "fast, balanced (default) or small"
    add("--compression", choices=choices.get("compression"), metavar="C", help=text)
    add("--build-number", type=int, metavar="N", help="of the conda packages (default: 0)")
    add("--backend", default="native", metavar="B", help="native (default) or conda-build")
    add("--base-image", metavar="FILE", help="for oci: a saved image to build on")

    add_application(command.add_argument_group("from a Python application").add_argument)

    add = command.add_argument_group("files that you already have").add_argument
    add("--installer", **repeatable("FILE", "use this vendor file, or pick from this folder"))
    add("--allow-unpinned", action="store_true", help="accept a file that no table pins")
    add("--carry", **repeatable("PATH", "a source folder or archive, for `bench` to build"))

    add = command.add_argument_group("how to build").add_argument
    add("--jobs", type=int, metavar="N", help="threads that compress (default: one a core)")
    text = "for several builds: auto (default), local, debug or slurm"
    add("--executor", choices=choices.get("executor"), metavar="E", help=text)


def add_cann_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("installers that hold installers (CANN)").add_argument
    add("--skip-part", **repeatable("GLOB", "leave out this inner installer"))
    add("--vendor-patch", **repeatable("FILE", "lay the vendor's patch over the tree"))
    add("--vendor-ca", metavar="FILE", help="check the vendor's signatures against this root")
    text = "run the vendor's installer in a sandbox, instead of reading it"
    add("--run-vendor-installer", action="store_true", help=text)
