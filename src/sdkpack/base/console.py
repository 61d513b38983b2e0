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
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from sdkpack.base.errors import SdkpackError, UsageError

INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")


def say(text: str = "") -> None:
    """A result, on standard output."""
    sys.stdout.write(text + "\n")


def say_verbatim(text: str) -> None:
    """A result that a shell reads: paths keep their bytes, even where those are not text."""
    _print_unencodable_as("surrogateescape")
    say(text)


def _print_unencodable_as(errors: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors=errors)


def tell(text: str) -> None:
    """Progress or a message, on standard error."""
    sys.stderr.write(text + "\n")
    sys.stderr.flush()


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


def run_guarded(job: Callable[[], int], arguments: Sequence[str]) -> int:
    """Run a command, turning any failure into one message and an exit status."""
    own = arguments[: arguments.index("--")] if "--" in arguments else arguments
    set_up_process()
    _print_unencodable_as("backslashreplace")
    try:
        status = job()
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        tell("interrupted; nothing is half done, and running again carries on")
        return INTERRUPTED
    except Exception as error:
        if "--debug" in own:
            sys.excepthook(type(error), error, error.__traceback__)
        failure = as_failure(error)
        tell_failure(failure)
        if "--json" in own:
            say_json(failure_json(failure))
        return failure.exit_status


def tell_failure(failure: SdkpackError, subject: str = "") -> None:
    tell(f"error: {subject}{failure.message}" + (f"\n  {failure.hint}" if failure.hint else ""))


def failure_json(failure: SdkpackError) -> dict[str, object]:
    return {"error": failure.message, "hint": failure.hint, "exit_status": failure.exit_status}


def as_failure(error: Exception) -> SdkpackError:
    if isinstance(error, SdkpackError):
        return error
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return SdkpackError(f"{where}{error.strerror or error}", "Put that right and run again.")
    return SdkpackError(
        f"unexpected {type(error).__name__}: {error}",
        "This is a bug in sdkpack. Please report it, with the output of --debug.",
    )


def add_common_options(command: argparse.ArgumentParser, json: bool = True) -> None:
    if json:
        command.add_argument("--json", action="store_true", help="print one JSON result")
    command.add_argument("--debug", action="store_true", help="show a traceback on failure")
