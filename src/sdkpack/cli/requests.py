"""From the options of `build`, `fetch` and `recipe` to requests."""

from argparse import Namespace

from sdkpack import api, matrix
from sdkpack.base.text import words
from sdkpack.cli.nvidia import with_older_options


def requests_of(options: Namespace, settings: api.Settings) -> tuple[list[api.Request], bool]:
    """The requests, and whether they are a matrix, whose result is a list even of one."""
    requests = [
        api.Request(
            sdk=sdk,
            platform=platform,
            components=options.components,
            with_=options.with_,
            without=options.without,
            chip=options.chip,
            source=options.source,
            installers=options.installer,
            allow_unpinned=options.allow_unpinned,
            skip_parts=options.skip_part,
            vendor_patches=options.vendor_patch,
            vendor_ca=options.vendor_ca,
            run_vendor_installer=options.run_vendor_installer,
            lock=lock,
            carry=options.carry,
            base_image=options.base_image,
            formats=options.format,
            backend=options.backend,
            split=options.split,
            sign=options.sign,
            out=options.out or api.Request.out,
            compression=options.compression,
            build_number=options.build_number,
        )
        for lock in dict.fromkeys(options.lock) or [None]
        for sdk in dict.fromkeys(words(options.sdk)) or [""]
        for platform in dict.fromkeys(words(options.platform)) or [""]
    ]
    requests = [with_older_options(request, options) for request in requests]
    if settings.matrix and not any(r.sdk or r.lock or r.installers for r in requests):
        return [r for request in requests for r in matrix.expand(settings.matrix, request)], True
    return requests, len(requests) > 1
