"""Small file operations that every part needs done the same way."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.folders import nearest_existing, set_mode, sync_folder
from sdkpack.base.streams import CHUNK, hash_chunks, read_chunks
from sdkpack.base.threads import read_ahead

_READ_AHEAD_FROM = 64 * CHUNK
_DRAFT = re.compile(r"\..+\.[0-9a-f]{12}\.part")
_FEW_INODES = 100


def hash_file(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as stream:
        if os.fstat(stream.fileno()).st_size < _READ_AHEAD_FROM:
            return hash_chunks(read_chunks(stream), algorithm)
        with closing(read_ahead(read_chunks(stream), 4)) as chunks:
            return hash_chunks(chunks, algorithm)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name[:60]}.{secrets.token_hex(6)}.part")


def remove_drafts(folder: Path) -> None:
    """Those that a killed run left. The caller holds the folder's lock."""
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            (folder / name).unlink()


def set_aside(path: Path, why: str = "changed") -> Path:
    """Free a name, and keep what had it."""
    names = (path.with_name(f"{path.name}.{why}-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def replace_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Give `path` this content in one step: a reader sees the old file or the new."""
    draft = draft_of(path)
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            set_mode(draft, mode)
            os.fsync(stream.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 100 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def is_noexec(path: Path) -> bool:
    if sys.platform == "win32":
        return False
    return bool(os.statvfs(nearest_existing(path)).f_flag & getattr(os, "ST_NOEXEC", 0))


def free_space(folder: Path) -> int:
    return shutil.disk_usage(nearest_existing(folder)).free


def _has_few_inodes(folder: Path) -> bool:
    if sys.platform == "win32":
        return False
    disk = os.statvfs(nearest_existing(folder))
    return disk.f_files > 0 and disk.f_favail < _FEW_INODES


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
        if error.errno == errno.EDQUOT:
            raise SdkpackError(
                f"not enough space in {folder}: a quota of bytes or of files is used up; "
                f"about {human_size(needed)} ({needed} bytes) is needed",
                "Remove some files, have the quota raised or choose another disk, then run again.",
            ) from error
        if error.errno == errno.ENOSPC and _has_few_inodes(folder):
            raise SdkpackError(
                f"not enough space in {folder}: its file system is out of inodes",
                "It can take no more files, whatever their size. Remove some, or choose another "
                "disk; `df -i` shows the count.",
            ) from error
        if error.errno == errno.ENOSPC:
            raise _no_space(folder, needed) from error
        raise
