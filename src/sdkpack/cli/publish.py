"""`publish`."""

from argparse import Namespace
from collections import Counter

from sdkpack import api
from sdkpack.base.console import say, say_first_rows, say_json
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter, settings_of


def publish_command(options: Namespace) -> int:
    done = api.publish(
        options.paths,
        options.to,
        credentials=options.credentials,
        token_host=options.token_host,
        as_files=options.as_files,
        allow_degraded=options.allow_degraded,
        wait_s=options.wait,
        dry_run=options.dry_run,
        settings=settings_of(options),
        reporter=ConsoleReporter(options),
    )
    if options.json:
        say_json(done)
        return 0
    counts = Counter(file.state for file in done.files)
    new = f"{counts['missing']} to upload" if done.dry_run else f"{counts['uploaded']} uploaded"
    say(f"{done.target}: {new}, {counts['present']} already there")
    if not options.quiet:
        files = [file for file in done.files if options.verbose or file.state != "present"]
        files.sort(key=lambda file: -file.size)
        rows = ((file.state, file.name, human_size(file.size)) for file in files)
        say_first_rows(rows, options.verbose, "  ", limit=6)
    return 0
