"""The life cycle's commands, which are the installer's own, and `diff`."""

from argparse import Namespace

from sdkpack.base.console import say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.installer.commands import (
    install_command,
    prune_command,
    rollback_command,
    status_command,
    trust_command,
    uninstall_command,
)

__all__ = [
    "diff_command",
    "install_command",
    "prune_command",
    "rollback_command",
    "status_command",
    "trust_command",
    "uninstall_command",
]


def diff_command(options: Namespace) -> int:
    from sdkpack import api  # the others need only the installer

    made = api.diff(
        options.old, options.new, options.output, split=options.split, sign=options.sign
    )
    if options.json:
        say_json({"artifacts": made})
    else:
        say_table((item.format, item.path, human_size(item.size)) for item in made)
    return 0
