"""`env` and `run`, shared by every front end. Jobs start with them, so they import little."""

import os
import shutil
import signal
import sys
from argparse import Namespace
from typing import NoReturn

from sdkpack.base.console import say_verbatim
from sdkpack.base.errors import SdkpackError, UsageError
from sdkpack.tree.activation import activation_script, environment


def env_command(options: Namespace) -> int:
    say_verbatim(activation_script(options.path, options.deactivate, options.shell).rstrip())
    return 0


def run_command(options: Namespace) -> NoReturn:
    """Become the command, so that its signals and exit status are the caller's."""
    command = options.program
    if command[:1] == ["--"]:
        command = command[1:]
    if not command:
        raise UsageError("no command to run", "Give it after `--`.")
    variables = environment(options.path)
    program = shutil.which(command[0], path=variables.get("PATH"))
    if program is None:
        raise SdkpackError(
            f"{command[0]}: no such program in the tree or on PATH", "Check the name."
        )
    if sys.platform == "win32":
        import subprocess

        sys.exit(subprocess.call([program, *command[1:]], env=variables))
    for inherited in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them; programs do not
        signal.signal(inherited, signal.SIG_DFL)
    os.execve(program, command, variables)
