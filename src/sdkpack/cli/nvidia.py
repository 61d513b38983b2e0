"""--sdk_name, --cuda_path and --cudnn_path, for scripts written against an older CUDA packager."""

import dataclasses
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from sdkpack.base.errors import UsageError

if TYPE_CHECKING:  # the parser imports this file, and --help must stay quick
    from sdkpack.model import Request

_REPACK = "cuda-tool"
OLDER_DEFAULT_SDK = "cu112"
OLDER_DEFAULT_FOLDER = "./cuda_tool"


def with_older_options(request: "Request", options: Namespace) -> "Request":
    if all(value is None for value in (options.sdk_name, options.cuda_path, options.cudnn_path)):
        return request
    if (options.sdk_name and options.sdk) or len(options.sdk) > 1 or len(options.platform) > 1:
        raise UsageError(
            "--cuda_path holds one toolkit", "Give one --sdk or --sdk_name, and one --platform."
        )
    sdk_name = options.sdk_name or ("" if request.sdk or request.lock else OLDER_DEFAULT_SDK)
    cuda_path = options.cuda_path or OLDER_DEFAULT_FOLDER
    return dataclasses.replace(
        request,
        sdk=f"{_REPACK}-{sdk_name.strip()}" if sdk_name else request.sdk,
        repack=_REPACK,
        folders={"cuda": cuda_path, "cudnn": options.cudnn_path or OLDER_DEFAULT_FOLDER},
        out=request.out if options.out or options.format else cuda_path,
        look_in=["."],
        allow_unpinned=True,
    )


def add_older_options(command: ArgumentParser) -> None:
    text = "Any of these makes the Windows folders that an older script made."
    add = command.add_argument_group("older interface", text).add_argument
    add("--sdk_name", metavar="NAME", help=f"default: {OLDER_DEFAULT_SDK}")
    add("--cuda_path", metavar="DIR", help=f"gets nvcc/ (default: {OLDER_DEFAULT_FOLDER})")
    add("--cudnn_path", metavar="DIR", help=f"gets Library/ (default: {OLDER_DEFAULT_FOLDER})")
