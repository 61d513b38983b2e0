"""Asking uv. It reads only wheels' metadata, and answers with a pylock.toml."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from sdkpack.base.text import loads_toml, printable, redact
from sdkpack.model import SdkpackError, UsageError
from sdkpack.stages.wheels.indexes import IndexAccess
from sdkpack.stages.wheels.requirements import BUILD_ITS_WHEEL, Requirements
from sdkpack.stages.wheels.target import NoWheelsError, WheelTarget

_UV = find_uv_bin()  # now, since sysconfig fails if several threads are its first users
_MAX_MESSAGE = 1200
_UNREACHABLE = re.compile(r"Failed to fetch|Request failed|error sending request|\b40[13] \w+")


class Resolver:
    def __init__(self, requirements: Requirements, access: IndexAccess, offline: bool) -> None:
        self._requirements = requirements
        self._access = access
        self._offline = offline

    def compile(
        self,
        target: WheelTarget,
        project_file: Path | None = None,
        dependencies: bool = True,
        further_constraints: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Of the requirements, or of a pyproject.toml that has settings for uv."""
        requirements = self._requirements
        arguments = ["pip", "compile", str(project_file or "-"), "--only-binary=:all:"]
        arguments += [
            f"--python-version={target.python}",
            f"--python-platform={target.uv_platform}",
        ]
        switches = {
            "--no-deps": not dependencies,
            "--no-index": self._access.indexes.no_index,
            "--prerelease=allow": requirements.prereleases,
        }
        arguments += [switch for switch, is_on in switches.items() if is_on]
        with tempfile.TemporaryDirectory(prefix="sdkpack-") as folder:
            if constraints := [*requirements.constraints, *further_constraints]:
                path = Path(folder, "constraints.txt")
                path.write_text("\n".join(constraints), "utf-8")
                # uv would split a path at its spaces.
                arguments.append(f"--constraints={path.as_uri()}")
            return self._run(arguments, "\n".join(requirements.wanted))

    def export(self) -> dict[str, Any]:
        """The project's uv.lock, without the project itself and its development tools."""
        return self._run(["export", "--frozen", "--no-default-groups", "--no-emit-project"], "")

    def _run(self, arguments: list[str], text: str) -> dict[str, Any]:
        command = [_UV, *arguments, "--format=pylock.toml", "--no-header"]
        command += [f"--project={self._access.project}", f"--python={sys.executable}"]
        command += ["--no-python-downloads", "--system-certs", "--color=never", "--no-progress"]
        if self._offline:
            command.append("--offline")
        done = subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=self._access.variables,
        )
        if done.returncode:
            raise self._failure(done.stderr)
        return loads_toml(done.stdout)

    def _failure(self, output: str) -> SdkpackError:
        output = self._requirements.masked(output)
        output = printable(redact(output[max(0, output.find("error: ")) :]))
        text = re.sub(
            r"^error: (No solution found when resolving dependencies cause: )?", "", output
        )
        text = re.sub(r"\{[^{}]*\}", "", text)  # markers, which uv repeats after each name
        cause = text if len(text) <= _MAX_MESSAGE else f"{text[:_MAX_MESSAGE]} ..."
        if self._offline and "network" in text.lower():
            return SdkpackError(
                f"sdkpack is offline, and uv's cache cannot resolve the application: {cause}",
                "Run `sdkpack fetch` where there is a network, and pass its lock to --lock.",
            )
        if _UNREACHABLE.search(text):
            return SdkpackError(
                f"uv cannot read the package index: {cause}",
                "Check the index, its login and its proxy in pip's or uv's settings.",
            )
        if unbuilt := re.search(r"Wheels are required for `([^`]+)`", text):
            return NoWheelsError(f"no wheel of {unbuilt[1]} fits, only an sdist", BUILD_ITS_WHEEL)
        if "No solution found" in output or "is incompatible" in output:
            return NoWheelsError(
                cause,
                "Check the requirements, --python and --platform. A wheel of your own needs its "
                "index or folder in the requirements, or in PIP_EXTRA_INDEX_URL or PIP_FIND_LINKS.",
            )
        if "--no-build" in output or "Building source distributions" in output:
            return UsageError(f"uv would have to build a package: {cause}", BUILD_ITS_WHEEL)
        return UsageError(f"uv cannot resolve the application: {cause}", "Correct that.")
