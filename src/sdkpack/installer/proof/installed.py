"""A tree on this host, and compiling sdkpack's own programs with it."""

import os
from functools import cached_property
from pathlib import Path

from sdkpack.installer import activation
from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.host import host_platform
from sdkpack.installer.manifest import read_manifest
from sdkpack.installer.paths import is_windows
from sdkpack.installer.proof import facts
from sdkpack.installer.proof.doctor import fitting_compiler, needs_of
from sdkpack.installer.proof.processes import Ran, run
from sdkpack.installer.proof.rules import Program, filled
from sdkpack.installer.trees import find_tree

_COMPILE_TIMEOUT_S = 600


class NotTriedError(SdkpackError):
    """Something that a step needs is not here, which says nothing against the install."""


class Installed:
    def __init__(self, path: Path | str, timeout: float = facts.PROBE_TIMEOUT_S) -> None:
        self.root, self._timeout = find_tree(Path(path)), timeout
        self.manifest = read_manifest(self.root)
        self.proof, self.needs = self.manifest.proof, needs_of(self.manifest, self.root)
        self.variables = activation.activated(self.manifest.environment, self.root, os.environ)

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

    def compile_command(self, program: Program) -> list[str]:
        """To be run in the folder of the source; it writes `program` there."""
        self.require_native()
        compiler, root = self.proof.compiler, f"{self.root}/"
        cxx = fitting_compiler(self.needs, self.host)
        values = {"root": self.root, "cxx": cxx, "file": Path(program.source).name}
        commands = (filled(command, values) for command in compiler.commands)
        # By the manifest: a compiler that should be there and is not is damage.
        packaged = self.manifest.by_path.keys()
        usable = (c for c in commands if c[0] == str(cxx) or c[0].removeprefix(root) in packaged)
        if not (command := next(usable, None)):
            raise NotTriedError("this build has no compiler")
        if absent := [path for path in program.needs if not (self.root / path).exists()]:
            raise NotTriedError(f"this build lacks {absent[0]}")
        if not cxx:
            raise NotTriedError("the host has no C++ compiler that fits; see `doctor`")
        models = self.host.tell(self.proof.accelerator.models)[:1] if compiler.model_flag else []
        return command + [filled([compiler.model_flag], {"model": model})[0] for model in models]

    def compile(self, program: Program, folder: Path) -> Ran:
        command = self.compile_command(program)
        (folder / Path(program.source).name).write_text(text_of(program), "utf-8")
        return run(command, self.variables | {"TMPDIR": str(folder)}, _COMPILE_TIMEOUT_S, folder)


def text_of(program: Program) -> str:
    return program.text or (Path(__file__).parent / "programs" / program.source).read_text()
