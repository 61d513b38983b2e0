#!/usr/bin/env python3
"""Runs sdkpack from this checkout, preparing `.venv` on first use.

    python build.py --sdk cu118          anything that the `sdkpack` command takes
    python build.py --self-test          the quick tests; further arguments go to pytest
    python build.py --self-test --all    all that CI runs; --slow adds the multi-gigabyte tests

Old Pythons must be able to parse this file, so that they get a clear message.
"""

import hashlib
import os
import sys

ROOT = os.path.dirname(os.path.realpath(__file__))
VENV = os.path.join(ROOT, ".venv")
PYTHON = os.path.join(VENV, "Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = ("", "test", "dev")  # each holds those before it


def fail(message: str) -> None:
    sys.stderr.write("error: " + message + "\n")
    sys.exit(1)


def stamp_path(extra: str) -> str:
    return os.path.join(VENV, "sdkpack-ready" + ("-" + extra if extra else ""))


def wanted_stamp() -> str:
    # An editable install records both the entry points and the checkout's location.
    with open(os.path.join(ROOT, "pyproject.toml"), "rb") as stream:
        return hashlib.sha256(stream.read() + os.fsencode(ROOT)).hexdigest()


def is_ready(extra: str) -> bool:
    try:
        with open(stamp_path(extra)) as stream:
            return stream.read() == wanted_stamp() and os.path.exists(PYTHON)
    except OSError:
        return False


def install(extra: str) -> None:
    import subprocess
    import venv

    sys.stderr.write("Preparing " + VENV + " (first use only)\n")
    if not is_ready(""):
        try:
            venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
        except (subprocess.CalledProcessError, SystemExit):
            fail("this Python cannot make a virtual environment. Install python3-venv.")
    target = ROOT + ("[" + extra + "]" if extra else "")
    pins = ["--constraint", os.path.join(ROOT, "constraints.txt")] if extra else []
    # The user's pip settings say where to fetch from, but not where this goes.
    place = ["--no-user", "--target=", "--root=" + os.sep, "--prefix=" + VENV]
    command = [PYTHON, "-I", "-m", "pip", "install", "--quiet", *place, *pins, "--editable", target]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode != 0:
        sys.stderr.buffer.write(done.stderr)
        fail(
            "pip could not install sdkpack's dependencies; its own message is above. If the cause "
            "is the network, set PIP_NO_INDEX=1 and PIP_FIND_LINKS to a folder of wheels "
            "(see docs/offline.md)."
        )
    for name in EXTRAS[: EXTRAS.index(extra) + 1]:
        with open(stamp_path(name), "w") as stream:
            stream.write(wanted_stamp())


def prepare(extra: str) -> None:
    # The base package needs only the standard library, so it works before .venv does.
    sys.path.insert(0, os.path.join(ROOT, "src"))
    from pathlib import Path

    from sdkpack.base.locks import locked

    try:
        with locked(Path(VENV + ".lock")):
            if not is_ready(extra):
                install(extra)
    except OSError as error:
        fail(str(error) + ". In a read-only checkout, use `pip install .` and run `sdkpack`.")


def run(command: "list[str]") -> None:
    if os.name == "nt":
        import subprocess

        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


def main() -> None:
    if sys.version_info[:2] < (3, 11):  # noqa: UP036
        fail("sdkpack needs Python 3.11 or newer; this is " + sys.version.split()[0])
    arguments = sys.argv[1:]
    if globals().get("__spec__") is not None:
        # `python -m build` found this file in place of the packaging tool.
        run([sys.executable, "-P", "-m", "build", *arguments])
    testing = arguments[:1] == ["--self-test"]
    extra = ""
    if testing:
        extra = "dev" if "--all" in arguments or "--slow" in arguments else "test"
    if not is_ready(extra):
        prepare(extra)
    if testing:
        os.chdir(ROOT)
        run([PYTHON, "-I", "-m", "pytest", *arguments[1:]])
    run([PYTHON, "-I", "-m", "sdkpack", *arguments])


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
