"""Fetching a wheel by name through pip, so that the site's index, proxy and login apply."""

import errno
import os
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_version

from sdkpack.base.text import redact
from sdkpack.model import Blob, IntegrityError, SdkpackError, Source
from sdkpack.model.sources import NotInRegistryError

_PIP = (sys.executable, "-P", "-m", "pip", "--no-input", "--disable-pip-version-check")


class PipSource(Source):
    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        return download_wheel(str(blob.requirement), blob.hashes, _tags_of(blob), folder, pause)

    def why_absent(self, blob: Blob) -> str | None:
        name, _, version = str(blob.requirement).partition("==")
        command = [*_PIP, "index", "versions", name, "--pre", "--no-cache-dir"]
        command += ["--retries=2", "--timeout=15", *_wheels_for(_tags_of(blob))]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if listed := re.search(r"(?m)^Available versions: (.*)", done.stdout):
            versions = map(canonicalize_version, listed[1].split(", "))
            if canonicalize_version(version) not in versions:
                return f"pip's index does not have {blob.requirement}"
        elif "No matching distribution" in done.stderr:
            return str(_failure(str(blob.requirement), done.stderr))
        return None


def _tags_of(blob: Blob) -> list[str]:
    return blob.filename.removesuffix(".whl").rpartition("-")[2].split(".")


def _wheels_for(tags: Sequence[str]) -> list[str]:
    return ["--only-binary=:all:", *(f"--platform={tag}" for tag in tags)]


def download_wheel(
    requirement: str,
    hashes: Sequence[str],
    tags: Sequence[str],
    folder: Path,
    pause: Callable[[float], None],
) -> Path:
    """Into the empty `folder`. `tags` are the platforms that will do."""
    (folder / "wheels").mkdir()
    words = [requirement, *(f"--hash=sha256:{sha256}" for sha256 in hashes)]
    (folder / "wanted.txt").write_text(" ".join(words) + "\n")
    log = _run_pip(tags, folder, pause)
    for wheel in (folder / "wheels").iterdir():
        return wheel
    raise _failure(requirement, log)


def _run_pip(tags: Sequence[str], work: Path, pause: Callable[[float], None]) -> str:
    command = [*_PIP, "download", "--no-deps", "--no-cache-dir", "--progress-bar=off"]
    command += [*_wheels_for(tags), f"--dest={work / 'wheels'}"]
    command.append(f"--requirement={work / 'wanted.txt'}")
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
    if cause := re.search(r"\[(?:Errno|WinError) -?\d+\] ([^'\"]+)", "".join(retries[-1:])):
        return SdkpackError(f"pip cannot get {requirement}: its index is out of reach ({cause[1]})")
    if "No matching distribution" in log and not retries and "Could not fetch" not in log:
        return NotInRegistryError(f"pip cannot get {requirement}: its index has no such wheel")
    return SdkpackError(f"pip cannot get {requirement}: {' '.join(retries[-1:] + errors[-2:])}")
