"""Making, syncing and removing folders, to any depth."""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.threads import in_parallel

_READABLE = 0o755
_SHARED = stat.S_ISGID | stat.S_IWGRP
_SYNC_THREADS = 16  # the file system batches them
_WRITEBACK_BYTES = 8 << 20
# How a file system says that it does not have an operation.
REFUSALS = (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)


@contextmanager
def unless_refused() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in REFUSALS:
            raise


def set_mode(path: Path, mode: int) -> None:
    """FAT, CIFS and WSL drives may have no modes to set."""
    with unless_refused():
        path.chmod(mode)


def has_access(path: Path, mode: int) -> bool:
    return os.access(path, mode, effective_ids=os.access in os.supports_effective_ids)


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())


def make_folder(folder: Path) -> None:
    """A new folder that everyone can read, whatever the umask. Its group and ACL are inherited.

    The group can write to it if the folder above is set up for that, with setgid.
    """
    folder.mkdir()
    mode = stat.S_IMODE(folder.stat().st_mode)
    if (wanted := _opened(folder, mode) & ~stat.S_IWOTH) != mode:
        set_mode(folder, wanted)


def _opened(folder: Path, mode: int) -> int:
    is_shared = mode & stat.S_ISGID and folder.parent.stat().st_mode & _SHARED == _SHARED
    return mode | _READABLE | (_SHARED if is_shared else 0)


def remove_if_half_made(folder: Path) -> None:
    """A kill within `make_folder` leaves a folder that is empty, and closed to others."""
    with suppress(OSError):
        mode = folder.lstat().st_mode
        if mode != _opened(folder, mode):
            folder.rmdir()


def ensure_folder(folder: Path, make: Callable[[Path], None] = make_folder) -> None:
    """`folder` and those above it, with the names of the new ones on the disk."""
    folder = folder.absolute()
    absent = list(takewhile(lambda path: not path.is_dir(), (folder, *folder.parents)))
    for path in reversed(absent):
        try:
            make(path)
        except FileExistsError:
            if not path.is_dir():
                raise
        sync_folder(path.parent)


def ensure_own_folder(folder: Path) -> None:
    """The same for an output folder or a cache, which is as private as the user's umask says."""
    ensure_folder(folder, Path.mkdir)


@contextmanager
def tidying_new_folders(folder: Path, since: Path | None = None) -> Iterator[None]:
    """Afterwards removes `folder` and those above it, as far as they are new and empty.

    Those below `since` count as new.
    """
    existing = nearest_existing(since or folder)
    folder = folder.absolute()
    try:
        yield
    finally:
        with suppress(OSError):
            for made in takewhile(lambda path: path != existing, (folder, *folder.parents)):
                made.rmdir()


def descend(root: Path, strict: bool = True) -> Iterator[tuple[str, bool]]:
    """Every path below `root`, and whether it is a folder. Links are not followed.

    A folder comes before what it holds. Unless `strict`, one that cannot be read holds nothing.
    """
    pending = [""]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(root / folder) as children:
                found = [(folder + c.name, c.is_dir(follow_symlinks=False)) for c in children]
        except OSError:
            if strict:
                raise
            continue
        yield from found
        pending += (f"{path}/" for path, is_folder in found if is_folder)


def walk(root: Path) -> Iterator[str]:
    """Every path below `root` that is not a folder."""
    return (path for path, is_folder in descend(root) if not is_folder)


def remove_work(top: Path) -> None:
    """Remove a work folder of ours, as far as that can be done."""
    if top.is_symlink():
        return
    folders = [top]
    for path, is_folder in descend(top, strict=False):
        with suppress(OSError):
            if is_folder:
                folders.append(top / path)
            else:
                (top / path).unlink()
    for folder in reversed(folders):
        with suppress(OSError):
            folder.rmdir()


def sync_file(path: Path) -> None:
    handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class EarlyWriteback:
    """Has the disk take a file as it grows, so that the sync at the end waits for less."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._unsent = 0

    def write(self, chunk: bytes | memoryview) -> None:
        self._stream.write(chunk)
        self._unsent += len(chunk)
        if self._unsent >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            self._stream.flush()
            start = self._stream.tell() - self._unsent
            # Linux starts to write pages that it is told to drop, and keeps them as they are dirty.
            with suppress(OSError):
                os.posix_fadvise(self._stream.fileno(), start, self._unsent, os.POSIX_FADV_DONTNEED)
            self._unsent = 0


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` survive a power cut, where the file system can."""
    with unless_refused():
        sync_file(folder)


def sync_tree(root: Path) -> None:
    """Wait until every file and folder of `root` is on the disk."""

    def sync(found: tuple[str, bool]) -> None:
        name, is_folder = found
        if is_folder:
            sync_folder(root / name)
        elif not (root / name).is_symlink():
            sync_file(root / name)

    in_parallel(sync, descend(root), _SYNC_THREADS)
    sync_folder(root)
