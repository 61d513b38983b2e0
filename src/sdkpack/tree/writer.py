"""The one writer through which archive members reach a disk."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import require_space
from sdkpack.base.folders import REFUSALS, make_folder, set_mode
from sdkpack.base.paths import clean_path, follow, parents

# 2020-01-01. Every file in an archive has this time, so that no clock reaches the bytes.
EPOCH = 1577836800
FOLDER_MODE = 0o755
_CHECK_SPACE_FROM = 1 << 20


def normal_mode(mode: int) -> int:
    """Everyone reads, the owner writes, and a program runs for all. No setuid."""
    return 0o755 if mode & 0o111 else 0o644


def make_link(path: Path, target: str) -> None:
    """In a folder that we have just written to, so that a refusal is the file system's."""
    try:
        path.symlink_to(target)
    except OSError as error:
        if error.errno not in REFUSALS:
            raise
        raise SdkpackError(
            f"cannot make {path}: its file system has no symbolic links, which a toolkit needs",
            "Choose a folder on another disk. This one can hold bundles, archives and channels.",
        ) from error


class TreeWriter:
    """Fills a new folder. Nothing is overwritten and nothing lands outside it.

    Links are held back until `finish`, so no write can pass through one. Several threads may
    write files at once.
    """

    def __init__(self, root: Path, date: int | None = None) -> None:
        """Files bear the time of their writing, unless a `date` is given."""
        self.root = root
        self._date = date
        self._folders: set[str] = set()
        self._links: dict[str, str] = {}
        self._lock = threading.Lock()
        make_folder(root)

    @contextmanager
    def file(self, path: str, mode: int, size: int) -> Iterator[BinaryIO]:
        if size >= _CHECK_SPACE_FROM:
            require_space(self.root.parent, size)
        with self._creating(path) as destination, destination.open("xb") as stream:
            yield stream
        set_mode(destination, normal_mode(mode))
        if self._date:
            os.utime(destination, (self._date, self._date))

    def share(self, path: str, source: Path) -> bool:
        """Hard-link a file of another tree. False where the file system cannot."""
        with self._creating(path) as destination:
            try:
                os.link(source, destination)
            except FileExistsError:
                raise
            except OSError:
                return False
        return True

    def link(self, path: str, target: str) -> None:
        self._links[clean_path(path)] = target

    def finish(self) -> None:
        for path in self._links:
            follow(path, self._links)
        for path, target in self._links.items():
            with self._creating(path) as destination:
                make_link(destination, target)

    @contextmanager
    def _creating(self, path: str) -> Iterator[Path]:
        path = clean_path(path)
        try:
            # mkdir refuses whatever is there already, so each folder is one that we made.
            with self._lock:
                absent = list(takewhile(lambda name: name not in self._folders, parents(path)))
                for folder in reversed(absent):
                    make_folder(self.root / folder)
                    self._folders.add(folder)
            yield self.root / path
        except FileExistsError as error:
            raise SdkpackError(
                f"cannot write {path}: that name, or a folder above it, is already taken",
                "If the disk ignores letter case, use one that does not.",
            ) from error
