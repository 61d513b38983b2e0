"""Small file operations that every part needs done the same way."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.streams import CHUNK, hash_chunks, read_chunks
from sdkpack.base.threads import read_ahead

_READ_AHEAD_FROM = 64 * CHUNK


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        if os.fstat(stream.fileno()).st_size < _READ_AHEAD_FROM:
            return hash_chunks(read_chunks(stream), algorithm)
        with closing(read_ahead(read_chunks(stream), 4)) as chunks:
            return hash_chunks(chunks, algorithm)


def replace_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Give `path` this content in one step: a reader sees the old file or the new."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if folder.exists())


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


def is_noexec(path: Path) -> bool:
    if sys.platform == "win32":
        return False
    return bool(os.statvfs(nearest_existing(path)).f_flag & getattr(os, "ST_NOEXEC", 0))


def free_space(folder: Path) -> int:
    return shutil.disk_usage(nearest_existing(folder)).free


def _no_space(folder: Path, needed: int) -> SdkpackError:
    return SdkpackError(
        f"not enough space in {folder}: about {human_size(needed)} ({needed} bytes) is needed "
        f"and {human_size(free_space(folder))} is free",
        "Free some space, raise the quota or choose a folder on a larger disk, then run again.",
    )


def require_space(folder: Path, needed: int) -> None:
    if needed > free_space(folder):
        raise _no_space(folder, needed)


@contextmanager
def explain_full_disk(folder: Path, needed: int) -> Iterator[None]:
    """Turn a full disk or quota into an error that names the folder and the need."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _no_space(folder, needed) from error
        raise


def sync_folder(folder: Path) -> None:
    """Make the names in `folder` survive a power cut, where the file system can."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def walk(root: Path) -> Iterator[str]:
    """Every path below `root` that is not a folder. Links are not followed."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(root / folder) as children:
            for child in children:
                if child.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}{child.name}/")
                else:
                    yield folder + child.name


def remove_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
