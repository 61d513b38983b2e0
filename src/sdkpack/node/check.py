"""Does the install work? What could not be tried is skipped, never passed."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.paths import follow
from sdkpack.base.threads import in_parallel
from sdkpack.base.workspace import scratch_folder
from sdkpack.installer.lifecycle import verify_prefix
from sdkpack.installer.survey import is_prefix
from sdkpack.node import compilers
from sdkpack.node.application import check_application
from sdkpack.node.findings import Finding, Findings, State
from sdkpack.node.installed import InstalledTree, NotTriedError
from sdkpack.node.processes import run
from sdkpack.tree.node_rules import Program, is_among
from sdkpack.tree.verify import verify_tree

FILES = "files"
_TIMEOUT_S = 120
_LOADERS = ("/lib64/ld-linux*.so.?", "/lib/ld-linux-a*.so.?", "/lib64/ld64.so.?")
# Importing opens any library, and a bundle's Python has no ctypes.
_LOAD = """
import importlib.machinery as m, os, sys
sys.setdlopenflags(os.RTLD_LAZY)
try:
    loader = m.ExtensionFileLoader("sdkpack_probe", sys.argv[1])
    loader.create_module(m.ModuleSpec(loader.name, loader, origin=loader.path))
except ImportError as error:
    if "PyInit_sdkpack_probe" not in str(error):
        sys.exit(f"error: {error}")
os._exit(0)
"""


def check(path: Path | str, require_device: bool = False) -> Findings:
    """For a tree, a prefix or a conda environment."""
    tree = InstalledTree(path)
    findings = [_files(tree, Path(path))]
    try:
        tree.require_native()
    except NotTriedError as error:
        findings.append(Finding("libraries", "skipped", error.message))
    else:
        findings += _libraries(tree)
        if application := tree.manifest.application:
            findings += check_application(tree, application, require_device)
    for program in tree.proof.programs:
        findings += _program(tree, program, require_device)
    return Findings(tree.host.name, tree.manifest.title, findings)


def _files(tree: InstalledTree, path: Path) -> Finding:
    verdict = verify_prefix(path) if is_prefix(path) else verify_tree(tree.root, tree.manifest)
    if bad := [f"{p.path} is {p.state}" for p in verdict.problems if p.state != "extra"]:
        return Finding(
            FILES, "failed", some(bad, 5), "Run `verify --repair BUNDLE`, or unpack again."
        )
    return Finding(FILES, "ok", f"all {verdict.checked} are as packaged")


def _libraries(tree: InstalledTree) -> Iterator[Finding]:
    manifest = tree.manifest
    searched = manifest.environment.paths.get("LD_LIBRARY_PATH", ())
    folders = {follow(folder, manifest.links) for folder in searched if not folder.startswith("/")}
    paths = [
        tree.root / entry.path
        for entry in manifest.files
        if entry.kind == "file" and os.path.dirname(entry.path) in folders
        if re.search(r"\.so(\.\d+)*$", entry.path)
        and not _is_something_else(tree.root / entry.path)
    ]
    loader = next((path for pattern in _LOADERS for path in sorted(glob.glob(pattern))), None)
    if not loader or not paths:
        yield Finding("libraries", "skipped", "none in this build" if loader else "no glibc loader")
        return
    groups: dict[tuple[State, str, str], list[str]] = {}
    verdicts = in_parallel(lambda path: _library(tree, loader, path), paths)
    for path, verdict in zip(paths, verdicts, strict=True):
        groups.setdefault(verdict, []).append(path.name)
    for (state, why, fix), names in sorted(groups.items()):
        detail = f"{some(names, 4)}: {why}" if why else f"{len(names)} resolve their needs and load"
        yield Finding("libraries", state, detail, fix)


def _is_something_else(path: Path) -> bool:
    """A linker script, or a library for the device's own processor."""
    try:
        with path.open("rb") as stream, open(sys.executable, "rb") as python:
            head = stream.read(20)
            ours = python.read(20)
    except OSError:
        return False
    return head[18:] != ours[18:] if head[:4] == ours[:4] else head.startswith((b"INPUT", b"/*"))


def _library(tree: InstalledTree, loader: str, path: Path) -> tuple[State, str, str]:
    accelerator = tree.proof.accelerator
    traced = run([loader, str(path)], tree.variables | {"LD_TRACE_LOADED_OBJECTS": "1"}, _TIMEOUT_S)
    needs = dict(re.findall(r"(?m)^\s*(\S+) => (.*?)(?: \(0x\w+\))?$", traced.output))
    absent = sorted(name for name, place in needs.items() if place == "not found")
    spared = accelerator.optional_libraries
    if not tree.devices:
        spared = spared + accelerator.driver_libraries
    if lacking := [name for name in absent if not is_among(name, spared)]:
        return (
            "failed",
            f"{some(lacking)} is not found",
            "`doctor` says if the host should have it.",
        )
    for name, place in needs.items():
        if accelerator.is_stub(name, place):
            return "failed", f"gets the stub {place}", "Take that folder off LD_LIBRARY_PATH."
        if (path.parent / name).exists() and not Path(place).resolve().is_relative_to(tree.root):
            return (
                "failed",
                f"gets {place} in place of ours",
                "Take away what comes before the tree.",
            )
    if absent:
        return "skipped", f"needs {some(absent)}, which this host may rightly lack", ""
    loaded = run([sys.executable, "-I", "-S", "-c", _LOAD, str(path)], tree.variables, _TIMEOUT_S)
    if loaded.problem:
        why = loaded.told("loading").replace(f"{path}: ", "")
        return "failed", why, "If its file is sound, the host's libraries are too old."
    return "ok", "", ""


def _compiled(tree: InstalledTree, program: Program, folder: Path, cxx: str | None) -> Finding:
    topic = f"compile {program.source}"
    try:
        made = tree.compile(program, folder, cxx)
    except NotTriedError as error:
        return Finding(topic, "skipped", error.message, error.hint)
    has_limits = bool(tree.proof.compiler.component)
    which = f"; {compilers.described(tree.needs, tree.host)}" if has_limits else ""
    if not made.problem and (folder / "program").is_file():
        return Finding(topic, "ok", f"compiles and links{which}")
    detail = made.told("the compiler") if made.problem else "the compiler wrote no program"
    fix = compilers.advice(tree.needs, tree.host) if has_limits else "See --json for its output."
    detail = "; ".join([detail + which, *compilers.faults(tree.needs, tree.host)])
    return Finding(topic, "failed", detail, fix, made.output)


def _program(tree: InstalledTree, program: Program, require_device: bool) -> Iterator[Finding]:
    running = f"run {program.source}"
    with scratch_folder(tree.root) as folder:
        compiled = _compiled(tree, program, folder, tree.default_compiler)
        yield compiled
        other = tree.fitting_compiler
        if compiled.state == "failed" and tree.devices and other != tree.default_compiler:
            compiled = _compiled(tree, program, folder, other)  # the device can still be tried
        if not tree.devices:
            state: State = "failed" if require_device else "skipped"
            yield Finding(running, state, f"no {tree.proof.accelerator.name or 'device'}")
        elif compiled.state != "ok":
            yield Finding(running, "skipped", "it was not compiled")
        else:
            ran = run([str(folder / "program")], tree.device_variables, _TIMEOUT_S, folder)
            if ran.problem or program.expect not in ran.output.splitlines():
                detail = ran.told("it") if ran.problem else f"wrong result: {ran.last_words}"
                yield Finding(running, "failed", detail, "See `doctor`.", ran.output)
            else:
                yield Finding(running, "ok", f"the right result: {program.expect}")
