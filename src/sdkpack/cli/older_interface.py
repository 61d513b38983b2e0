"""--sdk_name, --cuda_path and --cudnn_path, for scripts written against an older build.py."""

import dataclasses
from argparse import Namespace

from sdkpack.api import Request, UsageError
from sdkpack.cli.parser import OLDER_DEFAULT_FOLDER, OLDER_DEFAULT_SDK

_REPACK = "cuda-tool"


def with_older_options(request: Request, options: Namespace) -> Request:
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
