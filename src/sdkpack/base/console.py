"""What every front end does alike: errors, exit statuses, JSON and tables.

This is part of the command line. It lives here because bundles need it too.
"""

import argparse
import dataclasses
import gc
import io
import json
import os
import re
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

from sdkpack.base.errors import SdkpackError, UsageError, as_failure, did_you_mean
from sdkpack.base.text import hide_passwords, redact, wrapped

INTERRUPTED = 130


class _OneValue(argparse.Action):
    """The last value wins, as scripts that override a default expect, but not silently."""

    was_given = False

    def __call__(
        self, parser: object, namespace: object, values: object, option_string: str | None = None
    ) -> None:
        if self.was_given and getattr(namespace, self.dest) != values:
            tell(f"warning: {option_string} takes one value, so only the last one counts")
        self.was_given = True
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    def __init__(self, opening: str = "", **arguments: Any) -> None:
        """`opening` comes before the usage in its help."""
        super().__init__(**arguments)
        self.register("action", None, _OneValue)
        self._opening = opening

    def format_help(self) -> str:
        return self._opening + super().format_help()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuses the unknown ones here, since only a command's own parser knows its options."""
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            known = re.findall(r"--\w[\w-]*", self.format_help())
            slips = (word.partition("=")[0] for word in unknown if word.startswith("-"))
            guess = did_you_mean(next(slips, ""), known)
            self._refuse(f"unrecognized arguments: {' '.join(unknown)}", guess)
        return options, unknown

    def error(self, message: str) -> NoReturn:
        choice = re.search(r"invalid choice: '?(.*?)'? \(choose from (.*)\)", message)
        guess = did_you_mean(choice[1], re.findall(r"[\w.-]+", choice[2])) if choice else ""
        self._refuse(message, guess)

    def _refuse(self, message: str, guess: str) -> NoReturn:
        raise UsageError(redact(message), f"{guess}See `{self.prog} --help`.")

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


def say_first_rows(
    rows: Iterable[Sequence[object]], verbose: bool, indent: str = "", limit: int = 30
) -> None:
    """A table that fits a screen, unless `verbose`."""
    every = list(rows)
    shown = every if verbose or len(every) <= limit else every[: limit - 1]
    say_table(shown, indent)
    if len(shown) < len(every):
        say(f"{indent}and {len(every) - len(shown)} more, which -v shows")


def say_wrapped(text: str, opening: str = "") -> None:
    say("\n".join(wrapped(text, opening)))


def say_fields(fields: Iterable[tuple[str, str]], indent: str = "  ") -> None:
    """Labels in one column, and their texts wrapped in the next. Empty ones are left out."""
    filled = [(label, text) for label, text in fields if text]
    width = max((len(label) for label, _ in filled), default=0)
    for label, text in filled:
        say_wrapped(text, f"{indent}{label:<{width}}  ")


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
    add = command.add_argument_group("what is printed").add_argument
    add("-v", "--verbose", action="store_true", help="every detail, where there are more")
    add("-q", "--quiet", action="store_true", help="only results, warnings and errors")
    if json:
        add("--json", action="store_true", help="one JSON result")
    add("--debug", action="store_true", help="a traceback on failure")
