"""What every front end does alike: errors, exit statuses, JSON and tables.

This is part of the command line. It lives here because bundles need it too.
"""

import argparse
import dataclasses
import gc
import io
import json
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn, TextIO

from sdkpack.base.errors import SdkpackError, UsageError, as_failure
from sdkpack.base.text import hide_passwords, redact

INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(redact(message), f"See `{self.prog} --help`.")

    def print_help(self, file: object = None) -> None:
        say(self.format_help().rstrip("\n"))  # argparse would keep quiet about a full disk


def say(text: str = "") -> None:
    """A result, on standard output."""
    with _writing_results():
        sys.stdout.write(text + "\n")


def say_verbatim(text: str) -> None:
    """A result that a shell reads: paths keep their bytes, even where those are not text."""
    _print_unencodable_as("surrogateescape")
    say(text)


def _print_unencodable_as(errors: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=errors)


def tell(text: str) -> None:
    """Progress or a message, on standard error. A job goes on even if nobody can hear it."""
    try:
        sys.stderr.write(hide_passwords(text) + "\n")
        sys.stderr.flush()
    except OSError:
        _give_up_on(sys.stderr)


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if names := getattr(value, "__struct_fields__", None):
        return {name: getattr(value, name) for name in names}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(type(value))


def say_json(value: object) -> None:
    say(json.dumps(value, indent=2, default=_plain))


def say_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def _interrupt(_signal: int, _frame: object) -> NoReturn:
    raise KeyboardInterrupt


def set_up_process() -> None:
    signal.signal(signal.SIGTERM, _interrupt)  # a cancelled CI job cleans up too
    gc.set_threshold(100_000)  # we keep a record for each file, and make few cycles
    # Once a large block is freed, glibc keeps twice its size for reuse. Otherwise it gives each
    # chunk back to the kernel, which has to clear new pages for the next.
    bytes(16 << 20)


def _reopen_closed_streams() -> None:
    """Otherwise the first files that we open would take their numbers."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode)  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)


def _give_up_on(stream: TextIO) -> None:
    """So that Python does not fail on it once more, as it exits."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _writing_results() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _give_up_on(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise SdkpackError(
            f"cannot write the result to standard output: {error.strerror}",
            "Send it somewhere else. What the command changed stays changed.",
        ) from error


def run_guarded(job: Callable[[], int], arguments: Sequence[str]) -> int:
    """Run a command, turning any failure into one message and an exit status."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    _reopen_closed_streams()
    _print_unencodable_as("backslashreplace")
    try:
        set_up_process()
        try:
            return job()
        finally:
            with _writing_results():
                sys.stdout.flush()
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        tell("interrupted; nothing is half done, and running again carries on")
        return INTERRUPTED
    except Exception as error:
        if "--debug" in own:
            tell(redact("".join(traceback.format_exception(error))).rstrip())
        failure = as_failure(error)
        tell_failure(failure)
        if "--json" in own:
            with suppress(OSError, SdkpackError), _writing_results():
                say_json(failure_json(failure))
                sys.stdout.flush()
        return failure.exit_status


def tell_failure(failure: SdkpackError, subject: str = "") -> None:
    tell(f"error: {subject}{failure.message}" + (f"\n  {failure.hint}" if failure.hint else ""))


def failure_json(failure: SdkpackError) -> dict[str, object]:
    return {
        "error": hide_passwords(failure.message),
        "hint": hide_passwords(failure.hint),
        "exit_status": failure.exit_status,
    }


def add_common_options(command: argparse.ArgumentParser, json: bool = True) -> None:
    if json:
        command.add_argument("--json", action="store_true", help="print one JSON result")
    command.add_argument("--debug", action="store_true", help="show a traceback on failure")
