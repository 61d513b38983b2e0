"""A bundle or a patch, opened and checked: its index, and the members that the index lists."""

import hashlib
import io
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from sdkpack.base.errors import IntegrityError, UsageError, some
from sdkpack.base.files import explain_full_disk, require_space
from sdkpack.base.folders import sync_folder, sync_tree
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.paths import clean_path
from sdkpack.base.records import from_plain
from sdkpack.base.streams import Chunk, hash_chunks, read_chunks, tapped
from sdkpack.base.text import parse_json
from sdkpack.base.threads import in_parallel
from sdkpack.base.workspace import WORK_PREFIX, workspace
from sdkpack.base.zstd import zstd
from sdkpack.installer import deltas
from sdkpack.installer.signatures import Vet
from sdkpack.installer.volumes import COPY_AGAIN, FORMAT, Volume, VolumeSet, Window
from sdkpack.tree.channel import CHANNEL_FOLDER, index_channel
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES, Entry, Manifest, conda_folder, parse_manifest
from sdkpack.tree.packages import content_of, open_part
from sdkpack.tree.verify import is_same
from sdkpack.tree.writer import TreeWriter

MANIFEST_MEMBER = "manifest.json.zst"
_RUNTIME = "the runtime"

FileStream = Iterator[tuple[Entry, Iterator[Chunk]]]


@dataclass(frozen=True)
class Change:
    """How a patch carries one new content: whole, or as a delta from the content `base`."""

    member: str
    base: str = ""


@dataclass(frozen=True)
class BundleIndex:
    sdkpack: str  # the release that wrote it
    build_number: int
    members: list[tuple[str, int, str]]  # name, size and sha256, in stream order
    packages: dict[str, str] = field(default_factory=dict)  # component: member
    base: str = ""  # a patch: the hash of the manifest that it applies to
    base_title: str = ""
    changes: dict[str, Change] = field(default_factory=dict)  # by the new content's hash


class Bundle:
    def __init__(self, path: Path, volumes: VolumeSet) -> None:
        self.path = path
        self.header = volumes.header
        self._volumes = volumes
        header = self.header
        text = Window(
            volumes, header.runtime_size, min(header.index_size, MAX_MANIFEST_BYTES)
        ).read()
        if hashlib.sha256(text).hexdigest() != header.index_sha256:
            raise IntegrityError(f"{path} is altered: its index fails its hash", COPY_AGAIN)
        self._extents = {_RUNTIME: (0, header.runtime_size, header.runtime_sha256)}
        try:
            document = parse_json(text, FORMAT, path)
            del document["format"]
            self.index = from_plain(BundleIndex, document, skip_unknown=True)
            offset = header.runtime_size + header.index_size
            for name, size, sha256 in self.index.members:
                self._extents[clean_path(name)] = (offset, size, sha256)
                offset += size
            used = {
                MANIFEST_MEMBER,
                *self.index.packages.values(),
                *(c.member for c in self.index.changes.values()),
            }
            if offset != header.stream_size or used - self._extents.keys():
                raise ValueError("its members do not add up")
        except ValueError as error:
            raise IntegrityError(f"{path} has a bad index: {error}", COPY_AGAIN) from error

    @property
    def is_patch(self) -> bool:
        return bool(self.index.base)

    @property
    def volume_paths(self) -> list[Path]:
        return self._volumes.paths

    def member(self, name: str) -> Window:
        offset, size, _ = self._extents[name]
        return Window(self._volumes, offset, size)

    def checked_chunks(self, name: str) -> Iterator[Chunk]:
        """A member, hashed again as it is read: a volume may have been swapped since `check`."""
        digest = hashlib.sha256()
        yield from tapped(self.member(name).chunks(), digest.update)
        if digest.hexdigest() != self._extents[name][2]:
            raise IntegrityError(f"{self.path} changed while it was read", "Run again.")

    def check(self) -> None:
        names = sorted(self._extents, key=lambda name: -self._extents[name][1])
        hashes = in_parallel(lambda name: hash_chunks(self.member(name).chunks()), names)
        if bad := [
            n for n, found in zip(names, hashes, strict=True) if found != self._extents[n][2]
        ]:
            raise IntegrityError(
                f"{self.path} is altered: {some(bad, 3)} fails its hash", COPY_AGAIN
            )

    @cached_property
    def manifest_bytes(self) -> bytes:
        packed = io.BytesIO(b"".join(self.checked_chunks(MANIFEST_MEMBER)))
        with zstd.ZstdFile(packed) as plain:
            return b"".join(read_chunks(plain, MAX_MANIFEST_BYTES))

    @cached_property
    def manifest(self) -> Manifest:
        return parse_manifest(self.manifest_bytes, self.path)

    def contents(
        self, wanted: Collection[Entry], find: Callable[[str], Path | None] = lambda _: None
    ) -> list[FileStream]:
        """Streams that together give the wanted files, the largest first. Each may have a thread.

        `find` gives the file that has a hash, for deltas.
        """
        groups: dict[str, list[Entry]] = {}
        for entry in wanted:
            groups.setdefault(entry.path if self.is_patch else entry.component, []).append(entry)
        ordered = sorted(groups.values(), key=lambda group: -sum(entry.size for entry in group))
        return [self._patched(g[0], find) if self.is_patch else self._packaged(g) for g in ordered]

    def _packaged(self, entries: list[Entry]) -> FileStream:
        folder = conda_folder(self.manifest.sdk)
        name = self.index.packages[entries[0].component]
        left = {f"{folder}/{entry.path}": entry for entry in entries}
        with open_part(cast("IO[bytes]", self.member(name)), "pkg", name) as archive:
            while left and (member := archive.next()):
                if entry := left.pop(member.name, None):
                    yield entry, content_of(archive, member)
        if left:
            raise IntegrityError(f"{name} lacks {some(left, 3)}", COPY_AGAIN)

    def _patched(self, entry: Entry, find: Callable[[str], Path | None]) -> FileStream:
        change = self.index.changes[entry.sha256]
        packed = self.member(change.member)
        if base := find(change.base) if change.base else None:
            yield entry, deltas.apply(base, packed, entry.size)
        else:
            with zstd.ZstdFile(packed) as plain:
                yield entry, read_chunks(plain, entry.size)

    def runtime(self) -> bytes:
        return b"".join(self.checked_chunks(_RUNTIME))


@contextmanager
def open_bundle(
    path: Path, folders: Sequence[Path] = (), vet: Vet | None = None
) -> Iterator[Bundle]:
    """Yields the bundle once every byte of it has been checked. `vet` sees the file first."""
    with ExitStack() as cleanup:
        if not path.is_file():
            raise UsageError(
                f"{path} is not a file", "Check the path. A pipe cannot be read twice."
            )
        # It stays open, so a rename cannot swap it between the signature's check and its use.
        stream = cleanup.enter_context(path.open("rb", buffering=0))
        given = Volume(path, stream)
        if vet:
            vet(path, stream)
        bundle = Bundle(path, VolumeSet(given, folders))
        bundle.check()
        yield bundle


def extract(bundle: Bundle, folder: Path) -> None:
    if bundle.is_patch:
        raise UsageError(
            f"{bundle.path} is a patch, which holds no channel", "Apply it with --prefix."
        )
    names = os.listdir(folder) if folder.is_dir() else []
    others = [name for name in names if not is_leftover(name) and not name.startswith(WORK_PREFIX)]
    # What a run that was cut off has moved in may stay, if it is what this run would put there.
    expected = {name.partition("/")[0].removesuffix(".zst") for name, _, _ in bundle.index.members}
    was_cut_off = any(name.startswith(WORK_PREFIX) for name in names) and expected >= set(others)
    taken = UsageError(f"{folder} exists and is not an empty folder", "Name a new one.")
    if (folder.exists() and not folder.is_dir()) or (others and not was_cut_off):
        raise taken
    needed = bundle.header.stream_size
    require_space(folder, needed)
    with workspace(folder) as work, explain_full_disk(folder, needed):
        writer = TreeWriter(work / "all")
        for name, size, _ in bundle.index.members:
            plain = name == MANIFEST_MEMBER
            with writer.file(name.removesuffix(".zst") if plain else name, 0o644, size) as stream:
                stream.writelines([bundle.manifest_bytes] if plain else bundle.checked_chunks(name))
        hashes = {name.rpartition("/")[2]: sha256 for name, _, sha256 in bundle.index.members}
        index_channel(writer.root / CHANNEL_FOLDER, bundle.manifest.platform, hashes)
        if not all(is_same(writer.root / name, folder / name) for name in others):
            raise taken
        sync_tree(writer.root)
        for name in sorted(set(os.listdir(writer.root)) - set(others)):
            (writer.root / name).rename(folder / name)
        sync_folder(folder)
