"""Huawei's Ascend installers, which hold installers that overlay each other.

A file list may come after the files that it names, and a later part may replace a file, so the
tree is first put together in memory, and only then streamed. Recipes call this `assembly`.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from sdkpack.archives import within_limits
from sdkpack.base.errors import errors_about, some
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import matches
from sdkpack.model import Blob, Lock, Member, Members, Reporter, SdkpackError
from sdkpack.model.ascend import AscendInstall, AscendRules
from sdkpack.model.layout import BASE
from sdkpack.stages.layout.ascend.audit import Audit
from sdkpack.stages.layout.ascend.contents import ContentFile, Leaf
from sdkpack.stages.layout.ascend.nesting import (
    MAX_DEPTH,
    InnerInstaller,
    NestedReader,
    is_nested,
    nested_members,
)
from sdkpack.stages.layout.ascend.overlay import Folder, Overlay
from sdkpack.stages.layout.ascend.sandbox import Bubblewrap
from sdkpack.stages.layout.ascend.simulator import InstallSimulator
from sdkpack.stages.layout.ascend.wheels import WheelUnpacker
from sdkpack.stages.layout.builder import RECIPE_HINT, TreeBuilder
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.stages.layout.reader import InputReader

# Manifests and conda packages have no empty folders, and the vendor's programs expect some.
PLACEHOLDER = ".sdkpack-keep"


def lay_out_ascend(
    lock: Lock,
    files: Mapping[str, InputFile],
    readers: Sequence[tuple[Blob, InputReader]],
    tree: TreeBuilder,
    scratch: Path,
    reporter: Reporter,
) -> dict[str, str]:
    """Fills `tree`. Returns facts for the manifest."""
    assembly = lock.layout.assembly
    assert assembly is not None
    with closing(ContentFile(scratch)) as contents:
        job = _Installation(assembly, Overlay(contents), scratch, reporter)
        settings = assembly.sandbox if assembly.run_installer else None
        sandbox = settings and Bubblewrap(settings, scratch / "sandbox")
        for blob, reader in readers:
            file = files[blob.input]
            install = assembly.inputs.get(blob.input, AscendInstall())
            blank = Leaf(min(reader.router.components, default=BASE), blob.filename, "")
            with errors_about(file.name):
                if sandbox:
                    job.run(sandbox, file, reader, install, blank)
                else:
                    job.install(blob.input, file, reader, install, blank)
        if sandbox:
            sandbox.capture(job.overlay)
        for audit in job.audits:
            audit.finish(lock.layout.leave_out)
        _stream(job.overlay, lock, {blob.filename: reader for blob, reader in readers}, tree)
    _check_required(assembly, lock, job.installed, tree)
    return job.facts()


class _Installation:
    def __init__(
        self, assembly: AscendRules, overlay: Overlay, scratch: Path, reporter: Reporter
    ) -> None:
        self.assembly = assembly
        self.overlay = overlay
        self.scratch = scratch
        self.reporter = reporter
        self.wheels = WheelUnpacker(assembly.unpack, overlay, scratch, reporter)
        self.audits: list[Audit] = []
        self.installed: list[str] = []  # the names of the parts

    def install(
        self, name: str, file: InputFile, reader: InputReader, install: AscendInstall, blank: Leaf
    ) -> None:
        nested = NestedReader(
            self.assembly, self.overlay.contents, blank, install.parts, reader.examine
        )
        nested.open(within_limits(file.open_members()), name, file.container == "zip")
        comparison = reader.listing.comparison
        if nested.skipped:
            self.reporter.warn(f"leaving out {some(nested.skipped)}, as asked")
            comparison.leave_out("an inner installer that --skip-part names", len(nested.skipped))
        if nested.unwanted:
            comparison.leave_out(f"an inner installer that is not for {name}", len(nested.unwanted))
        audit = Audit(self.assembly, install, self.overlay.root, comparison)
        self.audits.append(audit)
        simulator = InstallSimulator(self.assembly, install, self.overlay, blank.component, audit)
        nested.parts.sort(key=self._turn)
        while nested.parts:
            part = nested.parts.pop(0)  # its own listing is not needed again
            with errors_about(part.name):
                simulator.install(part)
        if not simulator.installed and not nested.skipped:
            parts = [*comparison.skipped_parts, *nested.unwanted]
            raise SdkpackError(
                f"sdkpack can install none of its inner installers: {some(parts)}"
                if parts
                else "it holds no inner installer and no file list",
                "Check that it is the right file. --run-vendor-installer can run it in a sandbox.",
            )
        self.installed += simulator.installed
        simulator.add_empty_files()
        self.wheels.unpack(simulator.wheels, simulator.wheels_in_tree)

    def _turn(self, part: InnerInstaller) -> tuple[int, str]:
        order = self.assembly.part_order
        turns = (turn for turn, glob in enumerate(order) if matches(part.name, (glob,)))
        return next(turns, len(order)), part.name

    def run(
        self,
        sandbox: Bubblewrap,
        file: InputFile,
        reader: InputReader,
        install: AscendInstall,
        blank: Leaf,
    ) -> None:
        assert self.assembly.sandbox is not None
        self.reporter.note(f"Running {blank.blob} in a sandbox")
        installer = file.whole()
        if file.container == "zip":
            installer = self.scratch / "installer.run"
            if not _unwrap(file.open_members(), installer):
                raise SdkpackError("it holds no installer", "Check that it is the right file.")
        _look_through(file.open_members(), file.container == "zip", reader.examine)
        sandbox.run(
            installer, [*self.assembly.sandbox.arguments, *filter(None, install.arguments)], blank
        )

    def facts(self) -> dict[str, str]:
        if self.assembly.run_installer:
            return {"made_by": "the vendor's installer, run in a sandbox"}
        needs = self.wheels.needs
        if needs:
            self.reporter.note(f"Its Python modules need, from your environment: {some(needs, 40)}")
        return {"python_needs": " ".join(needs)} if needs else {}


def _check_required(
    assembly: AscendRules, lock: Lock, parts: Sequence[str], tree: TreeBuilder
) -> None:
    for required in assembly.required:
        part = next((name for name in parts if matches(name, (required.name,))), None)
        if part is None or not required.applies(lock.version, lock.platform):
            continue
        for glob in required.files:
            if not any(matches(path, (glob,)) for path in tree.entries):
                raise SdkpackError(
                    f"{part} lacks the required file {glob}",
                    f"{RECIPE_HINT} Or pass --skip-part {part} to build without it.",
                )


def _unwrap(members: Members, destination: Path, depth: int = 1) -> bool:
    with closing(members):
        for member in members:
            if member.path.lower().endswith(".run"):
                with destination.open("wb") as stream:
                    stream.writelines(member.content)
                return True
            if depth < MAX_DEPTH and is_nested(member, True):
                return _unwrap(nested_members(member), destination, depth + 1)
    return False


def _look_through(
    members: Members, in_zip: bool, examine: Callable[[Member, str], Member], trail: str = ""
) -> None:
    """For the licence, and for signs of another version, down to the outer installer's files."""
    with closing(within_limits(members)) as limited:
        for member in limited:
            name = trail + clean_path(member.path)
            member = examine(member, name)
            if in_zip and name.count("/") < MAX_DEPTH and is_nested(member, True):
                inner = nested_members(member)
                _look_through(inner, name.lower().endswith(".zip"), examine, f"{name}/")


def _stream(
    overlay: Overlay, lock: Lock, readers: Mapping[str, InputReader], tree: TreeBuilder
) -> None:
    # A component at a time, because each change of package ends a zstd frame.
    queues: dict[str, deque[tuple[str, Leaf | Folder]]] = defaultdict(deque)
    for item in overlay.root.leaves():
        if not matches(item[0], lock.layout.leave_out):
            queues[item[1].component].append(item)
    overlay.root.clear()  # so that each leaf gives its memory to its entry
    for component, queue in sorted(queues.items()):
        while queue:
            path, node = queue.popleft()
            if isinstance(node, Folder):
                tree.add_text(f"{path}/{PLACEHOLDER}", component, "")
            elif node.target:
                tree.add_link(node.entry(path))
            else:
                add_file = readers[node.blob].add_file if node.blob else tree.add_file
                add_file(node.entry(path), overlay.contents.chunks(node))
