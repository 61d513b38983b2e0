"""`diff`."""

from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter


def diff_command(options: Namespace) -> int:
    made = api.diff(
        options.old,
        options.new,
        options.output,
        split=options.split,
        sign=options.sign,
        reporter=ConsoleReporter(),
    )
    if options.json:
        say_json({"artifacts": made})
    else:
        say_table((item.format, item.path, human_size(item.size)) for item in made)
    return 0
