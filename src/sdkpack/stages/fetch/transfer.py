"""One unfinished file in the cache, and the ways in which filling it can fail."""

import hashlib
import threading
from collections.abc import Iterable
from pathlib import Path

from sdkpack.archives import HEAD_BYTES, web_page_title
from sdkpack.base.files import hash_file, human_size, require_space
from sdkpack.base.sniff import instead
from sdkpack.base.streams import read_chunks, read_head
from sdkpack.model import Advance, Blob, Chunk, IntegrityError, SdkpackError

MAX_UNANNOUNCED_BYTES = 16 << 30


class CancelledError(Exception):
    """Another download failed, or the user pressed Ctrl-C."""


class Transfer:
    """Appends to a partial file, hashing as it goes. What an earlier run left is kept."""

    def __init__(self, blob: Blob, path: Path, advance: Advance, stop: threading.Event) -> None:
        self.blob = blob
        self.path = path
        self.stop = stop
        self.size = 0
        self._advance = advance
        self._digest = hashlib.sha256()
        if blob.sha256 is None:
            self.restart()  # with no pin, nothing could tell a stale start from a good one
        elif path.exists():
            self._count_existing()

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    @property
    def complete(self) -> bool:
        return self.sha256 in self.blob.hashes

    def restart(self) -> None:
        self.path.unlink(missing_ok=True)
        self._advance(-self.size)
        self.size = 0
        self._digest = hashlib.sha256()

    def adopt(self, finished: Path) -> None:
        """Take a file that another program downloaded."""
        self.restart()
        finished.replace(self.path)
        self._count_existing()

    def append(self, chunks: Iterable[Chunk], origin: str, announced: int | None = None) -> None:
        """`announced` is the whole file's size, by the word of its server or its disk."""
        expected = self.blob.exact_size
        limit = max(announced or 0, 2 * (self.blob.size or 0), MAX_UNANNOUNCED_BYTES)
        require_space(self.path.parent, (announced or 0) - self.size)
        with self.path.open("ab") as stream:
            for chunk in chunks:
                if self.size == 0:
                    refuse_web_page(bytes(chunk[:HEAD_BYTES]), origin)
                if expected is not None and self.size + len(chunk) > expected:
                    raise IntegrityError(f"{origin} has more than the pinned {expected} bytes")
                if expected is None and self.size + len(chunk) > limit:
                    raise IntegrityError(
                        f"{origin} does not end: it is past {human_size(limit)}, the limit for a "
                        "file whose size neither the table nor the server gives"
                    )
                stream.write(chunk)
                self._count(chunk)

    def confirm(self, origin: str) -> None:
        if self.blob.md5 and self.size and (md5 := hash_file(self.path, "md5")) != self.blob.md5:
            raise IntegrityError(
                f"{origin} is altered: its MD5 is {md5}, but the vendor's is {self.blob.md5}"
                + self._what_came()
            )
        if self.complete or (self.blob.sha256 is None and self.size):
            return
        expected = self.blob.exact_size
        if not self.size or (expected is not None and self.size < expected):
            raise IntegrityError(
                f"{origin} is truncated, {self.size} of {expected or 'more'} bytes"
                + (instead(read_head(self.path, HEAD_BYTES)) if self.size else "")
            )
        raise IntegrityError(
            f"{origin} is altered: its sha256 is {self.sha256}, "
            f"but the pin is {' or '.join(self.blob.hashes)}{self._what_came()}"
        )

    def _what_came(self) -> str:
        return f"; it has {self.size} bytes{instead(read_head(self.path, HEAD_BYTES))}"

    def pause(self, seconds: float) -> None:
        if self.stop.wait(seconds):
            raise CancelledError

    def _count_existing(self) -> None:
        with self.path.open("rb") as stream:
            for chunk in read_chunks(stream):
                self._count(chunk)

    def _count(self, chunk: Chunk) -> None:
        if self.stop.is_set():
            raise CancelledError
        self._digest.update(chunk)
        self.size += len(chunk)
        self._advance(len(chunk))


class NotHereError(SdkpackError):
    """This location does not give the file, and asking again will not help."""


def refuse_web_page(head: bytes, origin: str) -> None:
    if title := web_page_title(head):
        raise IntegrityError(f'got a web page ("{title}") from {origin}')
