"""Fetching a wheel by name through pip, so that the site's index, proxy and login apply."""

import errno
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from sdkpack.model import Blob, IntegrityError, SdkpackError, Source
from sdkpack.network.redact import redact


class PipSource(Source):
    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        (folder / "wheels").mkdir()
        hashes = " ".join(f"--hash=sha256:{sha256}" for sha256 in blob.hashes)
        (folder / "wanted.txt").write_text(f"{blob.requirement} {hashes}\n")
        log = _run_pip(blob, folder, pause)
        for wheel in (folder / "wheels").iterdir():
            return wheel
        raise _failure(str(blob.requirement), log)


def _run_pip(blob: Blob, work: Path, pause: Callable[[float], None]) -> str:
    platforms = blob.filename.removesuffix(".whl").rpartition("-")[2].split(".")
    command = [
        *(sys.executable, "-P", "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
        *("--no-input", "--no-cache-dir", "--disable-pip-version-check", "--progress-bar=off"),
        *(f"--platform={platform}" for platform in platforms),
        *(f"--dest={work / 'wheels'}", f"--requirement={work / 'wanted.txt'}"),
    ]
    # pip spools downloads to the temp folder, which is often too small.
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(work))
    with (work / "log").open("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
        )
        try:
            while process.poll() is None:
                pause(0.05)
        finally:
            process.kill()
            process.wait()
        log.seek(0)
        return log.read()


def _failure(requirement: str, log: str) -> Exception:
    lines = [" ".join(line.split()) for line in redact(log).splitlines() if line.strip()]
    if "No space left on device" in log:
        return OSError(errno.ENOSPC, "No space left on device")
    if "DO NOT MATCH THE HASHES" in log:
        hashes = "; ".join(line for line in lines if line.startswith(("Expected", "Got")))
        return IntegrityError(f"pip's {requirement} is altered: {hashes}")
    errors = [line for line in lines if line.startswith("ERROR")] or lines[-1:]
    retries = [line for line in lines if "Retrying" in line]
    return SdkpackError(f"pip cannot get {requirement}: {' '.join(retries[-1:] + errors[-2:])}")
