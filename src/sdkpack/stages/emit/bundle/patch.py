"""A patch: the new manifest or its changes, and only the contents that the old tree lacks."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from sdkpack import __version__
from sdkpack.base.errors import IntegrityError, UsageError
from sdkpack.base.folders import remove_work
from sdkpack.base.streams import joined, read_chunks, read_span
from sdkpack.base.threads import in_parallel
from sdkpack.installer import deltas
from sdkpack.installer.bundle import Bundle, BundleIndex
from sdkpack.installer.cargo import Change, Places
from sdkpack.installer.extents import TABLE_MEMBER
from sdkpack.installer.listing import CHANGES_MEMBER, LISTING_MEMBER, BundleListing
from sdkpack.installer.manifest_edits import EDITS_MEMBER, EXCERPT_MEMBER, ManifestEdits, compare
from sdkpack.installer.summary import BuildSummary, changes_between
from sdkpack.installer.unpacking import unpack
from sdkpack.model import Entry, Manifest
from sdkpack.model.chunk_index import read_chunk_index
from sdkpack.model.emitters import Staged
from sdkpack.stages.emit.bundle.emitter import manifest_piece
from sdkpack.stages.emit.bundle.packer import Bases, Packer
from sdkpack.stages.emit.bundle.volumes import Piece, index_rows, write_volumes
from sdkpack.stages.emit.compressors import ZSTD_LEVELS, Zstd, gzip_member
from sdkpack.tree.manifest import parse_manifest

_COMPRESSION = "small"  # a patch is made once, and carried over the worst links
_THREADS = 2  # each holds a compressor's window
# A member takes 450 bytes of the index, and small files compress far better together.
_SMALLEST_DELTA = 32 << 10


@dataclass(frozen=True)
class OldBuild:
    """What is at hand of the build that the target has."""

    manifest: Manifest
    manifest_sha256: str
    rows: Mapping[bytes, int]  # from `row_numbers`; with none, the patch has the whole manifest
    bundle: Bundle | None = None
    chunk_index: Path | None = None


def make_patch(
    old: OldBuild, new: Bundle, stem: str, work: Path, split: int | None
) -> list[Staged]:
    before = old.manifest
    if (before.sdk, before.platform) != (new.manifest.sdk, new.manifest.platform):
        raise UsageError(
            f"no patch leads from {before.title} to {new.manifest.title}", "Use the whole bundle."
        )
    changed = _new_contents(before, new.manifest)
    listed, papers = _manifest_members(old, new)
    bases = _known_chunks(old, changed)
    forerunners = _forerunners(before, changed) if old.bundle else {}
    apart, packed = _divided(old, new.manifest, changed, forerunners)
    _spool(new, changed, work)
    results = _as_changes(old.bundle, apart, forerunners, work)
    changes = {e.sha256: change for e, (change, _) in zip(apart, results, strict=True)}
    members = [*papers, *(piece for _, piece in results)]
    if old.chunk_index or packed:
        members += _as_extents(listed, packed, bases, work)
    listing = _listing(old, new, listed, changed, members)
    members += [
        Piece.of(CHANGES_MEMBER, json.dumps([vars(change) for change in listing.changes]).encode()),
        Piece.of(LISTING_MEMBER, gzip_member(listing.for_script(), level=9)),
    ]
    index = BundleIndex(
        sdkpack=__version__,
        build_number=new.index.build_number,
        members=index_rows(members),
        base=old.manifest_sha256,
        base_title=listing.base_title,
        changes=changes,
    )
    return write_volumes(
        stem,
        new.manifest,
        runtime=Piece.of("runtime", b""),
        index=index,
        members=members,
        work=work,
        split=split,
    )


def _listing(
    old: OldBuild, new: Bundle, listed: Manifest, changed: list[Entry], members: list[Piece]
) -> BundleListing:
    old_number = old.bundle.index.build_number if old.bundle else None  # a manifest has none
    before = BuildSummary.of(old.manifest, old.manifest_sha256, old_number)
    after = BuildSummary.of(new.manifest, new.manifest_sha256, new.index.build_number)
    carried = {entry.sha256 for entry in changed}
    return BundleListing(
        manifest=listed,
        manifest_sha256=new.manifest_sha256,
        build_number=new.index.build_number,
        component_sizes=new.component_sizes,
        compact=any(piece.name == TABLE_MEMBER for piece in members),
        base=old.manifest_sha256,
        base_title=before.among([after]),
        changed_files=[entry for entry in listed.files if entry.sha256 in carried],
        changes=changes_between(before, after),
    )


def _new_contents(old: Manifest, new: Manifest) -> list[Entry]:
    """One file for each."""
    had = {entry.sha256 for entry in old.files}
    return _distinct(e for e in new.files if e.kind == "file" and e.sha256 not in had)


def _distinct(files: Iterable[Entry]) -> list[Entry]:
    return list({entry.sha256: entry for entry in files}.values())


def _manifest_members(old: OldBuild, new: Bundle) -> tuple[Manifest, list[Piece]]:
    """With the manifest that they list: the whole new one, or its excerpt."""
    if not old.rows:
        return new.manifest, [manifest_piece(joined(new.manifest_chunks()))]
    try:
        return _as_excerpt(old, new, with_all_links=False)
    except IntegrityError:
        # Without the links that it passes through, a link can seem to lead out of the tree.
        return _as_excerpt(old, new, with_all_links=True)


def _as_excerpt(old: OldBuild, new: Bundle, with_all_links: bool) -> tuple[Manifest, list[Piece]]:
    content, runs = compare(old.rows, new.manifest_chunks(), with_all_links)
    excerpt = parse_manifest(content, new.path, lambda entry: new.manifest.by_path[entry.path])
    edits = ManifestEdits(new.manifest_sha256, dict(new.component_sizes), runs)
    return excerpt, [
        replace(manifest_piece(content), name=EXCERPT_MEMBER),
        Piece.of(EDITS_MEMBER, edits.to_bytes()),
    ]


def _divided(
    old: OldBuild, new: Manifest, changed: list[Entry], forerunners: Collection[str]
) -> tuple[list[Entry], list[Entry]]:
    """The contents that get a member each, and those that go into packs."""
    if old.chunk_index:
        return [], changed
    if not new.application:
        return changed, []  # as every sdkctl applies it

    def is_worth_a_delta(entry: Entry) -> bool:
        return entry.sha256 in forerunners and entry.size >= _SMALLEST_DELTA

    packed = [entry for entry in changed if not is_worth_a_delta(entry)]
    return list(filter(is_worth_a_delta, changed)), packed


def _known_chunks(old: OldBuild, changed: Iterable[Entry]) -> Bases:
    bases = Bases()
    if old.chunk_index:
        components = {entry.component for entry in changed}
        chunks = read_chunk_index(old.chunk_index, old.manifest, old.manifest_sha256)
        for file, offset, digest in chunks:
            if file.component in components:
                bases.add(file, offset, digest)
    return bases


def _as_extents(
    listed: Manifest, changed: Collection[Entry], bases: Bases, work: Path
) -> list[Piece]:
    """A file relies only on its own component's old files, as the target may have no other."""
    owners: dict[str, set[str]] = {entry.sha256: set() for entry in changed}
    for entry in listed.files:
        if entry.sha256 in owners:
            owners[entry.sha256].add(entry.component)
    with ExitStack() as cleanup:
        packer = Packer(work, Zstd(_COMPRESSION, _THREADS, checksum=False), cleanup)
        for entry in sorted(changed, key=lambda entry: (entry.component, entry.path)):
            has_one_owner = len(owners[entry.sha256]) == 1
            on_target = bases.by_component.get(entry.component, {}) if has_one_owner else {}
            with packer.file(entry, on_target) as write:
                for chunk in read_span(work / entry.sha256):
                    write(chunk)
            (work / entry.sha256).unlink()
        return packer.finish(listed, bases.files)


def _as_changes(
    old: Bundle | None, changed: Collection[Entry], forerunners: Mapping[str, Entry], work: Path
) -> list[tuple[Change, Piece]]:
    bases = {e.sha256: forerunners[e.sha256] for e in changed if e.sha256 in forerunners}
    if old:
        _spool(old, _distinct(bases.values()), work)

    def pack(entry: Entry) -> tuple[Change, Piece]:
        base = bases.get(entry.sha256)
        return _smallest(work / entry.sha256, work / base.sha256 if base else None)

    # A delta of a large file holds as much as two compressors do.
    has_large_base = any(base.size > deltas.SEGMENT for base in bases.values())
    return in_parallel(pack, changed, 1 if has_large_base else _THREADS)


def _forerunners(old: Manifest, changed: Iterable[Entry]) -> dict[str, Entry]:
    """For each new content, the old file at its path, or at that path with other numbers."""
    files = [entry for entry in old.files if entry.kind == "file"]

    def blurred(entry: Entry) -> str:
        return re.sub(r"\d[\d.]*", "0", entry.path)

    known = {blurred(entry): entry for entry in files}
    known.update((entry.path, entry) for entry in files)
    pairs = ((entry, known.get(entry.path) or known.get(blurred(entry))) for entry in changed)
    return {entry.sha256: before for entry, before in pairs if before}


def _spool(bundle: Bundle, entries: Collection[Entry], work: Path) -> None:
    """Writes each file under its hash."""
    places = Places(lambda entry: work / entry.sha256, work / "scratch")
    unpack(bundle.cargo.streams(entries, places), lambda e: places.path_of(e).open("wb"))
    remove_work(places.scratch)


def _smallest(new: Path, old: Path | None) -> tuple[Change, Piece]:
    """Both files are named by their hashes."""
    whole = new.with_suffix(".zst")
    delta = new.with_suffix(".delta")
    if old:
        with delta.open("wb") as stream:
            stream.writelines(deltas.make(old, new, ZSTD_LEVELS[_COMPRESSION]))
    to_beat = delta.stat().st_size if old else math.inf
    with new.open("rb") as source, whole.open("wb") as stream:
        compressor = Zstd(_COMPRESSION, 1)
        for chunk in itertools.chain([b""], read_chunks(source)):  # an empty file is a frame too
            compressor.write(stream.write, chunk)
            if stream.tell() > to_beat:
                break
        compressor.flush()
    new.unlink()
    if old and to_beat < whole.stat().st_size:
        return Change(delta.name, old.name), Piece.of(delta.name, delta)
    return Change(whole.name), Piece.of(whole.name, whole)
