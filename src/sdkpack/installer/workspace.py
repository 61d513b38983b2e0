"""A private folder beside the destination, so that finished work can be renamed into place."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.files import nearest_existing
from sdkpack.installer.locking import locked, try_lock

WORK_PREFIX = ".sdkpack-work-"


@contextmanager
def workspace(folder: Path) -> Iterator[Path]:
    """Yields an empty folder in `folder` and removes it, with any that a killed run left."""
    existing = nearest_existing(folder)
    work = folder / (WORK_PREFIX + secrets.token_hex(6))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _sweep(folder)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise SdkpackError(
            f"cannot write to {folder}: {error.strerror}", "Name another folder."
        ) from error
    try:
        with locked(work.with_suffix(".lock")):
            try:
                work.mkdir()
                yield work
            finally:
                shutil.rmtree(work, ignore_errors=True)
    finally:
        with suppress(OSError):  # rmdir takes only what we made and left empty
            for made in (folder.absolute(), *folder.absolute().parents):
                if made == existing:
                    break
                made.rmdir()


def _sweep(folder: Path) -> None:
    for name in {path.name.partition(".lock")[0] for path in folder.glob(f"{WORK_PREFIX}*")}:
        if release := try_lock(folder / f"{name}.lock"):
            shutil.rmtree(folder / name, ignore_errors=True)
            release()


@contextmanager
def scratch_file(content: bytes, near: Path) -> Iterator[Path]:
    """A small file for another program to read. Bare hosts may have no temp folder."""
    try:
        folder = tempfile.gettempdir()
    except OSError:
        folder = str(nearest_existing(near))
    with tempfile.NamedTemporaryFile(prefix=".sdkpack-", dir=folder) as stream:
        stream.write(content)
        stream.flush()
        yield Path(stream.name)
