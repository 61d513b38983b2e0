"""Finding and running mksquashfs and unsquashfs."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from sdkpack.base.text import printable
from sdkpack.base.threads import in_background
from sdkpack.base.versions import version_key
from sdkpack.model import SdkpackError

# The first release that reads a tar stream, and that writes files to standard output.
OLDEST_VERSION = "4.5"
_INSTALL = (
    f"Install squashfs-tools {OLDEST_VERSION} or newer and put it first on PATH. Without root, or "
    "on RHEL 8 and 9: `conda create -n squashfs -c conda-forge squashfs-tools`, and activate that."
)
# mksquashfs refuses the first beside a time of ours, and logs its command to the second.
_UNWANTED_VARIABLES = ("SOURCE_DATE_EPOCH", "SQFS_CMDLINE")
_LINES_SHOWN = 4


class UnusableToolError(SdkpackError):
    """A program of squashfs-tools is missing, broken or too old."""


class ToolProcess:
    """For a `with` statement, which the process does not outlive."""

    def __init__(
        self, process: subprocess.Popen[bytes], pipe: IO[bytes], messages: IO[bytes]
    ) -> None:
        self.pipe = pipe  # its data, in or out
        self._process = process
        # Not through a file, which could not take the news of a full disk.
        self._messages = in_background(_read_and_close, messages)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self.close_pipe()

    def close_pipe(self) -> None:
        with suppress(BrokenPipeError):  # `failure` tells why
            self.pipe.close()

    def failure(self) -> str:
        """Waits for its end, and says why it failed. Empty if it did not."""
        status = self._process.wait()
        if status == 0:
            return ""
        if status < 0:
            return f"it was ended by signal {-status} ({signal.strsignal(-status)})"
        lines = map(printable, self._messages.result().decode(errors="replace").splitlines())
        said = list(dict.fromkeys(filter(None, lines)))
        return "; ".join(said[:_LINES_SHOWN]) or f"it ended with status {status}"


@dataclass(frozen=True)
class SquashfsTool:
    path: str
    version: str

    def start_for_writing(self, arguments: Sequence[str], folder: Path) -> ToolProcess:
        """The pipe leads to its standard input."""
        process = subprocess.Popen(
            [self.path, *arguments],
            cwd=folder,
            env=_environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.stdin and process.stdout
        return ToolProcess(process, process.stdin, process.stdout)

    def start_for_reading(self, arguments: Sequence[str]) -> ToolProcess:
        """The pipe comes from its standard output."""
        process = subprocess.Popen(
            [self.path, *arguments],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert process.stdout and process.stderr
        return ToolProcess(process, process.stdout, process.stderr)


def find_tool(name: str, needed_for: str, way_round: str) -> SquashfsTool:
    """`needed_for` begins the error, and `way_round` ends its hint."""
    hint = f"{_INSTALL} {way_round}"
    found = shutil.which(name)
    if not found:
        raise UnusableToolError(f"{needed_for} needs {name}, which is not on PATH", hint)
    path = os.path.abspath(found)
    said = _ask_version(path)
    version = version_in(said)
    if not version:
        why = printable(said)[:200] or "it tells no version"
        raise UnusableToolError(f"{needed_for} needs {name}, and {path} does not work: {why}", hint)
    if version_key(version) < version_key(OLDEST_VERSION):
        raise UnusableToolError(
            f"{needed_for} needs {name} {OLDEST_VERSION} or newer, and {path} is {version}", hint
        )
    return SquashfsTool(path, version)


def version_in(said: str) -> str:
    """From what `-version` prints. Empty if it names none."""
    match = re.search(r"squashfs version (\d+(?:\.\d+)+)", said)
    return match[1] if match else ""


def _ask_version(path: str) -> str:
    """The exit status means nothing: some releases of unsquashfs fail after they have answered."""
    try:
        done = subprocess.run(
            [path, "-version"],
            env=_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
    except OSError as error:
        return str(error.strerror)
    return done.stdout + done.stderr


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in _UNWANTED_VARIABLES}
    return kept | {"LC_ALL": "C"}


def _read_and_close(stream: IO[bytes]) -> bytes:
    with stream:
        return stream.read()
