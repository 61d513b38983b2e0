"""`env`, `run` and `explain`. They import little, because scripts call them often."""

from argparse import Namespace

from sdkpack.base.console import say
from sdkpack.installer.tree_commands import report_explanation, run_activated
from sdkpack.installer.trees import activation_script


def env_command(options: Namespace) -> int:
    say(activation_script(options.path, options.deactivate, options.shell).rstrip())
    return 0


def run_command(options: Namespace) -> int:
    run_activated(options.path, options.program)


def explain_command(options: Namespace) -> int:
    return report_explanation(options.file, options.json)
