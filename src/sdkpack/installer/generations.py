"""Making a generation's tree from a bundle or a patch, and from the files already there."""

import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sdkpack.base.errors import IntegrityError, SdkpackError, some
from sdkpack.base.folders import sync_tree
from sdkpack.base.streams import read_span
from sdkpack.base.threads import in_parallel
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.cargo import Cargo, FileStream, Places
from sdkpack.installer.unpacking import unpack
from sdkpack.tree.manifest import MANIFEST_NAME, Entry, Manifest, read_manifest
from sdkpack.tree.verify import is_unchanged
from sdkpack.tree.writer import EPOCH, TreeWriter


class _OldFile(NamedTuple):
    """A file of a kept generation that still has its content."""

    tree: Path
    name: str
    mode: int  # as it is on the disk

    @property
    def path(self) -> Path:
        return self.tree / self.name


class NewTree:
    """Knows where each file of a new tree will come from. Making one changes nothing."""

    def __init__(
        self,
        manifest: Manifest,
        bundle: Bundle,
        old_trees: Sequence[Path] = (),
        installed: Collection[str] = (),
    ) -> None:
        """`installed` are the components that the prefix has now."""
        self._manifest = manifest
        self._cargo = cargo = bundle.cargo
        files = [entry for entry in manifest.files if entry.kind == "file"]
        self._on_disk, self._altered = _old_files(old_trees, files, cargo)
        self.shared: list[tuple[Entry, _OldFile]] = []
        self.copied: list[tuple[Entry, _OldFile]] = []
        self.unpacked: list[Entry] = []
        # One link for each old file, so two paths of a tree never become one file.
        free: dict[tuple[str, int], list[_OldFile]] = {}
        moved = {entry.path: entry for entry in files}
        for sha256, olds in self._on_disk.items():
            for old in olds:
                namesake = moved.get(old.name)
                if namesake and (namesake.sha256, namesake.mode) == (sha256, old.mode):
                    self.shared.append((moved.pop(old.name), old))
                else:
                    free.setdefault((sha256, old.mode), []).append(old)
        for entry in moved.values():
            if twins := free.get((entry.sha256, entry.mode)):
                self.shared.append((entry, twins.pop()))
            elif entry.sha256 in self._on_disk:
                self.copied.append((entry, self._on_disk[entry.sha256][0]))
            else:
                self.unpacked.append(entry)
        if bundle.is_patch:
            self._check_patch(installed)

    def _check_patch(self, installed: Collection[str]) -> None:
        lost = [entry for entry in self.unpacked if self._lacking(entry)]
        if absent := sorted({entry.component for entry in lost} - set(installed)):
            raise IntegrityError(
                f"the patch does not carry all of {some(absent)}, which is not installed here",
                "Install the whole new bundle, or first add that from the earlier one.",
            )
        if lost:
            paths = {self._altered.get(sha256, e.path) for e in lost for sha256 in self._lacking(e)}
            names = some(sorted(paths))
            raise IntegrityError(
                f"the patch relies on files that are changed or missing here: {names}",
                "Repair them with `sdkctl verify --repair BUNDLE`, or install the new bundle.",
            )

    def _lacking(self, entry: Entry) -> set[str]:
        """The hashes of the files that a patch needs for this one, and that are not here."""
        needed = self._cargo.bases(entry) if self._cargo.carries(entry) else {entry.sha256}
        return {sha256 for sha256 in needed if sha256 not in self._on_disk}

    @property
    def new_bytes(self) -> int:
        return sum(e.size for e in self.unpacked) + sum(e.size for e, _ in self.copied)

    @property
    def needed_bytes(self) -> int:
        return self.new_bytes + self._cargo.scratch_bytes(self.unpacked, self._find)

    def _find(self, sha256: str) -> Path | None:
        return next((old.path for old in self._on_disk.get(sha256, ())), None)

    def write(self, root: Path, manifest_chunks: Iterable[bytes], scratch: Path) -> None:
        """The caller removes the folder `scratch`, if it comes to exist."""
        writer = TreeWriter(root)
        unlinked = [(entry, old) for entry, old in self.shared if not _share(writer, entry, old)]
        places = Places(lambda entry: root / entry.path, scratch, self._find)
        streams = self._cargo.streams(self.unpacked, places)
        if copies := self.copied + unlinked:
            streams.append(_copies(copies))
        unpack(streams, lambda entry: writer.file(entry.path, entry.mode, entry.size))
        for path, target in self._manifest.links.items():
            writer.link(path, target)
        with writer.file(MANIFEST_NAME, 0o644, 0) as stream:
            stream.writelines(manifest_chunks)
        writer.finish()
        sync_tree(root)


def _copies(files: Sequence[tuple[Entry, _OldFile]]) -> FileStream:
    for entry, old in files:
        yield entry, read_span(old.path)


def _share(writer: TreeWriter, entry: Entry, old: _OldFile) -> bool:
    """A file keeps its date at its own path, so that rsync need not send it again."""
    if not writer.share(entry.path, old.path):
        return False
    with suppress(OSError):
        # sdkpack 0.1 gave installed files the date of those in archives.
        if old.name != entry.path or old.path.stat().st_mtime == EPOCH:
            os.utime(old.path)
    return True


def _old_files(
    trees: Sequence[Path], files: Sequence[Entry], cargo: Cargo
) -> tuple[dict[str, list[_OldFile]], dict[str, str]]:
    """By hash: the files that can serve the new ones, and the paths of those that were altered.

    They come from the newest tree that has them. Each is hashed now, as a user may have edited it.
    """
    wanted = {entry.sha256: entry for entry in files}
    for entry in filter(cargo.carries, files):
        for base in cargo.bases(entry):
            wanted.setdefault(base, Entry("", "", sha256=base))
    found: dict[str, list[_OldFile]] = {}
    altered: dict[str, str] = {}

    def candidate(old: Entry) -> Entry | None:
        new = wanted.get(old.sha256)
        if new is None or old.kind != "file" or old.sha256 in found:
            return None
        # The new entry says the same of the content, and is held anyway.
        return new if new.path == old.path else Entry(old.path, "", sha256=new.sha256)

    for tree in trees:
        try:
            candidates = read_manifest(tree, candidate).files
        except SdkpackError:
            continue
        sound = in_parallel(partial(is_unchanged, tree), candidates)
        for entry, is_sound in zip(candidates, sound, strict=True):
            if is_sound:
                mode = stat.S_IMODE(os.lstat(f"{tree}/{entry.path}").st_mode)
                found.setdefault(entry.sha256, []).append(_OldFile(tree, entry.path, mode))
            else:
                altered.setdefault(entry.sha256, entry.path)
        if len(found) == len(wanted):
            break
    return found, altered
