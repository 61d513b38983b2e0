"""A bundle or a patch, opened and checked: its index, and the members that the index lists."""

import hashlib
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sdkpack.base.errors import IntegrityError, UsageError, is_out_of_memory, some
from sdkpack.base.paths import clean_path
from sdkpack.base.records import from_plain
from sdkpack.base.streams import Chunk, ChunkReader, hash_chunks, read_chunks, tapped
from sdkpack.base.text import parse_json
from sdkpack.base.threads import in_parallel
from sdkpack.base.zstd import decoded, zstd
from sdkpack.installer.cargo import Cargo, Change, Changes, MixedCargo, Packages
from sdkpack.installer.extents import TABLE_MEMBER, ExtentTable, pack_member
from sdkpack.installer.manifest_edits import EDITS_MEMBER, EXCERPT_MEMBER, ManifestEdits
from sdkpack.installer.packs import Packs
from sdkpack.installer.signatures import Vet
from sdkpack.installer.volumes import COPY_AGAIN, FORMAT, Volume, VolumeSet, Window
from sdkpack.tree.manifest import (
    MAX_MANIFEST_BYTES,
    Entry,
    Keep,
    Manifest,
    conda_folder,
    load_manifest,
)
from sdkpack.tree.verify import Verdict

MANIFEST_MEMBER = "manifest.json.zst"
_RUNTIME = "the runtime"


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
        self._is_checked = False
        self._volumes = volumes
        self._completed = b""  # the whole manifest of a patch that has an excerpt, compressed
        header = self.header
        text = Window(
            volumes, header.runtime_size, min(header.index_size, MAX_MANIFEST_BYTES)
        ).read()
        if hashlib.sha256(text).hexdigest() != header.index_sha256:
            raise IntegrityError(f"{path} is altered: its index fails its hash", COPY_AGAIN)
        self._spans = {_RUNTIME: (0, header.runtime_size, header.runtime_sha256)}
        try:
            document = parse_json(text, FORMAT, path)
            del document["format"]
            self.index = from_plain(BundleIndex, document, skip_unknown=True)
            offset = header.runtime_size + header.index_size
            for name, size, sha256 in self.index.members:
                self._spans[clean_path(name)] = (offset, size, sha256)
                offset += size
            used = {
                *((EXCERPT_MEMBER, EDITS_MEMBER) if self.has_excerpt else (MANIFEST_MEMBER,)),
                *self.index.packages.values(),
                *(c.member for c in self.index.changes.values()),
            }
            if offset != header.stream_size or used - self._spans.keys():
                raise ValueError("its members do not add up")
        except ValueError as error:
            raise IntegrityError(f"{path} has a bad index: {error}", COPY_AGAIN) from error

    @property
    def is_patch(self) -> bool:
        return bool(self.index.base)

    @property
    def is_compact(self) -> bool:
        """Or a patch that was made from a chunk index, or that leads to an application."""
        return TABLE_MEMBER in self._spans

    @property
    def has_excerpt(self) -> bool:
        """Until `complete`, the manifest of such a patch lacks the rows that its base has too."""
        return self.is_patch and EXCERPT_MEMBER in self._spans

    @property
    def volume_paths(self) -> list[Path]:
        return self._volumes.paths

    def member(self, name: str) -> Window:
        offset, size, _ = self._spans[name]
        return Window(self._volumes, offset, size)

    def checked_chunks(self, name: str) -> Iterator[Chunk]:
        """A member, hashed again as it is read: a volume may have been swapped since `check`."""
        digest = hashlib.sha256()
        yield from tapped(self.member(name).chunks(), digest.update)
        if digest.hexdigest() == self._spans[name][2]:
            return
        if self._is_checked:
            raise IntegrityError(f"{self.path} changed while it was read", "Run again.")
        raise IntegrityError(f"{self.path} is altered: {name} fails its hash", COPY_AGAIN)

    def check(self) -> None:
        names = sorted(self._spans, key=lambda name: -self._spans[name][1])
        hashes = in_parallel(lambda name: hash_chunks(self.member(name).chunks()), names)
        if bad := [n for n, found in zip(names, hashes, strict=True) if found != self._spans[n][2]]:
            raise IntegrityError(
                f"{self.path} is altered: {some(bad, 3)} fails its hash", COPY_AGAIN
            )
        self._is_checked = True

    def packed_manifest(self) -> bytes:
        """The whole manifest, as zstd."""
        if not self.has_excerpt:
            return b"".join(self.checked_chunks(MANIFEST_MEMBER))
        if not self._completed:
            raise UsageError(
                f"{self.path} is a patch of an application, which has only a part of its manifest",
                "Name the bundle that it leads to, that bundle's manifest, or a patched prefix.",
            )
        return self._completed

    def _open_manifest(self) -> zstd.ZstdFile:
        return zstd.ZstdFile(io.BytesIO(self.packed_manifest()))

    def _open_excerpt(self) -> zstd.ZstdFile:
        return zstd.ZstdFile(io.BytesIO(b"".join(self.checked_chunks(EXCERPT_MEMBER))))

    @cached_property
    def _excerpt(self) -> Manifest:
        return load_manifest(self._open_excerpt, self.path)

    @cached_property
    def _edits(self) -> ManifestEdits:
        try:
            if self._spans[EDITS_MEMBER][1] > MAX_MANIFEST_BYTES:
                raise ValueError("they are larger than a manifest may be")
            document = json.loads(b"".join(self.checked_chunks(EDITS_MEMBER)))
            return from_plain(ManifestEdits, document, skip_unknown=True)
        except (ValueError, RecursionError) as error:
            raise IntegrityError(
                f"{self.path} has bad edits to the manifest: {error}", "Make the patch again."
            ) from error

    def edited(self, base: Iterable[bytes]) -> Iterator[bytes]:
        """What a patch that has an excerpt makes of its base's manifest."""
        with self._open_excerpt() as plain:
            yield from self._edits.apply(base, read_chunks(plain, MAX_MANIFEST_BYTES))

    def complete(self, whole: Iterable[bytes]) -> None:
        """Take this as the manifest in place of the excerpt, if it has the right hash."""
        digest = hashlib.sha256()
        packed = io.BytesIO()
        with zstd.ZstdFile(packed, "w", level=1) as plain:
            for chunk in tapped(whole, digest.update):
                plain.write(chunk)
        if digest.hexdigest() != self._edits.sha256:
            raise IntegrityError(
                f"{self.path} does not give the manifest that it names",
                "Make the patch again, or install the whole bundle.",
            )
        self._completed = packed.getvalue()

        def held_once(entry: Entry) -> Entry:
            same = self._excerpt.by_path.get(entry.path, entry)
            return same if same == entry else entry

        self.read_manifest(held_once)

    def manifest_chunks(self) -> Iterator[bytes]:
        """Its bytes are not kept, as they would be a third of all that an install holds."""
        with self._open_manifest() as plain:
            yield from read_chunks(plain, MAX_MANIFEST_BYTES)

    @cached_property
    def manifest_sha256(self) -> str:
        return self._edits.sha256 if self.has_excerpt else hash_chunks(self.manifest_chunks())

    def read_manifest(self, keep: Keep) -> Manifest:
        """In place of `manifest`, for a reader that holds most of the entries already."""
        self.manifest = load_manifest(self._open_manifest, self.path, keep)
        return self.manifest

    @cached_property
    def manifest(self) -> Manifest:
        return self._excerpt if self.has_excerpt else load_manifest(self._open_manifest, self.path)

    @cached_property
    def component_sizes(self) -> Counter[str]:
        if self.has_excerpt:
            return Counter(self._edits.sizes)
        sizes: Counter[str] = Counter()
        for entry in self.manifest.files:
            sizes[entry.component] += entry.size
        return sizes

    @cached_property
    def cargo(self) -> Cargo:
        cargo: Cargo
        if self.is_compact:
            cargo = Packs(self._extent_table(), self.member)
            if self.index.changes:
                cargo = MixedCargo(cargo, Changes(self.index.changes, self.member))
        elif self.is_patch:
            cargo = Changes(self.index.changes, self.member)
        else:
            cargo = Packages(self.index.packages, conda_folder(self.manifest.sdk), self.member)
        files = (entry for entry in self.manifest.files if entry.kind == "file")
        if not self.is_patch and (lost := [e.path for e in files if not cargo.carries(e)]):
            raise IntegrityError(f"{self.path} lacks {some(lost, 3)}", COPY_AGAIN)
        return cargo

    @property
    def changed_files(self) -> list[Entry]:
        """Those that a patch carries."""
        return list(filter(self.cargo.carries, self.manifest.files)) if self.is_patch else []

    def _extent_table(self) -> ExtentTable:
        packed = io.BytesIO(b"".join(self.checked_chunks(TABLE_MEMBER)))
        # By the excerpt's rows, so that the table can be checked with no prefix at hand.
        files = (self._excerpt if self.has_excerpt else self.manifest).files
        try:
            table = ExtentTable(ChunkReader(decoded(packed)), files)
            if not all(pack_member(number) in self._spans for number in range(table.packs)):
                raise ValueError("it names a pack that is not there")
            if table.has_bases and not self.is_patch:
                raise ValueError("it relies on other files, as only a patch may")
        except (ValueError, EOFError, zstd.ZstdError) as error:
            if is_out_of_memory(error):
                raise MemoryError from error
            raise IntegrityError(
                f"{self.path} has a bad extent table: {error}", "Build it again."
            ) from error
        return table

    def runtime(self) -> bytes:
        return b"".join(self.checked_chunks(_RUNTIME))


@contextmanager
def open_bundle(
    path: Path, folders: Sequence[Path] = (), vet: Vet | None = None, *, quick: bool = False
) -> Iterator[Bundle]:
    """Yields the bundle once every byte of it has been checked. `vet` sees the file first.

    With `quick`, only its sizes and its index have. Its manifest and whatever else comes from
    `checked_chunks` is still checked as it is read.
    """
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
        bundle = Bundle(path, VolumeSet(given, folders, quick))
        if not quick:
            bundle.check()
        yield bundle


def verify_bundle(bundle: Bundle) -> Verdict:
    """Opening it has checked its bytes. This checks that its tables give every file."""
    _ = bundle.cargo
    if bundle.has_excerpt:
        _ = bundle.manifest_sha256  # reads the edits
    return Verdict(len(bundle.index.members), [])
