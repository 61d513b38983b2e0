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
        listed: set[Path] = set()
        for trial in application.trials:
            compute = trial.compute if tree.devices else ""
            command = [python, "-B", "-c", _TRIAL, trial.load, compute]
            ran = run(command, variables, _TIMEOUT_S, folder)
            if not (lists := _told(ran, "libraries")):
                yield _failed_import(tree, trial, ran, require_device)
                continue
            loaded = _sdk_libraries(json.loads(lists[-1]), application)
            yield from _libraries(tree, f"import {trial.name}", loaded, listed)
            listed |= loaded.keys()
            if trial.compute:
                yield _computation(tree, f"run {trial.name}", ran, require_device)


def _told(ran: ProgramResult, step: str) -> list[str]:
    return re.findall(rf"(?m)^sdkpack {step}: (.*)$", ran.output)


def _failure(ran: ProgramResult) -> str:
    """A traceback ends in its cause."""
    lines = [line for line in ran.output.splitlines() if not line.startswith("sdkpack ")]
    causes = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b.*: *\S", line)]
    return ProgramResult(ran.status, "\n".join(causes[-1:] or lines), ran.hung).told("it")


def _failed_import(
    tree: InstalledTree, trial: FrameworkTrial, ran: ProgramResult, require_device: bool
) -> Finding:
    topic = f"import {trial.name}"
    absent = re.findall(r"(\S+\.so\S*): cannot open shared object", ran.output)
    of_driver = absent and is_among(absent[-1], tree.proof.accelerator.driver_libraries)
    if of_driver and not tree.devices:
        state: State = "failed" if require_device else "skipped"
        return Finding(topic, state, f"it needs the driver's {absent[-1]}", "", ran.output)
    return Finding(topic, "failed", _failure(ran), "See --json for its output.", ran.output)


def _computation(
    tree: InstalledTree, topic: str, ran: ProgramResult, require_device: bool
) -> Finding:
    if not tree.devices:
        state: State = "failed" if require_device else "skipped"
        return Finding(topic, state, f"no {tree.proof.accelerator.name or 'device'}")
    if _told(ran, "result") == [str(_EXPECTED)]:
        return Finding(topic, "ok", f"the right result: sum {_EXPECTED}")
    detail = _failure(ran) if ran.problem else f"wrong result: {some(_told(ran, 'result'))}"
    return Finding(topic, "failed", detail, "See `doctor`.", ran.output)


def _sdk_libraries(paths: list[str], application: PackagedApplication) -> dict[Path, str]:
    """The name that each was loaded by, for its real file."""
    named = ((path, os.path.basename(path)) for path in paths if os.path.isabs(path))
    globs = tuple(application.libraries)
    return {Path(path).resolve(): name for path, name in named if matches(name, globs)}


def _libraries(
    tree: InstalledTree, topic: str, loaded: dict[Path, str], listed: set[Path]
) -> Iterator[Finding]:
    """Those that are `listed` already are not named again: most packages import torch."""
    by_folder: dict[Path, list[str]] = {}
    for path, name in loaded.items():
        if path not in listed:
            by_folder.setdefault(path.parent, []).append(name)
    if not by_folder:
        which = "further library" if loaded else "library"
        yield Finding(topic, "ok", f"imports, and loads no {which} of {tree.manifest.sdk} yet")
    for folder, names in sorted(by_folder.items()):
        text = some(sorted(names), 40)
        if folder.is_relative_to(tree.root):
            yield Finding(topic, "ok", f"loads {text} from {folder.relative_to(tree.root)}")
        else:
            fix = "Take that folder off LD_LIBRARY_PATH and LD_PRELOAD, or build with that library."
            yield Finding(topic, "warning", f"loads {text} from the host's {folder}", fix)
