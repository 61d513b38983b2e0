"""tar records with no trace of the host: fixed time, no owner, one format."""

import tarfile
import zlib
from contextlib import AbstractContextManager

from sdkpack.base.paths import parents
from sdkpack.model import Write
from sdkpack.tree.writer import EPOCH, FOLDER_MODE

_NUMBERS = b"%07o\x000000000\x000000000\0%011o\0" + b"%011o\0" % EPOCH
_REST = (bytes(tarfile.LENGTH_LINK) + tarfile.GNU_MAGIC).ljust(tarfile.BLOCKSIZE - 157, b"\0")
_FIXED_SUM = sum(b" " * 8 + _REST)


def _short_header(name: bytes, kind: bytes, mode: int, size: int) -> bytes:
    """tarfile's bytes, in a tenth of its time."""
    name += b"/" if kind == tarfile.DIRTYPE else b""
    start = name.ljust(tarfile.LENGTH_NAME, b"\0") + _NUMBERS % (mode, size)
    # Adler-32 holds one more than the sum of the bytes, if they are as few as these.
    checksum = (zlib.adler32(start) & 0xFFFF) - 1 + kind[0] + _FIXED_SUM
    return b"%b%06o\0 %b%b" % (start, checksum, kind, _REST)


class _Content:
    """A class, because contextlib's generators cost as much as the rest of a small file."""

    def __init__(self, write: Write, size: int) -> None:
        self._write = write
        self._size = size

    def __enter__(self) -> Write:
        return self._write

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self._write(bytes(-self._size % tarfile.BLOCKSIZE))


class TarWriter:
    def __init__(self, write: Write) -> None:
        self._write = write

    def file(self, path: str, mode: int, size: int) -> AbstractContextManager[Write]:
        self._header(path, tarfile.REGTYPE, mode, size)
        return _Content(self._write, size)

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
        info.type = kind
        info.mode = mode
        info.size = size
        info.linkname = target
        info.mtime = EPOCH
        # GNU headers hold names as bytes; libarchive refuses UTF-8 pax names in the C locale.
        self._write(info.tobuf(tarfile.GNU_FORMAT, "utf-8"))


class TreeTar(TarWriter):
    """Puts everything below `top`. Folders go in first, so that their modes are ours."""

    def __init__(self, write: Write, top: str) -> None:
        super().__init__(write)
        self._top = top
        self._folders = set[str]()

    def _header(self, path: str, kind: bytes, mode: int, size: int = 0, target: str = "") -> None:
        name = f"{self._top}/{path}"
        for folder in reversed([f for f in parents(name) if f not in self._folders]):
            self._folders.add(folder)
            super()._header(folder, tarfile.DIRTYPE, FOLDER_MODE)
        super()._header(name, kind, mode, size, target)
