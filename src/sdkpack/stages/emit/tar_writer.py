"""tar records with no trace of the host: fixed time, no owner, one format."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager

from sdkpack.installer.paths import parents
from sdkpack.installer.writer import EPOCH, FOLDER_MODE
from sdkpack.model import Write

_HEADER = b"%b%07o\x000000000\x000000000\0%011o\0%011o\0%b%b" + bytes(100) + tarfile.GNU_MAGIC


def _short_header(name: bytes, kind: bytes, mode: int, size: int) -> bytes:
    """tarfile's bytes, in a fifth of its time."""
    name += b"/" if kind == tarfile.DIRTYPE else b""
    fields = (name.ljust(tarfile.LENGTH_NAME, b"\0"), mode, size, EPOCH)
    checksum = b"%06o\0 " % sum(_HEADER % (*fields, b" " * 8, kind))
    return (_HEADER % (*fields, checksum, kind)).ljust(tarfile.BLOCKSIZE, b"\0")


class TarWriter:
    def __init__(self, write: Write) -> None:
        self._write = write

    @contextmanager
    def file(self, path: str, mode: int, size: int) -> Iterator[Write]:
        self._header(path, tarfile.REGTYPE, mode, size)
        yield self._write
        self._write(bytes(-size % tarfile.BLOCKSIZE))

    def whole_file(self, path: str, content: bytes, mode: int = 0o644) -> None:
        with self.file(path, mode, len(content)) as write:
            write(content)

    def link(self, path: str, target: str) -> None:
        self._header(path, tarfile.SYMTYPE, 0o777, target=target)

    def folder(self, path: str) -> None:
        self._header(path, tarfile.DIRTYPE, FOLDER_MODE)

    def end(self) -> None:
        self._write(bytes(2 * tarfile.BLOCKSIZE))

    def _header(self, path: str, kind: bytes, mode: int, size: int = 0, target: str = "") -> None:
        if len(name := path.encode()) < tarfile.LENGTH_NAME and size < 8**11 and not target:
            self._write(_short_header(name, kind, mode, size))
            return
        info = tarfile.TarInfo(path)
        info.type, info.mode, info.size, info.linkname, info.mtime = kind, mode, size, target, EPOCH
        # GNU headers hold names as bytes; libarchive refuses UTF-8 pax names in the C locale.
        self._write(info.tobuf(tarfile.GNU_FORMAT, "utf-8"))


class TreeTar(TarWriter):
    """Puts everything below `top`. Folders go in first, so that their modes are ours."""

    def __init__(self, write: Write, top: str) -> None:
        super().__init__(write)
        self._top, self._folders = top, set[str]()

    def _header(self, path: str, kind: bytes, mode: int, size: int = 0, target: str = "") -> None:
        name = f"{self._top}/{path}"
        for folder in reversed([f for f in parents(name) if f not in self._folders]):
            self._folders.add(folder)
            super()._header(folder, tarfile.DIRTYPE, FOLDER_MODE)
        super()._header(name, kind, mode, size, target)
