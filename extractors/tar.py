"""tar archives, plain or compressed, read in one pass."""

import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, cast

from sdkpack.extractors.compression import FETCH_AGAIN, SNIFF_BYTES, compression_of, decompressed
from sdkpack.model import (
    CHUNK,
    Advance,
    CheckedTarInfo,
    Chunk,
    ChunkReader,
    Extractor,
    IntegrityError,
    Member,
    Members,
    read_ahead,
    read_chunks,
    tapped,
)

# Enough decoded data to keep this side busy while the compressor ends a frame.
READ_AHEAD_CHUNKS = 24
_END_BLOCK = bytes(tarfile.BLOCKSIZE)
# A regular file with a short ASCII name: its name, mode, size and checksum.
_PLAIN_HEADER = re.compile(
    rb"(?=([ -~]{0,98}[ -.0-~])\0).{100}([0-7]{7})\0(?:[0-7]{7}\0){2}([0-7]{11})\0[0-7]{11}\0"
    rb"([0-7]{6})\0 0.{100}ustar.{83}\0",
    re.DOTALL,
)


class TarExtractor(Extractor):
    name = "tar"
    one_pass = True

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

    def nested_members(self, content: Iterable[Chunk], size: int | None) -> Members:
        return tar_members(content)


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
            archive = tarfile.TarFile(
                fileobj=cast("IO[bytes]", stream), encoding="utf-8", tarinfo=CheckedTarInfo
            )
            while (info := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                yield _member(archive, info, stream)
                while not archive.pax_headers and (member := _plain_member(archive, stream)):
                    yield member
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise IntegrityError(
                f"truncated or altered: bad tar data ({error})", FETCH_AGAIN
            ) from error
        # tarfile takes a damaged or missing header for the end of the archive.
        if len(stream.last_read) < len(_END_BLOCK):
            raise IntegrityError("truncated: the tar data has no end mark", FETCH_AGAIN)
        if stream.last_read != _END_BLOCK or any(bytes(c).strip(b"\0") for c in stream.rest()):
            raise IntegrityError("altered: a tar header is damaged", FETCH_AGAIN)


def _plain_member(archive: tarfile.TarFile, stream: _TarStream) -> Member | None:
    """The next member if it is of the commonest kind, which tarfile is five times slower at."""
    stream.seek(archive.offset)
    block = stream.ahead()[: tarfile.BLOCKSIZE]
    if len(block) < tarfile.BLOCKSIZE or not (found := _PLAIN_HEADER.match(block)):
        return None
    # Adler-32 holds one more than the sum of the bytes, if they are as few as these.
    halves = zlib.adler32(block[:148]), zlib.adler32(block[156:400]), zlib.adler32(block[400:])
    if sum(half & 0xFFFF for half in halves) - 3 + 8 * ord(" ") != int(found[4], 8):
        return None
    name = found[1].decode()
    size = int(found[3], 8)
    start = stream.seek(archive.offset + tarfile.BLOCKSIZE)
    archive.offset = start + size + -size % tarfile.BLOCKSIZE
    return Member(name, "file", int(found[2], 8), size, "", _whole(stream.take(size), name, size))


def _member(archive: tarfile.TarFile, info: tarfile.TarInfo, stream: _TarStream) -> Member:
    if info.isdir():
        return Member(info.name, "folder", info.mode)
    if info.issym():
        return Member(info.name, "link", target=info.linkname)
    if info.islnk():
        return Member(info.name, "hardlink", info.mode, target=info.linkname)
    if not info.isreg():
        return Member(info.name, "special", info.mode)
    holes_filled = archive.extractfile(info) if info.issparse() else None
    chunks = read_chunks(holes_filled) if holes_filled else stream.take(info.size)
    return Member(info.name, "file", info.mode, info.size, "", _whole(chunks, info.name, info.size))


def _whole(chunks: Iterable[Chunk], name: str, missing: int) -> Iterator[Chunk]:
    try:
        for chunk in chunks:
            missing -= len(chunk)
            yield chunk
    except (tarfile.TarError, ValueError) as error:
        raise IntegrityError(f"altered: bad data in {name}", FETCH_AGAIN) from error
    if missing:
        raise IntegrityError(f"truncated: the data ends inside {name}", FETCH_AGAIN)
