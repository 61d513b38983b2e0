"""Reading a bundle's files. One stream of bytes is spread over one or more volumes.

Each volume is a shell script of HEADER_BYTES, then its share of the stream. The script's
variables say which share that is; docs/bundles.md describes them.
"""

import hashlib
import io
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from sdkpack.base.errors import IntegrityError, UsageError, check_format
from sdkpack.base.streams import CHUNK, hash_chunks, read_chunks, read_head
from sdkpack.base.threads import in_parallel

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FORMAT = 1
HEADER_BYTES = 8192
MAX_VOLUMES = 999
# The first lines check the rest of the header, and so are not part of its hash.
GUARD_LINES = 3
COPY_AGAIN = "Copy it again, in binary mode."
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
    return head.startswith(b"#!") and b"sdkpack bundle" in head


def header_hash(script: bytes) -> str:
    return hashlib.sha256(script.split(b"\n", GUARD_LINES)[-1]).hexdigest()


def header_variables(script: bytes) -> dict[str, str]:
    """The first value of each."""
    return dict(re.findall(r"(?m)^(\w+)=([\w.-]*)$", script.decode(errors="replace"))[::-1])


def parse_header(script: bytes, origin: object) -> VolumeHeader:
    if script.partition(b"\n")[0].endswith(b"\r"):
        raise IntegrityError(f"{origin} is altered: its line ends became CRLF", COPY_AGAIN)
    if len(script) < HEADER_BYTES and script[:9] == b"#!/bin/sh"[: len(script)]:
        raise IntegrityError(
            f"{origin} is truncated in its header, at {len(script)} bytes", COPY_AGAIN
        )
    guard = script.split(b"\n")[:GUARD_LINES]
    if b"sdkpack bundle" not in script[:1024]:
        raise IntegrityError(f"{origin} is not a bundle or a patch", "Check the path.")
    if header_hash(script).encode() not in guard[-1]:
        raise IntegrityError(f"{origin} is altered: its header is damaged", COPY_AGAIN)
    values = header_variables(script)
    try:
        check_format(int(values["format"]), FORMAT, origin)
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


class Volume:
    """One open file. It stays open, so a rename cannot swap it between check and use."""

    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        if not path.is_file():
            raise UsageError(f"{path} is not a file", "Check the path.")
        self.path = path
        self.stream: BinaryIO = cleanup.enter_context(path.open("rb", buffering=0))
        self._lock = threading.Lock()
        self.header = parse_header(self.read_at(0, HEADER_BYTES), path)

    def read_at(self, offset: int, size: int) -> bytes:
        with self._lock:
            self.stream.seek(offset)
            return self.stream.read(size)

    def check(self) -> None:
        """Refuses a volume of the wrong size or, if it is one of several, the wrong hash."""
        header = self.header
        size = os.fstat(self.stream.fileno()).st_size
        expected = HEADER_BYTES + header.body_size(header.volume)
        if size != expected:
            state = "truncated" if size < expected else "altered"
            raise IntegrityError(f"{self.path} is {state}: {size} of {expected} bytes", COPY_AGAIN)
        if header.body_sha256:
            chunks = (self.read_at(offset, CHUNK) for offset in range(HEADER_BYTES, size, CHUNK))
            if hash_chunks(chunks) != header.body_sha256:
                raise IntegrityError(f"{self.path} is altered: it fails its hash", COPY_AGAIN)


class VolumeSet:
    """All the volumes that belong with `given`, each checked. One error names every bad one."""

    def __init__(self, given: Volume, folders: Sequence[Path], cleanup: ExitStack) -> None:
        self.header = given.header
        self._volumes: dict[int, Volume] = {}

        def admit(number: int) -> IntegrityError | None:
            try:
                volume = (
                    given
                    if self.header.volumes == 1
                    else self._open(given, number, folders, cleanup)
                )
                volume.check()
            except IntegrityError as error:
                return error
            self._volumes[number] = volume
            return None

        problems = list(filter(None, in_parallel(admit, range(1, self.header.volumes + 1))))
        if problems and self.header.volumes == 1:
            raise problems[0]
        if problems:
            raise IntegrityError(
                f"{len(problems)} of {self.header.volumes} volumes cannot be used:"
                + "".join(f"\n  {problem.message}" for problem in problems),
                "Copy those again; a rebuild gives the same bytes. --volumes adds a folder.",
            )

    @property
    def paths(self) -> list[Path]:
        return [self._volumes[number].path for number in sorted(self._volumes)]

    def _open(
        self, given: Volume, number: int, folders: Sequence[Path], cleanup: ExitStack
    ) -> Volume:
        ours = self.header
        named = _NUMBERED.fullmatch(given.path.name)
        stem, suffix = named.groups() if named else (given.path.stem + ".", ".sh")
        name = f"{stem}{number:03}-of-{ours.volumes:03}{suffix}"
        candidates = (folder / name for folder in (given.path.parent, *folders))
        if (path := next(filter(Path.is_file, candidates), None)) is None:
            raise IntegrityError(f"{name} is missing")
        volume = Volume(path, cleanup)
        theirs = volume.header
        if (theirs.index_sha256, theirs.share) != (ours.index_sha256, ours.share):
            raise IntegrityError(f"{path} is foreign: it belongs to another set")
        if theirs.volume != number:
            raise IntegrityError(f"{path} is misnamed: it holds volume {theirs.volume}")
        return volume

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


class Window(io.RawIOBase):
    """A part of the stream, as a file of its own."""

    def __init__(self, volumes: VolumeSet, offset: int, size: int) -> None:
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
