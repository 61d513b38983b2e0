"""A tree on this host, and compiling sdkpack's own programs with it."""

import dataclasses
import os
from functools import cached_property
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.host import host_platform
from sdkpack.base.paths import is_windows
from sdkpack.base.workspace import scratch_folder
from sdkpack.node import compilers, facts
from sdkpack.node.facts import needs_of
from sdkpack.node.processes import ProgramResult, run
from sdkpack.tree.activation.variables import activated
from sdkpack.tree.manifest import find_tree, read_manifest
from sdkpack.tree.node_rules import Program, filled

_COMPILE_TIMEOUT_S = 600


class NotTriedError(SdkpackError):
    """Something that a step needs is not here, which says nothing against the install."""


class InstalledTree:
    def __init__(self, path: Path | str, timeout: float = facts.PROBE_TIMEOUT_S) -> None:
        self.root = find_tree(Path(path))
        self._timeout = timeout
        self.manifest = read_manifest(self.root)
        self.proof = self.manifest.proof
        self.needs = needs_of(self.manifest, self.root)
        self.variables = activated(self.manifest.environment, self.root, os.environ)

    @cached_property
    def host(self) -> facts.Host:
        return facts.gather([self.proof.accelerator], self.variables, self._timeout)

    @property
    def devices(self) -> int:
        """How many there are. Some drivers have one device file for all."""
        files = len(self.host.devices(self.proof.accelerator))
        return files and max(files, len(self.host.tell(self.proof.accelerator.models)))

    def require_native(self) -> None:
        if self.manifest.platform != host_platform() or is_windows(host_platform()):
            raise NotTriedError(
                f"a tree for {self.manifest.platform} is not tried on {host_platform()}"
            )

    def host_after_trial(self) -> facts.Host:
        """With the outcome of a plain compile, which also meets the host's own headers."""
        if self.proof.compiler.component not in self.needs.components or not self.proof.programs:
            return self.host
        try:
            with scratch_folder(self.root) as folder:
                trial = self.compile(self.proof.programs[0], folder, self.default_compiler)
        except NotTriedError:
            return self.host
        probes = self.host.probes | {compilers.trial_key(self.needs): trial}
        return dataclasses.replace(self.host, probes=probes)

    @property
    def default_compiler(self) -> str | None:
        """What runs when the user names none; None on a host that has no compiler at all."""
        if self.proof.compiler.component and self.host.compilers:
            return compilers.DEFAULT
        return self.fitting_compiler

    @property
    def fitting_compiler(self) -> str | None:
        return compilers.fitting(self.needs, self.host)

    def compile_command(self, program: Program, cxx: str | None) -> list[str]:
        """To be run in the folder of the source; it writes `program` there."""
        self.require_native()
        compiler = self.proof.compiler
        root = f"{self.root}/"
        values = {"root": self.root, "cxx": cxx, "file": Path(program.source).name}
        # A command with no {cxx} takes the default compiler.
        templates = sorted(
            compiler.commands, key=lambda words: cxx != compilers.DEFAULT and "{cxx}" not in words
        )
        commands = (filled(command, values) for command in templates)
        # By the manifest: a compiler that should be there and is not is damage.
        packaged = self.manifest.by_path.keys()
        usable = (c for c in commands if c[0] == str(cxx) or c[0].removeprefix(root) in packaged)
        if not (command := next(usable, None)):
            raise NotTriedError("this build has no compiler")
        if absent := [path for path in program.needs if not (self.root / path).exists()]:
            raise NotTriedError(f"this build lacks {absent[0]}")
        if not cxx:
            raise NotTriedError(
                "the host has no C++ compiler that fits", compilers.advice(self.needs, self.host)
            )
        models = self.host.tell(self.proof.accelerator.models)[:1] if compiler.model_flag else []
        return command + [filled([compiler.model_flag], {"model": model})[0] for model in models]

    def compile(self, program: Program, folder: Path, cxx: str | None) -> ProgramResult:
        command = self.compile_command(program, cxx)
        (folder / Path(program.source).name).write_text(text_of(program), "utf-8")
        ran = run(command, self.variables | {"TMPDIR": str(folder)}, _COMPILE_TIMEOUT_S, folder)
        # Short paths leave room for the error in a one-line finding.
        return dataclasses.replace(ran, output=ran.output.replace(f"{self.root}/", ""))


def text_of(program: Program) -> str:
    return program.text or (Path(__file__).parent / "programs" / program.source).read_text()
