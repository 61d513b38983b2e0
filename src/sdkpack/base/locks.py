"""A lock between processes that works across users, and where file locks do not."""

import errno
import os
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.folders import ensure_folder, make_folder

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

FOLDER_LOCK_TIMEOUT_S = 3600
_OWNERLESS_GRACE_S = 5
_REMOVAL_S = 0.2
_UNSUPPORTED = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, errno.EBADF}

Unlock = Callable[[], None]


@contextmanager
def locked(
    path: Path, waiting: Callable[[], None] = lambda: None, with_folder: bool = False
) -> Iterator[None]:
    """Hold the lock named `path`. `waiting` is called, repeatedly, while another has it.

    `with_folder` is for a lock whose folder the last holder may remove.
    """
    deadline = time.monotonic() + FOLDER_LOCK_TIMEOUT_S
    while (release := _try_in_folder(path) if with_folder else try_lock(path)) is None:
        # The kernel frees a file lock when its owner dies; nobody frees a remote host's folder.
        folder = _lock_folder(path)
        if time.monotonic() > deadline and folder.exists():
            raise SdkpackError(
                f"{folder} has been held for too long by {', '.join(_owners(folder))}",
                "If that process is gone, remove the folder and run again.",
            )
        waiting()
        time.sleep(0.05)
    try:
        yield
    finally:
        release()


def try_lock(path: Path) -> Unlock | None:
    """Take the lock if it is free, and return what releases it."""
    try:
        return _try_file_lock(path)
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
    with suppress(OSError):
        path.unlink()
    return _try_folder_lock(_lock_folder(path))


def _try_in_folder(path: Path) -> Unlock | None:
    try:
        ensure_folder(path.parent)
        return try_lock(path)
    except FileNotFoundError:
        return None


def _try_file_lock(path: Path) -> Unlock | None:
    if sys.platform == "win32":
        return _try_windows_lock(path)
    try:
        handle = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with suppress(OSError):
            os.fchmod(handle, 0o666)  # whatever our umask, the next user must open it too
    except PermissionError as denied:
        try:
            handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            raise denied from None
        except PermissionError:
            _break_if_closed(path)
            return None
    held = False
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder removes the file; a lock on the removed one guards nothing.
        held = os.path.samestat(os.fstat(handle), path.stat())
    except (BlockingIOError, FileNotFoundError):
        pass
    finally:
        if not held:
            os.close(handle)

    def release() -> None:
        with suppress(OSError):
            path.unlink()
        os.close(handle)

    return release if held else None


if sys.platform == "win32":

    def _try_windows_lock(path: Path) -> Unlock | None:
        try:
            handle = os.open(path, os.O_RDWR | os.O_CREAT)
        except PermissionError:
            time.sleep(_REMOVAL_S)  # the last holder may be removing it
            handle = os.open(path, os.O_RDWR | os.O_CREAT)
        try:
            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        except OSError as error:
            os.close(handle)
            if error.errno in (errno.EACCES, 0):  # wine gives no number
                return None
            raise

        def release() -> None:
            os.close(handle)
            with suppress(OSError):  # Windows keeps a file that the next holder has open
                path.unlink()

        return release


def _break_if_closed(path: Path) -> None:
    """A live holder opens its file to all at once, so this one's maker was killed."""
    with suppress(FileNotFoundError):
        if abs(time.time() - path.stat().st_mtime) > _OWNERLESS_GRACE_S:
            path.unlink()


def _lock_folder(path: Path) -> Path:
    return path.with_name(path.name + ".d")


def _owners(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _try_folder_lock(folder: Path) -> Unlock | None:
    me = f"{os.getpid()}@{socket.gethostname()}"
    try:
        make_folder(folder)
        (folder / me).touch()
    except FileExistsError:
        _break_if_abandoned(folder)
        return None
    except FileNotFoundError:
        if folder.parent.is_dir():
            return None
        raise
    if _owners(folder) != [me]:  # the folder was broken and made again under our feet
        (folder / me).unlink(missing_ok=True)
        return None
    return lambda: shutil.rmtree(folder, ignore_errors=True)


def _break_if_abandoned(folder: Path) -> None:
    # rmdir fails on a folder that has an owner, so a live lock is never removed.
    with suppress(OSError):
        owners = _owners(folder)
        dead = [owner for owner in owners if _is_dead(owner)]
        for owner in dead:
            (folder / owner).unlink()
        if dead or (not owners and time.time() - folder.stat().st_mtime > _OWNERLESS_GRACE_S):
            folder.rmdir()


def _is_dead(owner: str) -> bool:
    pid, _, host = owner.partition("@")
    if sys.platform == "win32" or host != socket.gethostname() or not pid.isdigit():
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return error.errno == errno.ESRCH
    return False
