#!/usr/bin/env python3
"""Contributors' tasks.

python tasks.py lint [--fix]           ruff, mypy and import-linter
python tasks.py test [ARGUMENTS]       the tests; the arguments go to pytest
python tasks.py --container IMAGE ...  either of those, in an image that has Python 3.11 or newer
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import build

ROOT = Path(build.ROOT)


def lint(fix: bool) -> int:
    commands = [
        ["ruff", "check", "--fix"] if fix else ["ruff", "check"],
        ["ruff", "format"] if fix else ["ruff", "format", "--check"],
        ["mypy"],
        ["lint-imports", "--no-logo"],
    ]
    programs = Path(build.PYTHON).parent
    statuses = [subprocess.call([programs / name, *rest], cwd=ROOT) for name, *rest in commands]
    return int(any(statuses))


def enter_container(image: str, arguments: list[str]) -> None:
    names = filter(None, [os.environ.get("SDKPACK_ENGINE"), "podman", "docker"])
    engine = next(filter(None, map(shutil.which, names)), None)
    if engine is None:
        sys.exit("error: --container needs podman or docker")
    # A .venv of its own, and the host's network for pip.
    mounts = ["--volume", f"{ROOT}:/sdkpack", "--volume", "/sdkpack/.venv", "--workdir", "/sdkpack"]
    settings = [f"--env={name}" for name in os.environ if name.startswith("PIP_")]
    options = ["--rm", "--interactive", "--network=host", *mounts, *settings]
    build.run([engine, "run", *options, "--", image, "python3", "tasks.py", *arguments])


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--container", metavar="IMAGE")
    parser.add_argument("task", choices=("lint", "test"))
    parser.add_argument("rest", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    if given.container:
        enter_container(given.container, [given.task, *given.rest])
    if given.task == "test":
        build.run([sys.executable, str(ROOT / "build.py"), "--self-test", *given.rest])
    if not build.is_ready("dev"):
        build.prepare("dev")
    if Path(sys.prefix) != Path(build.VENV):
        build.run([build.PYTHON, __file__, *sys.argv[1:]])
    own = argparse.ArgumentParser(usage=__doc__)
    own.add_argument("--fix", action="store_true")
    return lint(own.parse_args(given.rest).fix)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
