"""The one writer through which archive members reach a disk."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import require_space, sync_folder
from sdkpack.base.paths import clean_path, follow, parents
from sdkpack.base.threads import in_parallel

# 2020-01-01. Every packaged file has this time, so that no clock reaches the bytes.
EPOCH = 1577836800
FOLDER_MODE = 0o755
_CHECK_SPACE_FROM = 1 << 20
_SYNC_THREADS = 16


def normal_mode(mode: int) -> int:
    """Everyone reads, the owner writes, and a program runs for all. No setuid."""
    return 0o755 if mode & 0o111 else 0o644


class TreeWriter:
    """Fills a new folder. Nothing is overwritten and nothing lands outside it.

    Links are held back until `finish`, so no write can pass through one. Several threads may
    write files at once.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: set[str] = set()
        self._links: dict[str, str] = {}
        self._written: list[Path] = []
        self._lock = threading.Lock()
        root.mkdir()
        root.chmod(FOLDER_MODE)

    @contextmanager
    def file(self, path: str, mode: int, size: int) -> Iterator[BinaryIO]:
        if size >= _CHECK_SPACE_FROM:
            require_space(self.root.parent, size)
        with self._creating(path) as destination, destination.open("xb") as stream:
            yield stream
        destination.chmod(normal_mode(mode))
        os.utime(destination, (EPOCH, EPOCH))
        self._written.append(destination)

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
                destination.symlink_to(target)

    def sync(self) -> None:
        """Wait until all is on the disk. Many at once, because the file system batches them."""
        in_parallel(_sync_file, self._written, _SYNC_THREADS)
        in_parallel(sync_folder, [self.root / f for f in ("", *self._folders)], _SYNC_THREADS)

    @contextmanager
    def _creating(self, path: str) -> Iterator[Path]:
        path = clean_path(path)
        try:
            # mkdir refuses whatever is there already, so each folder is one that we made.
            with self._lock:
                for folder in reversed([f for f in parents(path) if f not in self._folders]):
                    (self.root / folder).mkdir()
                    (self.root / folder).chmod(FOLDER_MODE)
                    self._folders.add(folder)
            yield self.root / path
        except FileExistsError as error:
            raise SdkpackError(
                f"cannot write {path}: that name, or a folder above it, is already taken",
                "If the disk ignores letter case, use one that does not.",
            ) from error


def _sync_file(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())
