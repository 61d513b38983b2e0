"""Reading a squashfs image through unsquashfs, with no mount and nothing written to a disk."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sdkpack.base.streams import read_chunks, read_head
from sdkpack.images.squashfs_tools import ToolProcess, find_tool
from sdkpack.model import IntegrityError, Member, Members

_MAGIC = b"hsqs"
_SUPERBLOCK_BYTES = 96
_BYTES_USED = struct.Struct("<40xQ")
# Its caches would take 512 MiB.
_LITTLE_MEMORY = ("-data-queue", "16", "-frag-queue", "16", "-processors", "2")
_NAME_BYTES_PER_COMMAND = 64 << 10
# A row of `unsquashfs -lln`. In place of a size, a device has two numbers.
_ROW = re.compile(rb"(\S)(\S{9}) \d+/\d+ +(?:\d+, *)?(\d+) \S+ \S+ /?(.*)")
_SET_ID_BITS = {2: 0o4000, 5: 0o2000}  # by their place in rwxrwxrwx
_COPY_AGAIN = "Copy or build it again."


def is_squashfs(path: Path) -> bool:
    return read_head(path, len(_MAGIC)) == _MAGIC


class SquashfsImage:
    """Use it within `errors_about`."""

    def __init__(self, path: Path) -> None:
        _require_whole(path)
        self._path = str(path.absolute())  # so that no name is taken for an option
        self._tool = find_tool(
            "unsquashfs", "reading a squashfs image", "Or mount it, and name the mount point."
        )

    def listing(self) -> list[Member]:
        """Everything but folders, without content."""
        arguments = [*_LITTLE_MEMORY, "-lln", "-dest", "", self._path]
        with self._tool.start_for_reading(arguments) as unsquashfs:
            rows = unsquashfs.pipe.read().split(b"\n")
            _require_success(unsquashfs)
        members = (_member_of(row) for row in rows if row)
        return [member for member in members if member.kind != "folder"]

    def members(self, listed: Sequence[Member]) -> Members:
        """Those of the `listing`, with their content."""
        for batch in _batches([member for member in listed if member.kind == "file"]):
            yield from self._files(batch)
        yield from (member for member in listed if member.kind != "file")

    def _files(self, files: Sequence[Member]) -> Members:
        # As bytes, because the image's names are UTF-8 whatever the locale is.
        names = [os.fsdecode(b"/" + file.path.encode(errors="surrogateescape")) for file in files]
        arguments = [*_LITTLE_MEMORY, "-no-wildcards", "-cat", self._path, *names]
        with self._tool.start_for_reading(arguments) as unsquashfs:
            for file in files:
                content = _next_file(unsquashfs, file)
                yield replace(file, content=content)
                for _ in content:  # what the caller left unread
                    pass
            if unsquashfs.pipe.read(1):
                raise IntegrityError("damaged: its files are longer than it says", _COPY_AGAIN)
            _require_success(unsquashfs)


def _require_whole(path: Path) -> None:
    superblock = read_head(path, _SUPERBLOCK_BYTES)
    if len(superblock) < _SUPERBLOCK_BYTES:
        raise IntegrityError("truncated: it ends within its header", _COPY_AGAIN)
    (used,) = _BYTES_USED.unpack_from(superblock)
    size = path.stat().st_size
    if size < used:
        raise IntegrityError(f"truncated: it has {size} of its {used} bytes", _COPY_AGAIN)


def _require_success(unsquashfs: ToolProcess) -> None:
    if why := unsquashfs.failure():
        raise IntegrityError(f"unsquashfs cannot read it: {why}", _COPY_AGAIN)


def _next_file(unsquashfs: ToolProcess, file: Member) -> Iterator[bytes]:
    missing = file.size
    for chunk in read_chunks(unsquashfs.pipe, file.size):
        missing -= len(chunk)
        yield chunk
    if missing:
        _require_success(unsquashfs)
        raise IntegrityError("damaged: its files are shorter than it says", _COPY_AGAIN)


def _batches(files: Sequence[Member]) -> Iterator[list[Member]]:
    """As many as fit on a command line."""
    batch: list[Member] = []
    length = 0
    for file in files:
        batch.append(file)
        length += len(file.path)
        if length >= _NAME_BYTES_PER_COMMAND:
            yield batch
            batch = []
            length = 0
    if batch:
        yield batch


def _member_of(row: bytes) -> Member:
    match = _ROW.fullmatch(row)
    if not match:
        raise IntegrityError(f"unsquashfs lists {row[:200]!r}, which is no file", _COPY_AGAIN)
    kind, permissions, size, name = match.groups()
    if kind == b"l":
        # A link's size is the length of its target, which may itself hold an arrow.
        start = len(name) - int(size)
        path = name[:start].removesuffix(b" -> ")
        return Member(_text(path), "link", target=_text(name[start:]))
    if kind == b"-":
        return Member(_text(name), "file", _mode(permissions.decode()), int(size))
    return Member(_text(name), "folder" if kind == b"d" else "special")


def _text(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _mode(permissions: str) -> int:
    mode = 0
    for place, letter in enumerate(permissions):
        if letter.islower():
            mode |= 0o400 >> place
        if letter in "sS":
            mode |= _SET_ID_BITS[place]
    return mode
