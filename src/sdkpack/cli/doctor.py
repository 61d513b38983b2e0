"""`doctor`, also for what is not installed."""

from argparse import Namespace

from sdkpack.api.nodes import needs_and_host, save_host_facts
from sdkpack.base.console import say, say_json
from sdkpack.base.errors import UsageError
from sdkpack.cli.common import settings_of
from sdkpack.node.commands import judge


def doctor_command(options: Namespace) -> int:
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
