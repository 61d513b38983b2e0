"""Writing a payload's files, each checked against its hash."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from typing import BinaryIO

from sdkpack.base.errors import IntegrityError
from sdkpack.base.streams import Chunk
from sdkpack.base.threads import in_parallel
from sdkpack.installer.payloads import FileStream
from sdkpack.tree.manifest import Entry

_THREADS = 2  # each holds a 128 MiB window


def unpack(
    streams: Sequence[FileStream], create: Callable[[Entry], AbstractContextManager[BinaryIO]]
) -> None:
    stop = threading.Event()

    def write_files(files: FileStream) -> None:
        with closing(files):
            for entry, chunks in files:
                with create(entry) as stream:
                    sha256 = _write(chunks, stream, stop)
                if stop.is_set():
                    return
                if sha256 != entry.sha256:
                    raise IntegrityError(
                        f"{entry.path} does not match the manifest", "Get the file again."
                    )

    in_parallel(write_files, streams, _THREADS, stop)


def _write(chunks: Iterable[Chunk], stream: BinaryIO, stop: threading.Event) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        if stop.is_set():
            break
        digest.update(chunk)
        stream.write(chunk)
        stream.flush()  # the payload may read it back
    return digest.hexdigest()
