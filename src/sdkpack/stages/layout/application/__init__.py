"""An application's part of the tree: a Python, the wheels in it, and their bytecode."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from sdkpack.base.errors import errors_about, some
from sdkpack.base.versions import version_key
from sdkpack.model import Lock, Reporter
from sdkpack.model.application import APP, PYTHON, library_folder
from sdkpack.model.platforms import ELF_MACHINES
from sdkpack.stages.layout.application.bytecode import BytecodeCompiler
from sdkpack.stages.layout.application.files import ApplicationWriter
from sdkpack.stages.layout.application.loans import Loans
from sdkpack.stages.layout.application.python import add_python_package, add_start_hook
from sdkpack.stages.layout.application.wheels import install_wheel
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.elf import GLIBC_LIBRARY, Elf
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.tree.manifest import InstalledPackage, PackagedApplication
from sdkpack.tree.node_rules import is_among


class ApplicationLayout:
    def __init__(self, lock: Lock, tree: TreeBuilder, reporter: Reporter) -> None:
        assert lock.application
        self._lock = lock
        self._application = lock.application
        self._tree = tree
        self._reporter = reporter
        self._packages: list[InstalledPackage] = []

    def add_files(self, files: Mapping[str, InputFile], scratch: Path, threads: int) -> Loans:
        application = self._application
        compiler = BytecodeCompiler(application.python, scratch, threads)
        writer = ApplicationWriter(self._tree, compiler, library_folder(application.python))
        blobs = {blob.input: blob for blob in self._lock.blobs}
        for name in application.interpreter:
            with errors_about(blobs[name].filename):
                self._packages.append(add_python_package(blobs[name], files[name], writer))
        add_start_hook(application.python, application.flags, writer)
        for name in application.wheels:
            with errors_about(blobs[name].filename):
                package = install_wheel(blobs[name], files[name], application.python, writer)
                self._packages.append(package)
        for (first, later), names in writer.clashes.items():
            self._reporter.warn(f"{first} and {later} differ in {some(names, 3)}; the first's stay")
        native = next((blob.input for blob in self._lock.builder_blobs), PYTHON)
        compiler.finish(files[native], self._tree)
        return Loans(application.loans, self._tree)

    def glibc_of(self, component: str) -> str:
        """A wheel's tag is its promise. One that was built for a single host has none."""
        floors = [elf.glibc for blob, elf in self._elves(component) if "manylinux" not in blob]
        if component == APP:
            tags = (re.findall(r"manylinux_2_(\d+)", p.filename) for p in self._packages)
            floors += (f"2.{min(map(int, minors))}" for minors in tags if minors)
        return max(floors, key=version_key, default="")

    def warn_of_host_needs(self) -> None:
        """Call it once the tree is whole."""
        lock, tree = self._lock, self._tree
        glibc = self.glibc_of(APP)
        if version_key(glibc) > version_key(self._application.glibc):
            self._reporter.warn(
                f"a wheel needs glibc {glibc}, and the target has only {self._application.glibc}; "
                "build it on an older system, or say that the target is newer with --glibc"
            )
        held = {posixpath.basename(path) for path in tree.entries}
        held |= {elf.soname for elf in tree.elves.values()}
        accelerator = lock.proof.accelerator if lock.proof else None
        usual = accelerator.driver_libraries + accelerator.optional_libraries if accelerator else []
        absent = defaultdict(set)
        for blob, elf in self._elves(APP):
            for name in elf.needed:
                if not (name in held or GLIBC_LIBRARY.fullmatch(name) or is_among(name, usual)):
                    absent[blob.partition("-")[0]].add(name)
        for package, names in sorted(absent.items()):
            self._reporter.warn(
                f"part of {package} links to {some(sorted(names))}, which this build lacks; "
                "that part works only on a host that has them"
            )

    def _elves(self, component: str) -> list[tuple[str, Elf]]:
        """Each with its input's name. Code for a device does not count."""
        entries = self._tree.entries
        return [
            (entries[path].blob, elf)
            for path, elf in self._tree.elves.items()
            if entries[path].component == component
            and ELF_MACHINES.get(elf.machine) == self._lock.platform
        ]

    @property
    def packaged(self) -> PackagedApplication:
        application = self._application
        trials, libraries = list(application.trials), list(application.libraries)
        return PackagedApplication(f"{APP}/bin/python3", self._packages, trials, libraries)
