"""Making a generation's tree from a bundle or a patch, and from the files already there."""

import dataclasses
import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError, some, suggest
from sdkpack.base.paths import follow, parents
from sdkpack.base.streams import read_chunks
from sdkpack.base.threads import in_parallel
from sdkpack.installer.bundle import Bundle, FileStream
from sdkpack.tree.manifest import MANIFEST_NAME, Entry, Manifest, read_manifest
from sdkpack.tree.verify import difference, file_state
from sdkpack.tree.writer import TreeWriter

# Each thread that unpacks holds a 128 MiB window.
UNPACKING_THREADS = 2


def narrowed(manifest: Manifest, names: Sequence[str]) -> Manifest:
    """The manifest of these components and what they need."""
    parts = {part.name: part for part in manifest.components}
    chosen = list(names)
    for name in chosen:
        if name not in parts:
            raise UsageError(
                f"the bundle has no component {name!r}", suggest(name, [*parts, "all"])
            )
        chosen += [need for need in parts[name].needs if need not in chosen]
    entries = [entry for entry in manifest.files if entry.component in chosen]
    present = {path for entry in entries for path in (entry.path, *parents(entry.path))} | {""}
    files = [entry for entry in entries if follow(entry.path, manifest.links) in present]
    blobs = {entry.blob for entry in files}
    return dataclasses.replace(
        manifest,
        inputs=[item for item in manifest.inputs if item.filename in blobs],
        components=[part for part in manifest.components if part.name in chosen],
        files=files,
    )


class NewTree:
    """Knows where each file of a new tree will come from. Making one changes nothing."""

    def __init__(self, manifest: Manifest, bundle: Bundle, old_trees: Sequence[Path]) -> None:
        self._manifest = manifest
        self._bundle = bundle
        self._stop = threading.Event()
        files = [entry for entry in manifest.files if entry.kind == "file"]
        changes = bundle.index.changes
        bases = {changes[e.sha256].base for e in files if e.sha256 in changes}
        self._on_disk = _sound_files(old_trees, {entry.sha256 for entry in files} | bases)
        self.shared: list[tuple[Entry, Path]] = []
        self.copied: list[tuple[Entry, Path]] = []
        self.unpacked: list[Entry] = []
        taken: set[Path] = set()
        for entry in files:
            twins = self._on_disk.get(entry.sha256, [])
            # One link for each old file, so two paths of a tree never become one file.
            free = (p for old, p in twins if old.mode == entry.mode and p not in taken)
            if source := next(free, None):
                taken.add(source)
                self.shared.append((entry, source))
            elif twins:
                self.copied.append((entry, twins[0][1]))
            else:
                self.unpacked.append(entry)
        if bundle.is_patch and (lost := [e.path for e in self.unpacked if not self._patchable(e)]):
            raise IntegrityError(
                f"the patch relies on files that are changed or missing here: {some(lost)}",
                "Repair them with `sdkctl verify --repair BUNDLE`, or install the new bundle.",
            )

    @property
    def new_bytes(self) -> int:
        return sum(e.size for e in self.unpacked) + sum(e.size for e, _ in self.copied)

    def _find(self, sha256: str) -> Path | None:
        return next((path for _, path in self._on_disk.get(sha256, ())), None)

    def _patchable(self, entry: Entry) -> bool:
        change = self._bundle.index.changes.get(entry.sha256)
        return change is not None and (not change.base or change.base in self._on_disk)

    def write(self, root: Path, manifest_bytes: bytes) -> None:
        writer = TreeWriter(root)
        unlinked = [(e, source) for e, source in self.shared if not writer.share(e.path, source)]
        streams: list[FileStream] = [
            _copy(entry, source) for entry, source in (*self.copied, *unlinked)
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
        writer.sync()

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


def _sound_files(trees: Sequence[Path], wanted: set[str]) -> dict[str, list[tuple[Entry, Path]]]:
    """Files with the wanted hashes, from the newest tree that has them. Each is hashed now,
    because a user may have edited it."""
    found: dict[str, list[tuple[Entry, Path]]] = {}
    for tree in trees:
        try:
            entries = read_manifest(tree).files
        except SdkpackError:
            continue
        candidates = [
            e for e in entries if e.kind == "file" and e.sha256 in wanted and e.sha256 not in found
        ]
        paths = [tree / entry.path for entry in candidates]
        for entry, path, seen in zip(
            candidates, paths, in_parallel(file_state, paths), strict=True
        ):
            if not difference(entry, seen) and seen.mode == entry.mode:
                found.setdefault(entry.sha256, []).append((entry, path))
    return found
