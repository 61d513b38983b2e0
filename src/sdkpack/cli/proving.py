"""`doctor`, `check`, `bench` and `report`, which are the installer's own, and `test`."""

from argparse import Namespace

from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.errors import UsageError
from sdkpack.node.commands import bench_command, check_command, judge, report_command

__all__ = ["bench_command", "check_command", "doctor_command", "report_command", "test_command"]


def doctor_command(options: Namespace) -> int:
    from sdkpack.api.nodes import needs_and_host, save_host_facts
    from sdkpack.cli.site import settings_of

    if options.path:
        return judge(*needs_and_host(options.path, options.host, options.probe_timeout), options)
    if not options.save or options.host:
        raise UsageError("no SDK is named", "Name a tree, prefix, bundle or lock, or only --save.")
    host = save_host_facts(options.save, settings_of(options), options.probe_timeout)
    if options.json:
        say_json(host)
    else:
        say(
            f"Saved the facts of {host.name}. Judge them: sdkpack doctor LOCK --host {options.save}"
        )
    return 0


def test_command(options: Namespace) -> int:
    from sdkpack import api
    from sdkpack.cli.site import ConsoleReporter, container_options, settings_of

    trials = api.try_in_containers(
        *(options.artifact, options.image, options.program, container_options(options)),
        *(settings_of(options), ConsoleReporter()),
    )
    ok = not any(trial.status for trial in trials)
    if options.json:
        say_json({"ok": ok, "trials": trials})
    else:
        say_table((f"FAILED ({t.status})" if t.status else "passed", t.image) for t in trials)
    return int(not ok)
