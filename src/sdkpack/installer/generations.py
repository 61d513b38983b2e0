"""Making a generation's tree from a bundle or a patch, and from the files already there."""

import hashlib
import os
import stat
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

from sdkpack.base.errors import IntegrityError, SdkpackError, some
from sdkpack.base.folders import sync_tree
from sdkpack.base.streams import read_chunks
from sdkpack.base.threads import in_parallel
from sdkpack.installer.bundle import Bundle, FileStream
from sdkpack.tree.manifest import MANIFEST_NAME, Entry, Manifest, read_manifest
from sdkpack.tree.verify import is_unchanged
from sdkpack.tree.writer import EPOCH, TreeWriter

# Each thread that unpacks holds a 128 MiB window.
UNPACKING_THREADS = 2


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
        old_trees: Sequence[Path],
        installed: Collection[str],
    ) -> None:
        """`installed` are the components that the prefix has now."""
        self._manifest = manifest
        self._bundle = bundle
        self._stop = threading.Event()
        files = [entry for entry in manifest.files if entry.kind == "file"]
        changes = bundle.index.changes
        bases = {changes[e.sha256].base for e in files if e.sha256 in changes}
        self._on_disk = _sound_files(old_trees, {entry.sha256 for entry in files} | bases - {""})
        self.shared: list[tuple[Entry, _OldFile]] = []
        self.copied: list[tuple[Entry, _OldFile]] = []
        self.unpacked: list[Entry] = []
        # One link for each old file, so two paths of a tree never become one file.
        free: dict[tuple[str, int], dict[str, _OldFile]] = {}
        for sha256, olds in self._on_disk.items():
            for old in olds:
                free.setdefault((sha256, old.mode), {})[old.name] = old
        moved = []
        for entry in files:
            if namesake := free.get((entry.sha256, entry.mode), {}).pop(entry.path, None):
                self.shared.append((entry, namesake))
            else:
                moved.append(entry)
        for entry in moved:
            if twins := free.get((entry.sha256, entry.mode)):
                self.shared.append((entry, twins.popitem()[1]))
            elif entry.sha256 in self._on_disk:
                self.copied.append((entry, self._on_disk[entry.sha256][0]))
            else:
                self.unpacked.append(entry)
        if bundle.is_patch:
            self._check_patch(installed)

    def _check_patch(self, installed: Collection[str]) -> None:
        lost = [entry for entry in self.unpacked if not self._patchable(entry)]
        if absent := sorted({entry.component for entry in lost} - set(installed)):
            raise IntegrityError(
                f"the patch does not carry all of {some(absent)}, which is not installed here",
                "Install the whole new bundle, or first add that from the earlier one.",
            )
        if lost:
            names = some(entry.path for entry in lost)
            raise IntegrityError(
                f"the patch relies on files that are changed or missing here: {names}",
                "Repair them with `sdkctl verify --repair BUNDLE`, or install the new bundle.",
            )

    @property
    def new_bytes(self) -> int:
        return sum(e.size for e in self.unpacked) + sum(e.size for e, _ in self.copied)

    def _find(self, sha256: str) -> Path | None:
        return next((old.path for old in self._on_disk.get(sha256, ())), None)

    def _patchable(self, entry: Entry) -> bool:
        change = self._bundle.index.changes.get(entry.sha256)
        return change is not None and (not change.base or change.base in self._on_disk)

    def write(self, root: Path, manifest_bytes: bytes) -> None:
        writer = TreeWriter(root)
        unlinked = [(entry, old) for entry, old in self.shared if not _share(writer, entry, old)]
        streams: list[FileStream] = [
            _copy(entry, old.path) for entry, old in (*self.copied, *unlinked)
        ]
        streams += self._bundle.contents(self.unpacked, self._find)
        in_parallel(
            lambda content: self._write(writer, content), streams, UNPACKING_THREADS, self._stop
        )
        for path, target in self._manifest.links.items():
            writer.link(path, target)
        with writer.file(MANIFEST_NAME, 0o644, len(manifest_bytes)) as stream:
            stream.write(manifest_bytes)
        writer.finish()
        sync_tree(root)

    def _write(self, writer: TreeWriter, content: FileStream) -> None:
        for entry, chunks in content:
            digest = hashlib.sha256()
            with writer.file(entry.path, entry.mode, entry.size) as stream:
                for chunk in chunks:
                    if self._stop.is_set():
                        return
                    digest.update(chunk)
                    stream.write(chunk)
            if digest.hexdigest() != entry.sha256:
                raise IntegrityError(
                    f"{entry.path} does not match the manifest", "Get the file again."
                )


def _copy(entry: Entry, source: Path) -> FileStream:
    with source.open("rb") as stream:
        yield entry, read_chunks(stream)


def _share(writer: TreeWriter, entry: Entry, old: _OldFile) -> bool:
    """A file keeps its date at its own path, so that rsync need not send it again."""
    if not writer.share(entry.path, old.path):
        return False
    with suppress(OSError):
        # sdkpack 0.1 gave installed files the date of those in archives.
        if old.name != entry.path or old.path.stat().st_mtime == EPOCH:
            os.utime(old.path)
    return True


def _sound_files(trees: Sequence[Path], wanted: set[str]) -> dict[str, list[_OldFile]]:
    """Files with the wanted hashes, from the newest tree that has them. Each is hashed now,
    because a user may have edited it."""
    found: dict[str, list[_OldFile]] = {}
    for tree in trees:
        try:
            entries = read_manifest(tree).files
        except SdkpackError:
            continue
        candidates = [
            e for e in entries if e.kind == "file" and e.sha256 in wanted and e.sha256 not in found
        ]
        sound = in_parallel(partial(is_unchanged, tree), candidates)
        for entry in compress(candidates, sound):
            mode = stat.S_IMODE(os.lstat(f"{tree}/{entry.path}").st_mode)
            found.setdefault(entry.sha256, []).append(_OldFile(tree, entry.path, mode))
        if len(found) == len(wanted):
            break
    return found
