"""Running programs that may be missing, crash or hang."""

import io
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sdkpack.base.text import printable

MAX_KEPT_BYTES = 16 << 20
_GRACE_S = 2
_MAX_LINE = 300


@dataclass(frozen=True)
class ProgramResult:
    status: int | None  # negative for a signal; None if it did not start or did not end
    output: str = ""
    hung: bool = False

    @property
    def problem(self) -> str:
        if self.status is None:
            return "hung, and was ended" if self.hung else "is missing or cannot start"
        if self.status < 0:
            return f"crashed ({signal.strsignal(-self.status)})"
        return f"failed with status {self.status}" if self.status else ""

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        telling = [line for line in lines if "error" in line.lower()][:1] or lines[-1:]
        text = printable("".join(telling))
        return text if len(text) <= _MAX_LINE else f"{text[:_MAX_LINE].rsplit(' ', 1)[0]} ..."

    def told(self, name: str) -> str:
        return f"{name} {self.problem}: {self.last_words}".removesuffix(": ")


def run(
    command: Sequence[str],
    variables: Mapping[str, str],
    timeout: float,
    cwd: Path | None = None,
    log: IO[bytes] | None = None,
) -> ProgramResult:
    """`log` gets all the output as it comes; the result has its start."""
    try:
        process = subprocess.Popen(
            command,
            env=variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except OSError as error:
        return ProgramResult(None, error.strerror or "")
    kept = bytearray()

    def drain(pipe: io.BufferedReader) -> None:
        with pipe:
            while chunk := pipe.read1():
                kept.extend(chunk[: MAX_KEPT_BYTES - len(kept)])
                with suppress(ValueError):  # a child may outlive the log
                    if log:
                        log.write(chunk)

    reader = threading.Thread(target=drain, args=(process.stdout,), daemon=True)
    reader.start()
    try:
        status: int | None = process.wait(timeout)
    except subprocess.TimeoutExpired:
        status = None
    finally:
        if process.poll() is None:
            _end(process)
        reader.join(_GRACE_S)
    return ProgramResult(status, kept.decode(errors="replace"), hung=status is None)


def _end(process: subprocess.Popen[bytes]) -> None:
    """Politely first, so that mpirun ends its ranks. One that is stuck in a driver is left."""
    if sys.platform == "win32":
        process.kill()
        return
    for sign in (signal.SIGTERM, signal.SIGKILL):
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(process.pid, sign)
            process.wait(_GRACE_S)
