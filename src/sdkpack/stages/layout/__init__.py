"""Layout: the inputs' members, under the lock's rules, become a tree and its manifest."""

import dataclasses
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from sdkpack.archives import within_limits
from sdkpack.base.errors import errors_about, some
from sdkpack.base.files import free_space
from sdkpack.base.versions import version_key
from sdkpack.model import Blob, Component, Lock, Manifest, Reporter, Sink
from sdkpack.model.application import APP, PYTHON
from sdkpack.model.comparison import Comparison
from sdkpack.stages.layout import additions, checks
from sdkpack.stages.layout.application import ApplicationLayout
from sdkpack.stages.layout.application.loans import Loans
from sdkpack.stages.layout.ascend import lay_out_ascend
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.elf import GLIBC_LIBRARY
from sdkpack.stages.layout.input_files import InputFile, InputListing
from sdkpack.stages.layout.own_versions import own_versions
from sdkpack.stages.layout.pkgconfig import add_pkgconfig, add_vendors_pkgconfig
from sdkpack.stages.layout.reader import InputReader
from sdkpack.stages.layout.spool import Spooler
from sdkpack.stages.layout.windows_names import WindowsNames
from sdkpack.tree.manifest import LACKS_FACT, VERSION_SUFFIX, ManifestInput, PackagedComponent
from sdkpack.tree.node_rules import NodeRules

# Free space, in sizes of the inputs, that holds both their plain bytes and the output.
_SPOOL_ROOM = 10


class TreeLayout:
    """One pass over the inputs, which feeds the sinks. `files` are keyed by input."""

    def __init__(
        self,
        lock: Lock,
        files: Mapping[str, InputFile],
        sinks: Sequence[Sink],
        scratch: Path,
        reporter: Reporter,
    ) -> None:
        self._lock = lock
        self._files = files
        self._scratch = scratch
        self._reporter = reporter
        self._windows = WindowsNames() if lock.for_windows else None
        self._tree = TreeBuilder(sinks, self._windows)
        self._readers: list[tuple[Blob, InputReader]] = []
        self._application = None
        if lock.carries_application:
            self._application = ApplicationLayout(lock, self._tree, reporter)
        self._loans = Loans((), self._tree)
        self._facts = lock.tree_facts

    @property
    def listings(self) -> dict[str, InputListing]:
        """By input. After a failure, they hold what had been learnt."""
        return {blob.input: reader.listing for blob, reader in self._readers}

    @property
    def comparisons(self) -> list[Comparison]:
        """With vendors' manifests, for the inputs of which there is anything to say."""
        return [
            msgspec.structs.replace(reader.listing.comparison, file=blob.filename)
            for blob, reader in self._readers
            if reader.listing.comparison != Comparison()
        ]

    def run(self, threads: int) -> Manifest:
        if self._application:  # first, since its libraries decide which of the SDK's are taken
            self._loans = self._application.add_files(self._files, self._scratch, threads)
            self._lock = self._loans.without_twins(self._lock)
        self._take_vendor_files(threads)
        try:
            components = self._add_our_files()
        finally:
            for _, reader in self._readers:
                reader.compare()
        self._check(components)
        self._tree.send_links()
        return self._manifest(components)

    def _take_vendor_files(self, threads: int) -> None:
        lock, files, tree = self._lock, self._files, self._tree
        self._readers = [
            (blob, InputReader(lock, blob, tree, self._scratch))
            for blob in lock.sdk_blobs
            if not blob.carried
        ]
        if lock.layout.assembly and self._readers:
            self._facts |= lay_out_ascend(
                lock, files, self._readers, tree, self._scratch, self._reporter
            )
        else:
            inputs = [(files[blob.input], reader) for blob, reader in self._readers]
            _read_inputs(inputs, tree, self._scratch, threads)
        for blob in lock.blobs:
            if blob.carried:
                additions.add_carried(tree, blob, files[blob.input].whole())

    def _add_our_files(self) -> list[Component]:
        """Returns the components that the tree has."""
        lock, tree, reporter = self._lock, self._tree, self._reporter
        listings = self.listings.values()
        if self._windows:
            self._windows.check()
        if bare := [self._files[blob.input].name for blob in _without_license(self._readers)]:
            reporter.warn(f"no licence text is where the recipe expects one in {some(bare, 3)}")
        outline = {folder for listing in listings for folder in listing.outline}
        components = checks.present_components(lock, tree, outline, reporter)
        texts = {path: text for listing in listings for path, text in listing.contents.items()}
        versions = own_versions(lock, tree, components, texts)
        self._facts |= {name + VERSION_SUFFIX: version for name, version in versions.items()}
        self._loans.add_links()
        additions.add_activation(tree, lock)
        additions.add_texts(tree, lock, components)
        if not self._windows:
            additions.add_links(tree, lock)
        elif links := [*lock.layout.links, *(farm.to for farm in lock.layout.farms)]:
            reporter.warn(
                f"a tree for Windows has no links; leaving out the recipe's {some(links)}"
            )
        for component in components:
            for blob, reader in self._readers:
                if component.name in reader.router.components:
                    licenses = reader.listing.licenses
                    additions.add_licenses(tree, component.name, blob.filename, licenses)
            add_pkgconfig(tree, lock, component, versions.get(component.name, ""))
        for listing in listings:
            add_vendors_pkgconfig(tree, lock, listing.pc_files)
        tree.drop_dangling_links()
        return components

    def _check(self, components: Sequence[Component]) -> None:
        lock, tree = self._lock, self._tree
        checks.check_edits(lock, tree, self._reporter)
        for component in components:
            checks.check_required(lock, tree, component)
            checks.check_companion(lock, tree, component)
        checks.check_expected(lock, tree, components, self._reporter)
        if self._application:
            self._application.warn_of_host_needs()
        listings = self.listings.values()
        texts = {path: text for listing in listings for path, text in listing.path_files.items()}
        for rule in lock.layout.path_files:
            if rule.path in texts:
                checks.check_path_file(tree, rule, texts[rule.path])

    def _manifest(self, components: Sequence[Component]) -> Manifest:
        lock, tree = self._lock, self._tree
        unmet = checks.unmet_needs(components)
        lost = sorted(unmet)
        for listing in self.listings.values():
            lost += listing.comparison.degraded_by
        blobs = lock.blobs if self._application else lock.sdk_blobs
        sizes = {blob.input: self._files[blob.input].whole().stat().st_size for blob in blobs}
        return Manifest(
            sdk=lock.sdk,
            version=lock.version,
            platform=lock.platform,
            source=lock.source,
            degraded=lock.degraded or bool(lost),
            facts=self._facts | ({LACKS_FACT: some(lost, 10)} if lost else {}),
            environment=lock.layout.environment,
            inputs=[_input(blob, sizes[blob.input]) for blob in blobs],
            components=[self._part(component, unmet) for component in components],
            files=[tree.entries[path] for path in sorted(tree.entries)],
            proof=lock.proof or NodeRules(),
            application=self._application.packaged if self._application else None,
        )

    def _part(self, component: Component, unmet: set[str]) -> PackagedComponent:
        part = _part(self._lock, self._tree, component, unmet)
        if self._application and component.name in (APP, PYTHON):
            return dataclasses.replace(part, glibc=self._application.glibc_of(component.name))
        return part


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
    for _, reader in inputs:
        reader.place_unknown_parts()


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


def _part(
    lock: Lock, tree: TreeBuilder, component: Component, unmet: set[str]
) -> PackagedComponent:
    folders = lock.layout.library_folders + lock.layout.program_folders
    elves = [
        elf
        for path, elf in tree.elves.items()
        if tree.entries[path].component == component.name and posixpath.dirname(path) in folders
    ]
    needed = {name for elf in elves for name in elf.needed if not GLIBC_LIBRARY.fullmatch(name)}
    searched = (*lock.layout.library_folders, *([f"{APP}/lib"] if lock.carries_application else []))
    return PackagedComponent(
        name=component.name,
        package=component.package,
        version=component.version,
        license=component.license,
        needs=sorted({*component.needs, *tree.borrows.get(component.name, ())} - unmet),
        glibc=max((elf.glibc for elf in elves), key=version_key, default=""),
        host_libraries=sorted(
            name
            for name in needed
            if not any(f"{folder}/{name}" in tree.entries for folder in searched)
        ),
    )
