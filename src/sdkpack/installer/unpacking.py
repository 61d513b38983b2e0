"""Writing a cargo's files, each checked against its hash."""

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, closing
from typing import BinaryIO

from sdkpack.base.errors import IntegrityError
from sdkpack.base.folders import EarlyWriteback
from sdkpack.base.streams import Chunk, hash_chunks
from sdkpack.base.threads import in_parallel, read_ahead
from sdkpack.installer.cargo import FileStream
from sdkpack.tree.manifest import Entry

_THREADS = 2  # each holds a 128 MiB window
_LARGE_FILE = 8 << 20


def unpack(
    streams: Sequence[FileStream], create: Callable[[Entry], AbstractContextManager[BinaryIO]]
) -> None:
    stop = threading.Event()

    def write_files(files: FileStream) -> None:
        with closing(files):
            for entry, chunks in files:
                with create(entry) as stream:
                    written = _written(chunks, stream, stop)
                    if entry.size >= _LARGE_FILE:
                        written = read_ahead(written, 4)  # so that it is hashed on another core
                    with closing(written):
                        sha256 = hash_chunks(written)
                if stop.is_set():
                    return
                if sha256 != entry.sha256:
                    raise IntegrityError(
                        f"{entry.path} does not match the manifest", "Get the file again."
                    )

    in_parallel(write_files, streams, _THREADS, stop)


def _written(
    chunks: Iterable[Chunk], stream: BinaryIO, stop: threading.Event
) -> Generator[Chunk, None, None]:
    output = EarlyWriteback(stream)
    for chunk in chunks:
        if stop.is_set():
            return
        output.write(chunk)
        stream.flush()  # the cargo may read it back
        yield chunk
