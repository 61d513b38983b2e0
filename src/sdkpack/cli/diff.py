"""`diff`."""

import sys
from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter, settings_of, shown_path
from sdkpack.cli.differences import say_difference


def diff_command(options: Namespace) -> int:
    return _compare(options) if options.output is None else _make_patch(options)


def _compare(options: Namespace) -> int:
    if options.split or options.sign:
        raise api.UsageError("--split and --sign apply to a patch", "Name its file with -o.")
    settings = settings_of(options)
    found = api.compare(options.old, options.new)
    if not options.json:
        for label, side in (("Old", found.old), ("New", found.new)):
            say(f"{label}: {side.kind} of {side.title}")
        say_difference(found, options.verbose)
        sys.stdout.flush()  # all but the patch is known at once
    found = api.measure_patch(found, settings, ConsoleReporter(options))
    if options.json:
        say_json(found)
    elif found.patch and found.patch.measured:
        say(f"The patch has {human_size(found.patch.size)}. Add -o FILE to write it.")
    elif found.patch:
        size = human_size(found.patch.size)
        say(f"A patch would carry {size} of new contents, before compression and deltas.")
    return 0


def _make_patch(options: Namespace) -> int:
    made = api.diff(
        options.old,
        options.new,
        options.output,
        split=options.split,
        sign=options.sign,
        reporter=ConsoleReporter(options),
    )
    if options.json:
        say_json({"artifacts": made})
    else:
        say_table((item.format, shown_path(item.path), human_size(item.size)) for item in made)
    return 0
