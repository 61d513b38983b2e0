"""Layout: the inputs' members, under the lock's rules, become a tree and its manifest."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from sdkpack.archives import within_limits
from sdkpack.base.errors import errors_about, some
from sdkpack.base.files import free_space
from sdkpack.base.versions import version_key
from sdkpack.model import Blob, Component, Lock, Manifest, Reporter, Sink
from sdkpack.stages.layout import additions, checks
from sdkpack.stages.layout.ascend import lay_out_ascend
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.input_files import InputFile, InputListing
from sdkpack.stages.layout.reader import InputReader
from sdkpack.stages.layout.spool import Spooler
from sdkpack.stages.layout.windows_names import WindowsNames
from sdkpack.tree.manifest import ManifestInput, PackagedComponent
from sdkpack.tree.node_rules import NodeRules

# Free space, in sizes of the inputs, that holds both their plain bytes and the output.
_SPOOL_ROOM = 10
_GLIBC = re.compile(r"(ld-linux.*|ld64|lib(c|m|dl|rt|pthread|util|resolv|anl|mvec))\.so.*")


def lay_out(
    lock: Lock,
    files: Mapping[str, InputFile],
    sinks: Sequence[Sink],
    scratch: Path,
    threads: int,
    reporter: Reporter,
) -> tuple[Manifest, dict[str, InputListing]]:
    """Feeds the sinks every entry of the tree. `files` and the listings are keyed by input."""
    windows = WindowsNames() if lock.for_windows else None
    tree = TreeBuilder(sinks, windows)
    readers = [
        (blob, InputReader(lock, blob, tree, scratch)) for blob in lock.blobs if not blob.carried
    ]
    facts = lock.tree_facts
    if lock.layout.assembly:
        facts |= lay_out_ascend(lock, files, readers, tree, scratch, reporter)
    else:
        _read_inputs([(files[b.input], reader) for b, reader in readers], tree, scratch, threads)
    for blob in lock.blobs:
        if blob.carried:
            additions.add_carried(tree, blob, files[blob.input].whole())
    if windows:
        windows.check()
    if bare := [files[blob.input].name for blob in _without_license(readers)]:
        reporter.warn(f"no licence text is where the recipe expects one in {some(bare, 3)}")
    outline = {folder for _, reader in readers for folder in reader.listing.outline}
    components = checks.present_components(lock, tree, outline, reporter)
    additions.add_activation(tree, lock)
    additions.add_texts(tree, lock, components)
    if not windows:
        additions.add_links(tree, lock)
    elif links := [*lock.layout.links, *(farm.to for farm in lock.layout.farms)]:
        reporter.warn(f"a tree for Windows has no links; leaving out the recipe's {some(links)}")
    for component in components:
        for blob, reader in readers:
            if component.name in reader.router.components:
                additions.add_licenses(tree, component.name, blob.filename, reader.listing.licenses)
        additions.add_pkgconfig(tree, lock, component)
    tree.drop_dangling_links()
    checks.check_edits(lock, tree, reporter)
    for component in components:
        checks.check_required(lock, tree, component)
        checks.check_companion(lock, tree, component)
    texts = {
        path: text for _, reader in readers for path, text in reader.listing.path_files.items()
    }
    for rule in lock.layout.path_files:
        if rule.path in texts:
            checks.check_path_file(tree, rule, texts[rule.path])
    tree.send_links()
    manifest = Manifest(
        sdk=lock.sdk,
        version=lock.version,
        platform=lock.platform,
        source=lock.source,
        degraded=lock.degraded,
        facts=facts,
        environment=lock.layout.environment,
        inputs=[_input(blob, files[blob.input].whole().stat().st_size) for blob in lock.blobs],
        components=[_part(lock, tree, component) for component in components],
        files=[tree.entries[path] for path in sorted(tree.entries)],
        proof=lock.proof or NodeRules(),
    )
    return manifest, {blob.input: reader.listing for blob, reader in readers}


def _read_inputs(
    inputs: Sequence[tuple[InputFile, InputReader]], tree: TreeBuilder, scratch: Path, threads: int
) -> None:
    streams = [within_limits(file.open_members()) for file, _ in inputs]
    # The first is due at once. The others' turn comes in order, so the bytes never vary.
    unknown = [number for number, (file, _) in enumerate(inputs) if not file.listing]
    ahead = [number for number in unknown[1:] if inputs[number][0].slow]
    has_room = free_space(scratch) > _SPOOL_ROOM * sum(file.size for file, _ in inputs)
    with closing(Spooler(scratch, threads)) as spooler:
        if has_room and threads > 1:
            for number in ahead:
                wanted = inputs[number][1].needs_content
                streams[number] = spooler.start(str(number), streams[number], wanted)
        for (file, reader), members in zip(inputs, streams, strict=True):
            with errors_about(file.name):
                if file.listing:
                    reader.listing = file.listing
                    file.listing.replay(tree)
                else:
                    reader.run(members, file.open_members)


def _without_license(readers: Sequence[tuple[Blob, InputReader]]) -> list[Blob]:
    """A component that comes in several packages may have its licence in only one."""
    covered = {
        name
        for _, reader in readers
        if reader.listing.licenses
        for name in reader.router.components
    }
    return [blob for blob, reader in readers if not covered.issuperset(reader.router.components)]


def _input(blob: Blob, size: int) -> ManifestInput:
    return ManifestInput(blob.filename, blob.sha256 or "", size, blob.origin, blob.pinned)


def _part(lock: Lock, tree: TreeBuilder, component: Component) -> PackagedComponent:
    folders = lock.layout.library_folders + lock.layout.program_folders
    elves = [
        elf
        for path, elf in tree.elves.items()
        if tree.entries[path].component == component.name and posixpath.dirname(path) in folders
    ]
    needed = {name for elf in elves for name in elf.needed if not _GLIBC.fullmatch(name)}
    return PackagedComponent(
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
