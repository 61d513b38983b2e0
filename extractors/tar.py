"""tar archives, plain or compressed, read in one pass."""

import tarfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from sdkpack.extractors.compression import FETCH_AGAIN, SNIFF_BYTES, compression_of, decompressed
from sdkpack.extractors.streams import read_ahead
from sdkpack.model import (
    CHUNK,
    Advance,
    Chunk,
    ChunkReader,
    Extractor,
    IntegrityError,
    Member,
    Members,
    read_chunks,
    tapped,
)

# Enough decoded data to keep this side busy while the compressor ends a frame.
READ_AHEAD_CHUNKS = 24
_END_BLOCK = bytes(tarfile.BLOCKSIZE)


class TarExtractor(Extractor):
    name = "tar"

    def recognises(self, path: Path, head: bytes) -> bool:
        return compression_of(head) is not None

    def is_slow(self, path: Path) -> bool:
        return self.describe(path)["compression"] in ("xz", "bzip2")

    def describe(self, path: Path) -> dict[str, str]:
        with path.open("rb") as stream:
            return {"compression": compression_of(stream.read(SNIFF_BYTES)) or "unknown"}

    def members(self, path: Path, advance: Advance) -> Members:
        with path.open("rb") as stream:
            yield from tar_members(tapped(read_chunks(stream), lambda chunk: advance(len(chunk))))


class _TarStream(ChunkReader):
    """What tarfile reads headers from."""

    last_read = b""

    def read(self, size: int) -> bytes:
        if size > CHUNK:
            raise ValueError(f"a header claims {size} bytes")
        self.last_read = super().read(size)
        return self.last_read


def tar_members(chunks: Iterable[Chunk]) -> Members:
    """The members of a tar stream, which is decompressed on a thread of its own."""
    with closing(read_ahead(decompressed(chunks), READ_AHEAD_CHUNKS)) as plain:
        stream = _TarStream(plain)
        try:
            archive = tarfile.TarFile(fileobj=cast("IO[bytes]", stream), encoding="utf-8")
            while (info := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                yield _member(archive, info, stream)
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise IntegrityError(
                f"truncated or altered: bad tar data ({error})", FETCH_AGAIN
            ) from error
        # tarfile takes a damaged or missing header for the end of the archive.
        if len(stream.last_read) < len(_END_BLOCK):
            raise IntegrityError("truncated: the tar data has no end mark", FETCH_AGAIN)
        if stream.last_read != _END_BLOCK or any(bytes(c).strip(b"\0") for c in stream.rest()):
            raise IntegrityError("altered: a tar header is damaged", FETCH_AGAIN)


def _member(archive: tarfile.TarFile, info: tarfile.TarInfo, stream: _TarStream) -> Member:
    if info.isdir():
        return Member(info.name, "folder", info.mode)
    if info.issym():
        return Member(info.name, "link", target=info.linkname)
    if info.islnk():
        return Member(info.name, "hardlink", info.mode, target=info.linkname)
    if not info.isreg():
        return Member(info.name, "special", info.mode)
    return Member(info.name, "file", info.mode, info.size, content=_content(archive, info, stream))


def _content(
    archive: tarfile.TarFile, info: tarfile.TarInfo, stream: _TarStream
) -> Iterator[Chunk]:
    holes_filled = archive.extractfile(info) if info.issparse() else None
    missing = info.size
    try:
        for chunk in read_chunks(holes_filled) if holes_filled else stream.take(info.size):
            missing -= len(chunk)
            yield chunk
    except (tarfile.TarError, ValueError) as error:
        raise IntegrityError(f"altered: bad data in {info.name}", FETCH_AGAIN) from error
    if missing:
        raise IntegrityError(f"truncated: the data ends inside {info.name}", FETCH_AGAIN)
