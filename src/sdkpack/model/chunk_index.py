"""The chunk index, which lies beside a compact bundle's manifest: each chunk's length and hash.

With it, a patch can leave out what the target has, though the old files are gone.
docs/compact.md has the layout.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from sdkpack.base.errors import IntegrityError, check_format
from sdkpack.base.sniff import instead
from sdkpack.base.streams import hash_chunks, read_head, read_span
from sdkpack.installer.extents import MAX_CHUNKS
from sdkpack.tree.manifest import Entry, Manifest

FORMAT = 1
SUFFIX = ".chunks"
HASH_BYTES = 16  # the start of a chunk's SHA-256
CHUNK_ROW = struct.Struct(f"<I{HASH_BYTES}s")  # length and hash

_MAGIC = b"sdkpack chunks"
_OPENING = _MAGIC + b"\r\n\n"  # a copy as text changes one of these line ends
_HEADER = struct.Struct(f"<{len(_OPENING)}sI32s")  # then the format, and the manifest's hash
_CHECKSUM_BYTES = 32
_WAY_ON = "Copy it again, or move it away: the manifest alone gives a larger patch."


def is_chunk_index(path: Path) -> bool:
    return read_head(path, len(_MAGIC)) == _MAGIC


def beside(manifest: Path) -> Path:
    """The name that a build gives the index of this manifest."""
    stem = manifest.stem
    if stem.lower().endswith(".manifest"):
        stem = stem.rpartition(".")[0]
    return manifest.with_name(stem + SUFFIX)


def find(manifest: Path, manifest_sha256: str) -> Path | None:
    """The index beside a manifest: the one of its name or, since files get renamed, its hash."""
    if not manifest.is_file():
        return None  # a pipe lies beside nothing
    if beside(manifest).is_file():
        return beside(manifest)
    others = (path for path in sorted(manifest.parent.iterdir()) if path.suffix.lower() == SUFFIX)
    return next((path for path in others if manifest_named_by(path) == manifest_sha256), None)


def manifest_named_by(path: Path) -> str:
    """The hash of the manifest that an index is for; empty for any other file."""
    head = read_head(path, _HEADER.size)
    is_whole = len(head) == _HEADER.size and head.startswith(_OPENING)
    return _HEADER.unpack(head)[2].hex() if is_whole else ""


def contents_of(manifest: Manifest) -> Iterator[Entry]:
    """The first file of each content, in the order of the index."""
    seen = set()
    for entry in manifest.files:
        if entry.kind == "file" and entry.sha256 not in seen:
            seen.add(entry.sha256)
            yield entry


def write_chunk_index(path: Path, manifest_sha256: str, rows: Iterable[bytes]) -> None:
    content = _HEADER.pack(_OPENING, FORMAT, bytes.fromhex(manifest_sha256)) + b"".join(rows)
    path.write_bytes(content + hashlib.sha256(content).digest())


def check_chunk_index(path: Path) -> int:
    """That it is whole. Returns the number of its chunks."""
    head = read_head(path, _HEADER.size)
    if not head.startswith(_MAGIC):
        raise IntegrityError(f"{path} is not a chunk index{instead(head)}", _WAY_ON)
    if len(head) == _HEADER.size and not head.startswith(_OPENING):
        raise IntegrityError(f"{path} is altered: it was copied as text", _WAY_ON)
    covered = path.stat().st_size - _CHECKSUM_BYTES
    if covered < _HEADER.size:
        raise IntegrityError(f"{path} is truncated", _WAY_ON)
    check_format(_HEADER.unpack(head)[1], FORMAT, path)
    count, rest = divmod(covered - _HEADER.size, CHUNK_ROW.size)
    if count > MAX_CHUNKS:
        raise IntegrityError(f"{path} has over {MAX_CHUNKS:,} chunks, the limit", _WAY_ON)
    if rest or hash_chunks(read_span(path, 0, covered)) != b"".join(read_span(path, covered)).hex():
        raise IntegrityError(f"{path} is truncated or altered: it fails its hash", _WAY_ON)
    return count


def read_chunk_index(
    path: Path, manifest: Manifest, manifest_sha256: str
) -> Iterator[tuple[Entry, int, bytes]]:
    """Each chunk's content, offset and hash."""
    left = check_chunk_index(path)
    if (theirs := manifest_named_by(path)) != manifest_sha256:
        raise IntegrityError(
            f"{path} is foreign: it is for the manifest {theirs[:12]}, not {manifest_sha256[:12]}",
            "Put the index of the same build there, or move this one away.",
        )
    with path.open("rb") as stream:
        stream.seek(_HEADER.size)
        for entry in contents_of(manifest):
            offset = 0
            while offset < entry.size:
                if (left := left - 1) < 0:
                    raise IntegrityError(f"{path} lacks chunks of {entry.path}", _WAY_ON)
                length, digest = CHUNK_ROW.unpack(stream.read(CHUNK_ROW.size))
                if not 0 < length <= entry.size - offset:
                    raise IntegrityError(
                        f"{path} is damaged: a chunk points outside its file, {entry.path}", _WAY_ON
                    )
                yield entry, offset, digest
                offset += length
    if left:
        raise IntegrityError(f"{path} has more chunks than its manifest has bytes for", _WAY_ON)
