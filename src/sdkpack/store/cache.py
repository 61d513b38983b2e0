"""The download cache. A file's name in it is its SHA-256, and it gets that name only when true.

    format           the layout's version
    blobs/SHA256     whole files
    partial/         unfinished downloads and their locks
    urls/            what was last found for a file that has no pin, by its MD5, URL or name
    memos/USER/      what lets a user's rebuild skip work; safe to delete

New folders copy the permissions of the cache's own, so a shared folder stays shared.
"""

import getpass
import hashlib
import os
import re
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, check_format
from sdkpack.base.files import explain_full_disk, replace_file, require_space
from sdkpack.base.folders import ensure_own_folder, set_mode, sync_file, sync_folder
from sdkpack.base.locks import locked, try_lock
from sdkpack.base.streams import hash_chunks, read_chunks, tapped
from sdkpack.model import Blob

FORMAT = 1
_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Cached:
    sha256: str
    path: Path
    size: int


def _user() -> str:
    return str(os.getuid()) if hasattr(os, "getuid") else getpass.getuser()


def _text_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        with suppress(FileNotFoundError, NotADirectoryError):
            text = (root / "format").read_text(errors="replace").strip()
            check_format(int(text) if text.isdecimal() else None, FORMAT, f"the cache {root}")

    def find(self, blob: Blob) -> Cached | None:
        """The cached file for `blob`, by name alone: hash it before trusting it."""
        if blob.hashes:
            return next(filter(None, map(self.get, blob.hashes)), None)
        return self.imported_for(blob) or self.get(self.noted(blob.key))

    def imported_for(self, blob: Blob) -> Cached | None:
        """The file that a user has vouched for, for a blob that has no SHA-256."""
        return self.get(self.noted(f"imported {blob.key}"))

    def note_import(self, blob: Blob, sha256: str) -> None:
        self.note(f"imported {blob.key}", sha256)

    def noted(self, key: str) -> str:
        with suppress(OSError, ValueError):
            return (self.root / "urls" / _text_hash(key)).read_text("utf-8")
        return ""

    def note(self, key: str, text: str) -> None:
        replace_file(self._folder("urls") / _text_hash(key), text.encode())

    def get(self, sha256: str) -> Cached | None:
        path = self.root / "blobs" / sha256
        if _SHA256.fullmatch(sha256) and path.is_file():
            return Cached(sha256, path, path.stat().st_size)
        return None

    @property
    def scratch(self) -> Path:
        return self._folder("partial")

    def entries(self) -> list[Cached]:
        return list(
            filter(None, (self.get(path.name) for path in sorted(self.root.glob("blobs/*"))))
        )

    @contextmanager
    def claim(self, blob: Blob, waiting: Callable[[], None]) -> Iterator[Path]:
        """Exclude others from fetching `blob`; yields this user's place for the unfinished file."""
        with self._claim(blob.sha256 or _text_hash(blob.key), waiting) as partial:
            yield partial

    @contextmanager
    def _claim(self, key: str, waiting: Callable[[], None]) -> Iterator[Path]:
        folder = self._folder("partial")
        with locked(folder / f"{key}.lock", waiting):
            yield folder / f"{key}.{_user()}"

    def unfinished(self, blob: Blob) -> Path:
        """Where this user's download of a pinned file grows."""
        return self.root / "partial" / f"{blob.sha256}.{_user()}"

    def admit(self, finished: Path, sha256: str) -> Cached:
        """Move in a file that the caller has hashed."""
        set_mode(finished, 0o644)
        sync_file(finished)
        path = finished.replace(self._folder("blobs") / sha256)
        sync_folder(path.parent)
        return Cached(sha256, path, path.stat().st_size)

    def copy_in(self, source: Path, sha256: str) -> Cached:
        size = source.stat().st_size
        with self._claim(sha256, lambda: None) as partial, explain_full_disk(self.root, size):
            require_space(self.root, size)
            try:
                with source.open("rb") as stream, partial.open("wb") as copy:
                    copied = hash_chunks(tapped(read_chunks(stream), copy.write))
                if copied != sha256:
                    raise IntegrityError(f"{source} changed while it was read", "Run again.")
                return self.admit(partial, sha256)
            finally:
                partial.unlink(missing_ok=True)

    def prune_partial(self, dry_run: bool) -> int:
        """Remove unfinished downloads that nobody is working on; returns their bytes."""
        freed = 0
        for path in sorted(self.root.glob("partial/*")):
            key, _, owner = path.name.partition(".")
            if (
                not key
                or owner.startswith("lock")
                or not (release := try_lock(path.with_name(f"{key}.lock")))
            ):
                continue
            with suppress(OSError):
                size = sum(p.stat().st_size for p in (path, *path.rglob("*")) if p.is_file())
                if not dry_run:
                    (shutil.rmtree if path.is_dir() else os.unlink)(path)
                freed += size
            release()
        return freed

    def read_memo(self, key: str) -> bytes | None:
        try:
            with self._memo_path(key).open("rb") as stream:
                # Another user of a shared cache cannot vouch for our files.
                ours = not hasattr(os, "getuid") or os.fstat(stream.fileno()).st_uid == os.getuid()
                digest = stream.read(hashlib.sha256().digest_size)
                content = stream.read()
                return content if ours and hashlib.sha256(content).digest() == digest else None
        except OSError:
            return None

    def _memo_path(self, key: str) -> Path:
        return self.root / "memos" / _user() / _text_hash(key)

    def write_memo(self, key: str, content: bytes) -> None:
        """Memos only save time, so a cache that cannot take one is no error."""
        path = self._memo_path(key)
        with suppress(OSError, SdkpackError):
            self._folder("memos")
            path.parent.mkdir(mode=0o700, exist_ok=True)
            replace_file(path, hashlib.sha256(content).digest() + content, 0o600)

    def prune_memos(self, dry_run: bool) -> int:
        """Remove every memo that this user may; returns their bytes."""
        freed = 0
        for path in self.root.glob("memos/*/*"):
            with suppress(OSError):
                size = path.stat().st_size
                if not dry_run:
                    path.unlink()
                freed += size
        return freed

    def _mark_format(self) -> None:
        path = self.root / "format"
        try:
            if not path.exists():
                replace_file(path, f"{FORMAT}\n".encode())
        except PermissionError:
            # Another download may have come first: Windows and sticky folders refuse to replace.
            if not path.exists():
                raise

    def _folder(self, name: str) -> Path:
        folder = self.root / name
        try:
            if not folder.is_dir():
                ensure_own_folder(self.root)
                # Renamed into place, so that nobody meets it before it has its permissions.
                draft = self.root / f".{name}.{secrets.token_hex(6)}"
                draft.mkdir()
                set_mode(draft, stat.S_IMODE(self.root.stat().st_mode))
                try:
                    if not folder.is_dir():
                        draft.rename(folder)
                except OSError:
                    if not folder.is_dir():
                        raise
                with suppress(FileNotFoundError):
                    draft.rmdir()
                sync_folder(self.root)
            self._mark_format()
        except OSError as error:
            raise SdkpackError(
                f"cannot write to the cache {self.root}: {error.strerror}",
                "Make it writable, or name another folder with --cache.",
            ) from error
        return folder
