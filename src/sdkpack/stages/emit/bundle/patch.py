"""A patch: the new manifest, and only those contents that the old tree does not have."""

import hashlib
import itertools
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from sdkpack import __version__
from sdkpack.base.errors import UsageError
from sdkpack.base.streams import read_chunks
from sdkpack.base.threads import in_parallel
from sdkpack.installer import deltas
from sdkpack.installer.bundle import Bundle, BundleIndex, Change
from sdkpack.model import Entry, Manifest
from sdkpack.model.emitters import Staged
from sdkpack.stages.emit.bundle.emitter import manifest_piece
from sdkpack.stages.emit.bundle.volumes import Piece, index_rows, write_volumes
from sdkpack.stages.emit.compressors import ZSTD_LEVELS, Zstd
from sdkpack.tree.manifest import parse_manifest

_COMPRESSION = "small"  # a patch is made once, and carried over the worst links
_THREADS = 2  # each holds a compressor's window


def make_patch(
    old_bytes: bytes,
    old_bundle: Bundle | None,
    new: Bundle,
    stem: str,
    work: Path,
    split: int | None,
) -> list[Staged]:
    old = parse_manifest(old_bytes, "the old manifest")
    if (old.sdk, old.platform) != (new.manifest.sdk, new.manifest.platform):
        raise UsageError(
            f"no patch leads from {old.title} to {new.manifest.title}", "Use the whole bundle."
        )
    had = {entry.sha256 for entry in old.files}
    changed = {e.sha256: e for e in new.manifest.files if e.kind == "file" and e.sha256 not in had}
    bases = _forerunners(old, changed.values()) if old_bundle else {}
    _spool(new, changed.values(), work)
    if old_bundle:
        _spool(old_bundle, {entry.sha256: entry for entry in bases.values()}.values(), work)

    def pack(sha256: str) -> tuple[Change, Piece]:
        return _smallest(work / sha256, work / bases[sha256].sha256 if sha256 in bases else None)

    packed = dict(zip(changed, in_parallel(pack, changed, _THREADS), strict=True))
    members = [manifest_piece(new.manifest_bytes), *(piece for _, piece in packed.values())]
    index = BundleIndex(
        sdkpack=__version__,
        build_number=new.index.build_number,
        members=index_rows(members),
        base=hashlib.sha256(old_bytes).hexdigest(),
        base_title=old.title,
        changes={sha256: change for sha256, (change, _) in packed.items()},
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


def _forerunners(old: Manifest, changed: Iterable[Entry]) -> dict[str, Entry]:
    """For each new content, the old file at its path, or at that path with other numbers."""
    files = [entry for entry in old.files if entry.kind == "file"]

    def blurred(entry: Entry) -> str:
        return re.sub(r"\d[\d.]*", "0", entry.path)

    known = {blurred(entry): entry for entry in files} | {entry.path: entry for entry in files}
    pairs = ((entry, known.get(entry.path) or known.get(blurred(entry))) for entry in changed)
    return {entry.sha256: before for entry, before in pairs if before}


def _spool(bundle: Bundle, entries: Collection[Entry], work: Path) -> None:
    for content in bundle.contents(entries):
        for entry, chunks in content:
            with (work / entry.sha256).open("wb") as stream:
                stream.writelines(chunks)


def _smallest(new: Path, old: Path | None) -> tuple[Change, Piece]:
    """Both files are named by their hashes."""
    whole = new.with_suffix(".zst")
    delta = new.with_suffix(".delta")
    with new.open("rb") as source, whole.open("wb") as stream:
        compressor = Zstd(_COMPRESSION, 1)
        for chunk in itertools.chain([b""], read_chunks(source)):  # an empty file is a frame too
            compressor.write(stream.write, chunk)
        compressor.flush()
    if old:
        with delta.open("wb") as stream:
            stream.writelines(deltas.make(old, new, ZSTD_LEVELS[_COMPRESSION]))
    new.unlink()
    if old and delta.stat().st_size < whole.stat().st_size:
        return Change(delta.name, old.name), Piece.of(delta.name, delta)
    return Change(whole.name), Piece.of(whole.name, whole)
