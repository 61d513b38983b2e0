"""Writes a runtime, an index and members as the volumes of a bundle or a patch."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack import __version__
from sdkpack.base.errors import UsageError
from sdkpack.base.files import hash_file
from sdkpack.base.folders import EarlyWriteback
from sdkpack.base.streams import hash_chunks, read_span
from sdkpack.base.text import dump_json
from sdkpack.base.threads import in_parallel
from sdkpack.installer.bundle import BundleIndex
from sdkpack.installer.extents import TABLE_MEMBER
from sdkpack.installer.listing import LISTING_MEMBER
from sdkpack.installer.signatures import sign
from sdkpack.installer.volumes import (
    FORMAT,
    HEADER_BYTES,
    MAX_VOLUMES,
    PLAIN_FORMAT,
    VolumeHeader,
    header_hash,
    volume_name,
)
from sdkpack.model import Manifest
from sdkpack.model.emitters import Staged, stage_file

MIN_VOLUME_BYTES = 64 << 10
# A "4 GB" stick holds less than FAT32's limit, and a DVD more than ISO 9660's.
MEDIA = {"fat32": 3_700_000_000, "dvd": 4_290_000_000}
_PREFIXES = "kmgt"


@dataclass(frozen=True)
class Piece:
    """A member of the stream, in memory or on disk."""

    name: str
    source: bytes | Path
    size: int
    sha256: str

    @staticmethod
    def of(name: str, source: bytes | Path) -> "Piece":
        if isinstance(source, Path):
            return Piece(name, source, source.stat().st_size, hash_file(source))
        return Piece(name, source, len(source), hashlib.sha256(source).hexdigest())


def volume_size(text: str | int | None) -> int | None:
    """Bytes, from `fat32`, `dvd`, `700M` (powers of 1000) or `2GiB` (of 1024)."""
    if text is None:
        return None
    word = str(text).strip().lower()
    found = re.fullmatch(rf"(\d{{1,15}}(?:\.\d+)?) ?(?:([{_PREFIXES}])(i?))?b?", word)
    size = MEDIA.get(word, 0)
    if found:
        power = _PREFIXES.index(found[2]) + 1 if found[2] else 0
        size = int(float(found[1]) * (1024 if found[3] else 1000) ** power)
    if size < MIN_VOLUME_BYTES:
        raise UsageError(
            f"cannot split into volumes of {text!r}",
            "Give fat32, dvd, or a size from 64KiB up, such as 700M.",
        )
    return size


def index_rows(pieces: Sequence[Piece]) -> list[tuple[str, int, str]]:
    return [(piece.name, piece.size, piece.sha256) for piece in pieces]


def write_volumes(
    stem: str,
    manifest: Manifest,
    *,
    runtime: Piece,
    index: BundleIndex,
    members: Sequence[Piece],
    work: Path,
    split: int | None,
) -> list[Staged]:
    kind = "patch" if index.base else "bundle"
    has_extents = any(piece.name == TABLE_MEMBER for piece in members)
    version = FORMAT if has_extents or manifest.application else PLAIN_FORMAT
    listed = Piece.of("index", dump_json({"format": version, **dataclasses.asdict(index)}))
    pieces = [runtime, listed, *members]
    total = sum(piece.size for piece in pieces)
    share = min(total, split - HEADER_BYTES) if split else total
    count = -(-total // share)
    if count > MAX_VOLUMES:
        raise UsageError(
            f"that would be {count} volumes; the limit is {MAX_VOLUMES}", "Give a larger --split."
        )

    def write(number: int) -> Staged:
        start = (number - 1) * share
        # A lone bundle is spared this pass: it has a runtime that can check its index.
        body = "" if (kind, count) == ("bundle", 1) else hash_chunks(_span(pieces, start, share))
        header = VolumeHeader(
            platform=manifest.platform,
            volume=number,
            volumes=count,
            share=share,
            stream_size=total,
            body_sha256=body,
            runtime_size=runtime.size,
            runtime_sha256=runtime.sha256,
            index_size=listed.size,
            index_sha256=listed.sha256,
        )
        script = _script(header, version, kind, manifest, _place_of_listing(pieces))
        draft = work / f"volume-{number}.part"
        digest = hashlib.sha256(script)
        with draft.open("xb") as stream:
            stream.write(script)
            # Writing and hashing read the same pages, side by side.
            sinks = (EarlyWriteback(stream).write, digest.update)
            in_parallel(
                lambda sink: sum(1 for _ in map(sink, _span(pieces, start, share))), sinks, 2
            )
        return stage_file(draft, kind, volume_name(stem, number, count), digest.hexdigest())

    return [write(number) for number in range(1, count + 1)]


def signatures(volumes: Sequence[Staged], key: Path) -> list[Staged]:
    def signed(volume: Staged) -> Staged:
        draft = volume.draft.with_suffix(".sig")
        draft.write_bytes(sign(volume.draft, key))
        return stage_file(draft, "signature", f"{volume.artifact.path}.sig")

    return in_parallel(signed, volumes)


def _span(pieces: Sequence[Piece], start: int, size: int) -> Iterator[bytes]:
    for piece in pieces:
        length = min(size, piece.size - start)
        if length > 0 and isinstance(piece.source, Path):
            yield from read_span(piece.source, start, length)
        elif length > 0 and isinstance(piece.source, bytes):
            yield piece.source[start : start + length]
        size -= max(0, length)
        start = max(0, start - piece.size)


def _place_of_listing(pieces: Sequence[Piece]) -> dict[str, object]:
    """So that a patch's script can find it without reading the index."""
    start = 0
    for piece in pieces:
        if piece.name == LISTING_MEMBER:
            return {"list_start": start, "list_size": piece.size, "list_sha256": piece.sha256}
        start += piece.size
    return {}


def _script(
    header: VolumeHeader, version: int, kind: str, manifest: Manifest, listing: dict[str, object]
) -> bytes:
    # Every value is a number, a hash, or a name that the manifest's rules keep plain.
    values = {"format": version, "kind": kind, "sdk": manifest.sdk, "version": manifest.version}
    values["release"] = __version__
    values["chip"] = re.sub(r"[^\w-]", "", manifest.facts.get("chip", ""))
    values |= vars(header) | listing
    variables = "\n".join(f"{name}={value}" for name, value in values.items())
    # read_text turns the CRLF of a Windows checkout into LF.
    template = Path(__file__).with_name("bundle.sh").read_text(encoding="ascii")
    # Room in the header is short, so comments, indentation and the other kind's parts go.
    other = "bundle" if kind == "patch" else "patch"
    own_parts = re.sub(rf"(?ms)^# Only a {other}:$.*?^# End\.$\n", "", template)
    script_only = re.sub(r"(?m)^ *# .*\n|^ +(?! |--)", "", own_parts)
    text = script_only.replace("@variables@", variables).replace(
        "@header_bytes@", str(HEADER_BYTES)
    )
    marker = b"@header_sha256@"
    length = HEADER_BYTES - len(header_hash(b"")) + len(marker)
    assert len(text) <= length, "the script has outgrown the header"
    script = text.encode().ljust(length, b"\n")
    return script.replace(marker, header_hash(script).encode())
