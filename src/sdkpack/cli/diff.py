"""`diff`."""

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
    found = api.compare(options.old, options.new, settings_of(options), ConsoleReporter(options))
    if options.json:
        say_json(found)
        return 0
    for label, side in (("Old", found.old), ("New", found.new)):
        say(f"{label}: {side.kind} of {side.title}")
    say_difference(found, options.verbose)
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
