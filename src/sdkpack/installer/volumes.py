"""Reading a bundle's files. One stream of bytes is spread over one or more volumes.

Each volume is a shell script of HEADER_BYTES, then its share of the stream. The script's
variables say which share that is; docs/bundles.md describes them.
"""

import codecs
import hashlib
import io
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol

from sdkpack.base.errors import IntegrityError, SdkpackError
from sdkpack.base.sniff import instead
from sdkpack.base.streams import CHUNK, hash_chunks, read_chunks, read_head, read_span
from sdkpack.base.threads import in_parallel

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FORMAT = 2
# Every sdkctl reads this one, so whatever has no extent table is written in it.
PLAIN_FORMAT = 1
HEADER_BYTES = 8192
MAX_VOLUMES = 999
# The first lines check the rest of the header, and so are not part of its hash.
GUARD_LINES = 3
COPY_AGAIN = "Copy it again, in binary mode."
_KINDS = ("bundle", "patch")
_NUMBERED = re.compile(r"(.*\.)\d{3}-of-\d{3}(.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class VolumeHeader:
    platform: str
    volume: int
    volumes: int
    share: int  # bytes of the stream in every volume but the last
    stream_size: int
    body_sha256: str  # empty in a lone volume, whose index covers everything
    runtime_size: int
    runtime_sha256: str
    index_size: int
    index_sha256: str

    def body_size(self, number: int) -> int:
        return min(self.share, self.stream_size - (number - 1) * self.share)


def volume_name(stem: str, number: int, count: int) -> str:
    return f"{stem}.sh" if count == 1 else f"{stem}.{number:03}-of-{count:03}.sh"


def is_bundle(path: Path) -> bool:
    head = read_head(path, 1024)
    return head.removeprefix(codecs.BOM_UTF8).startswith(b"#!") and b"sdkpack bundle" in head


def header_hash(script: bytes) -> str:
    return hashlib.sha256(script.split(b"\n", GUARD_LINES)[-1]).hexdigest()


def header_variables(script: bytes) -> dict[str, str]:
    """The first value of each."""
    return dict(re.findall(r"(?m)^(\w+)=([\w.-]*)$", script.decode(errors="replace"))[::-1])


def parse_header(script: bytes, origin: object) -> VolumeHeader:
    if script.partition(b"\n")[0].endswith(b"\r"):
        raise IntegrityError(f"{origin} is altered: its line ends became CRLF", COPY_AGAIN)
    if script.startswith(codecs.BOM_UTF8 + b"#!"):
        raise IntegrityError(f"{origin} is altered: it was saved as text, with a BOM", COPY_AGAIN)
    if len(script) < HEADER_BYTES and script[:9] == b"#!/bin/sh"[: len(script)]:
        raise IntegrityError(
            f"{origin} is truncated in its header, at {len(script)} bytes", COPY_AGAIN
        )
    guard = script.split(b"\n")[:GUARD_LINES]
    if b"sdkpack bundle" not in script[:1024]:
        raise IntegrityError(
            f"{origin} is not a bundle or a patch{instead(script)}", "Check the path."
        )
    if header_hash(script).encode() not in guard[-1]:
        raise IntegrityError(f"{origin} is altered: its header is damaged", COPY_AGAIN)
    values = header_variables(script)
    try:
        if int(values["format"]) > FORMAT or values["kind"] not in _KINDS:
            raise SdkpackError(
                f"{origin} comes from a newer release of sdkpack, and needs its own installer",
                "Check its signature, then run `sh FILE --prefix DIR`.",
            )
        typed = {
            f.name: values[f.name] if f.type is str else int(values[f.name])
            for f in fields(VolumeHeader)
        }
        header = VolumeHeader(**typed)  # type: ignore[arg-type]
    except (KeyError, ValueError) as error:
        raise IntegrityError(f"{origin} is altered: its header is damaged", COPY_AGAIN) from error
    if not 1 <= header.volume <= header.volumes <= MAX_VOLUMES or header.share < 1:
        raise IntegrityError(f"{origin} is altered: its header is impossible", COPY_AGAIN)
    return header


class _MissingError(IntegrityError):
    pass


class Volume:
    """One file. Without a `stream` it is opened for each read, as a set may have hundreds."""

    def __init__(self, path: Path, stream: BinaryIO | None = None) -> None:
        self.path = path
        self._stream = stream
        self._lock = threading.Lock()
        self.header = parse_header(self.read_at(0, HEADER_BYTES), path)

    def read_at(self, offset: int, size: int) -> bytes:
        if self._stream is None:
            return b"".join(read_span(self.path, offset, size))
        with self._lock:
            self._stream.seek(offset)
            return self._stream.read(size)

    def check(self, quick: bool = False) -> None:
        """Refuses a volume of the wrong size and, unless `quick`, one that fails its own hash."""
        header = self.header
        size = self.path.stat().st_size
        expected = HEADER_BYTES + header.body_size(header.volume)
        if size != expected:
            state = "truncated" if size < expected else "altered"
            raise IntegrityError(f"{self.path} is {state}: {size} of {expected} bytes", COPY_AGAIN)
        if header.body_sha256 and not quick:
            chunks = (self.read_at(offset, CHUNK) for offset in range(HEADER_BYTES, size, CHUNK))
            if hash_chunks(chunks) != header.body_sha256:
                raise IntegrityError(f"{self.path} is altered: it fails its hash", COPY_AGAIN)


class VolumeSet:
    """All the volumes that belong with `given`, each checked. One error names every bad one.

    A volume is sought by its name and then, since media rename files, by its header.
    """

    def __init__(self, given: Volume, folders: Sequence[Path], quick: bool = False) -> None:
        self.header = given.header
        self._quick = quick
        self._given = given
        self._folders = [given.path.parent, *folders]
        self._volumes: dict[int, Volume] = {}
        numbers = range(1, self.header.volumes + 1)
        problems = dict(zip(numbers, in_parallel(self._admit_by_name, numbers), strict=True))
        if self.header.volumes == 1 and problems[1]:
            raise problems[1]
        if len(self._volumes) < len(numbers):
            self._admit_by_header(problems)
        if left := [
            error.message for n, error in problems.items() if error and n not in self._volumes
        ]:
            raise IntegrityError(
                f"{len(left)} of {self.header.volumes} volumes cannot be used:"
                + "".join(f"\n  {message}" for message in left),
                "Copy those again; a rebuild gives the same bytes. Volumes must be readable, "
                "beside this file or in a --volumes folder.",
            )

    @property
    def paths(self) -> list[Path]:
        return [self._volumes[number].path for number in sorted(self._volumes)]

    def _name_of(self, number: int) -> str:
        named = _NUMBERED.fullmatch(self._given.path.name)
        if not named:
            return f"volume {number}"
        return f"{named[1]}{number:03}-of-{self.header.volumes:03}{named[2]}"

    def _belongs(self, volume: Volume) -> bool:
        theirs = volume.header
        return (theirs.index_sha256, theirs.share) == (self.header.index_sha256, self.header.share)

    def _admit_by_name(self, number: int) -> IntegrityError | None:
        name = self._name_of(number)
        path = next(filter(Path.is_file, (folder / name for folder in self._folders)), None)
        try:
            if number == self.header.volume:
                volume = self._given
            elif path is None:
                raise _MissingError(f"{name} is missing")
            else:
                volume = Volume(path)
            if not self._belongs(volume):
                raise IntegrityError(f"{path} is foreign: it belongs to another set")
            if volume.header.volume != number:
                raise IntegrityError(f"{path} is misnamed: it holds volume {volume.header.volume}")
            volume.check(self._quick)
        except IntegrityError as error:
            return error
        self._volumes[number] = volume
        return None

    def _admit_by_header(self, problems: dict[int, IntegrityError | None]) -> None:
        for path in (path for folder in self._folders for path in sorted(folder.glob("*"))):
            try:
                volume = Volume(path) if is_bundle(path) else None
            except (SdkpackError, OSError):
                continue
            if volume and self._belongs(volume) and volume.header.volume not in self._volumes:
                try:
                    volume.check(self._quick)
                    self._volumes[volume.header.volume] = volume
                except IntegrityError as error:
                    if isinstance(problems[volume.header.volume], _MissingError):
                        problems[volume.header.volume] = error

    def read_at(self, offset: int, size: int) -> bytes:
        pieces = []
        while size > 0 and offset < self.header.stream_size:
            before, within = divmod(offset, self.header.share)
            volume = self._volumes[before + 1]
            piece = volume.read_at(HEADER_BYTES + within, min(size, self.header.share - within))
            if not piece:
                raise IntegrityError(f"{volume.path} shrank while it was read", COPY_AGAIN)
            pieces.append(piece)
            offset += len(piece)
            size -= len(piece)
        return b"".join(pieces)


class SpreadStream(Protocol):
    def read_at(self, offset: int, size: int) -> bytes: ...


class Window(io.RawIOBase):
    """A part of the stream, as a file of its own."""

    def __init__(self, volumes: SpreadStream, offset: int, size: int) -> None:
        self._volumes = volumes
        self._offset = offset
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._position
        data = self._volumes.read_at(
            self._offset + self._position, left if size < 0 else min(size, left)
        )
        self._position += len(data)
        return data

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def chunks(self) -> Iterator[bytes]:
        return read_chunks(self)
