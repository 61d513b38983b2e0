"""`test`."""

from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say_json, say_table
from sdkpack.cli.common import ConsoleReporter, container_options, settings_of


def test_command(options: Namespace) -> int:
    trials = api.try_in_containers(
        options.artifact,
        images=options.image,
        command=options.program,
        options=container_options(options),
        settings=settings_of(options),
        reporter=ConsoleReporter(options),
    )
    ok = not any(trial.status for trial in trials)
    if options.json:
        say_json({"ok": ok, "trials": trials})
    else:
        say_table((f"FAILED ({t.status})" if t.status else "passed", t.image) for t in trials)
    return int(not ok)
