"""Layout: the inputs' members, under the lock's rules, become a tree and its manifest."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.installer.manifest import Input, Part, version_key
from sdkpack.model import Blob, Component, Lock, Manifest, Members, Reporter, Sink
from sdkpack.plugins import blaming
from sdkpack.stages.layout import additions, checks
from sdkpack.stages.layout.intake import Intake
from sdkpack.stages.layout.tree import Tree

_GLIBC = re.compile(r"(ld-linux.*|ld64|lib(c|m|dl|rt|pthread|util|resolv|anl|mvec))\.so.*")


@dataclass(frozen=True)
class Supply:
    """One input, ready to be read as often as needed."""

    name: str  # as the user knows it
    size: int
    open_members: Callable[[], Members]


def lay_out(
    lock: Lock,
    supplies: Mapping[str, Supply],
    sinks: Sequence[Sink],
    scratch: Path,
    reporter: Reporter,
) -> Manifest:
    """Feeds the sinks every entry of the tree. `supplies` is keyed by input."""
    tree = Tree(sinks)
    intakes = [(blob, Intake(lock, blob, tree, scratch)) for blob in lock.blobs]
    for blob, intake in intakes:
        supply = supplies[blob.input]
        with blaming(supply.name):
            intake.run(supply.open_members)
        if not intake.licenses:
            reporter.warn(f"{supply.name} holds no licence text where the recipe expects one")
    outline = {folder for _, intake in intakes for folder in intake.outline}
    components = checks.present_components(lock, tree, outline, reporter)
    additions.add_links(tree, lock)
    additions.add_activation(tree, lock)
    for component in components:
        for blob, intake in intakes:
            if component.name in intake.router.components:
                additions.add_licenses(tree, component.name, blob.filename, intake.licenses)
        additions.add_pkgconfig(tree, lock, component)
    tree.drop_dangling_links()
    for component in components:
        checks.check_required(lock, tree, component)
    texts = {path: text for _, intake in intakes for path, text in intake.path_files.items()}
    for rule in lock.layout.path_files:
        if rule.path in texts:
            checks.check_path_file(tree, rule, texts[rule.path])
    tree.send_links()
    return Manifest(
        sdk=lock.sdk,
        version=lock.version,
        platform=lock.platform,
        source=lock.source,
        degraded=lock.degraded,
        facts=lock.facts,
        environment=lock.layout.environment,
        inputs=[_input(blob, supplies[blob.input].size) for blob in lock.blobs],
        components=[_part(lock, tree, component) for component in components],
        files=[tree.entries[path] for path in sorted(tree.entries)],
    )


def _input(blob: Blob, size: int) -> Input:
    return Input(
        blob.filename, blob.sha256 or "", size, blob.url or blob.requirement or "", blob.pinned
    )


def _part(lock: Lock, tree: Tree, component: Component) -> Part:
    folders = lock.layout.library_folders + lock.layout.program_folders
    elves = [
        elf
        for path, elf in tree.elves.items()
        if tree.entries[path].component == component.name and posixpath.dirname(path) in folders
    ]
    needed = {name for elf in elves for name in elf.needed if not _GLIBC.fullmatch(name)}
    return Part(
        name=component.name,
        package=component.package,
        version=component.version,
        license=component.license,
        needs=sorted({*component.needs, *tree.borrows.get(component.name, ())}),
        glibc=max((elf.glibc for elf in elves), key=version_key, default=""),
        host_libraries=sorted(
            name
            for name in needed
            if not any(f"{folder}/{name}" in tree.entries for folder in lock.layout.library_folders)
        ),
    )
