"""A private folder beside the destination, so that finished work can be renamed into place."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import is_noexec
from sdkpack.base.folders import (
    ensure_own_folder,
    make_folder,
    nearest_existing,
    remove_work,
    tidying_new_folders,
)
from sdkpack.base.locks import locked, try_lock

WORK_PREFIX = ".sdkpack-work-"


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """Yields an empty folder in `folder` and removes it, with any that a killed run left."""
    work = folder / (WORK_PREFIX + secrets.token_hex(6))
    with tidying_new_folders(folder):
        try:
            ensure_own_folder(folder)
            _sweep(folder)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise SdkpackError(
                f"cannot write to {folder}: {error.strerror}", "Name another folder."
            ) from error
        with locked(work.with_suffix(".lock")):
            try:
                make_folder(work)
                yield work
            finally:
                remove_work(work)


def _sweep(folder: Path) -> None:
    for name in {path.name.partition(".lock")[0] for path in folder.glob(f"{WORK_PREFIX}*")}:
        with suppress(PermissionError):  # a colleague's
            if release := try_lock(folder / f"{name}.lock"):
                remove_work(folder / name)
                release()


def _temp_folder(near: Path) -> str:
    """Bare hosts may have no temp folder."""
    try:
        return tempfile.gettempdir()
    except OSError:
        return str(nearest_existing(near))


@contextmanager
def scratch_file(content: bytes, near: Path) -> Iterator[Path]:
    """A small file for another program to read."""
    with tempfile.NamedTemporaryFile(prefix=".sdkpack-", dir=_temp_folder(near)) as stream:
        stream.write(content)
        stream.flush()
        yield Path(stream.name)


@contextmanager
def scratch_folder(near: Path) -> Iterator[Path]:
    """For a small program, so not on a disk that is mounted noexec."""
    places = (_temp_folder(near), os.path.expanduser("~"), str(near.parent))
    usable = (p for p in places if os.access(p, os.W_OK) and not is_noexec(Path(p)))
    with tempfile.TemporaryDirectory(prefix=".sdkpack-", dir=next(usable, places[0])) as folder:
        yield Path(folder)
