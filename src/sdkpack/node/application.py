"""`check` of an application: its Python, and which libraries its frameworks really load."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.patterns import matches
from sdkpack.base.workspace import scratch_folder
from sdkpack.node.findings import Finding, State
from sdkpack.node.installed import InstalledTree
from sdkpack.node.processes import ProgramResult, run
from sdkpack.tree.manifest import PackagedApplication
from sdkpack.tree.node_rules import FrameworkTrial, is_among

_TIMEOUT_S = 600
_EXPECTED = sum(number**2 for number in range(256))
_PYTHON = "import bz2, ctypes, lzma, sqlite3, ssl, sys, zlib; print(sys.version.split()[0])"
# The loader's own list, as a host may have no /proc.
_TRIAL = """
import ctypes, json, os, sys

def tell(step, value):
    print(f"\\nsdkpack {step}: {json.dumps(value)}", flush=True)

def tell_libraries():
    paths = []
    info = ctypes.POINTER(ctypes.c_char_p * 2)
    @ctypes.CFUNCTYPE(ctypes.c_int, info, ctypes.c_size_t, ctypes.c_void_p)
    def note(info, size, data):
        paths.append(os.fsdecode(info.contents[1] or b""))
        return 0
    ctypes.CDLL(None).dl_iterate_phdr(note, None)
    tell("libraries", paths)

scope = {}
exec(sys.argv[1], scope)
tell_libraries()
if sys.argv[2]:
    exec(sys.argv[2], scope)
    tell_libraries()
    tell("result", scope["result"])
"""


def check_application(
    tree: InstalledTree, application: PackagedApplication, require_device: bool
) -> Iterator[Finding]:
    python = str(tree.root / application.python)
    with scratch_folder(tree.root) as folder:
        ran = run([python, "-B", "-c", _PYTHON], tree.variables, _TIMEOUT_S, folder)
        if ran.problem:
            yield Finding("python", "failed", ran.told("it"), "See `doctor`.", ran.output)
            return
        yield Finding("python", "ok", f"{ran.last_words} starts, with ssl, sqlite3 and ctypes")
        # Frameworks keep caches in the home folder, which a check should leave alone.
        variables = tree.device_variables | {"HOME": str(folder), "TMPDIR": str(folder)}
        for trial in application.trials:
            compute = trial.compute if tree.devices else ""
            command = [python, "-B", "-c", _TRIAL, trial.load, compute]
            ran = run(command, variables, _TIMEOUT_S, folder)
            yield from _findings(tree, application, trial, ran, require_device)


def _told(ran: ProgramResult, step: str) -> list[str]:
    return re.findall(rf"(?m)^sdkpack {step}: (.*)$", ran.output)


def _failure(ran: ProgramResult) -> str:
    """A traceback ends in its cause."""
    lines = [line for line in ran.output.splitlines() if not line.startswith("sdkpack ")]
    causes = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b.*: *\S", line)]
    return ProgramResult(ran.status, "\n".join(causes[-1:] or lines), ran.hung).told("it")


def _findings(
    tree: InstalledTree,
    application: PackagedApplication,
    trial: FrameworkTrial,
    ran: ProgramResult,
    require_device: bool,
) -> Iterator[Finding]:
    importing, running = f"import {trial.name}", f"run {trial.name}"
    accelerator = tree.proof.accelerator
    if not (lists := _told(ran, "libraries")):
        absent = re.findall(r"(\S+\.so\S*): cannot open shared object", ran.output)
        if not tree.devices and absent and is_among(absent[-1], accelerator.driver_libraries):
            state: State = "failed" if require_device else "skipped"
            yield Finding(importing, state, f"it needs the driver's {absent[-1]}", "", ran.output)
        else:
            yield Finding(
                importing, "failed", _failure(ran), "See --json for its output.", ran.output
            )
        return
    yield from _libraries(tree, application, importing, json.loads(lists[-1]))
    if not trial.compute:
        return
    if not tree.devices:
        state = "failed" if require_device else "skipped"
        yield Finding(running, state, f"no {accelerator.name or 'device'}")
    elif _told(ran, "result") == [str(_EXPECTED)]:
        yield Finding(running, "ok", f"the right result: sum {_EXPECTED}")
    else:
        detail = _failure(ran) if ran.problem else f"wrong result: {some(_told(ran, 'result'))}"
        yield Finding(running, "failed", detail, "See `doctor`.", ran.output)


def _libraries(
    tree: InstalledTree, application: PackagedApplication, topic: str, paths: list[str]
) -> Iterator[Finding]:
    by_folder: dict[Path, list[str]] = {}
    for path in filter(os.path.isabs, paths):
        if matches(name := os.path.basename(path), tuple(application.libraries)):
            by_folder.setdefault(Path(path).resolve().parent, []).append(name)
    if not by_folder:
        yield Finding(topic, "ok", f"it has loaded no library of {tree.manifest.sdk} yet")
    for folder, names in sorted(by_folder.items()):
        listed = some(sorted(names), 40)
        if folder.is_relative_to(tree.root):
            yield Finding(topic, "ok", f"loads {listed} from {folder.relative_to(tree.root)}")
        else:
            fix = "Take that folder off LD_LIBRARY_PATH and LD_PRELOAD, or build with that library."
            yield Finding(topic, "warning", f"loads {listed} from the host's {folder}", fix)
