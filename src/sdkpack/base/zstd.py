"""zstd under one name, whichever Python runs."""

import sys
from collections.abc import Iterator

from sdkpack.base.streams import CHUNK, Readable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["decoded", "zstd"]


def decoded(packed: Readable) -> Iterator[bytes]:
    """ZstdFile's layers of buffers would take as long again as the decoding."""
    decoder = zstd.ZstdDecompressor()
    while True:
        if decoder.eof:
            if not (data := decoder.unused_data or packed.read(CHUNK)):
                return
            decoder = zstd.ZstdDecompressor()
        elif not decoder.needs_input:
            data = b""
        elif not (data := packed.read(CHUNK)):
            raise EOFError("the zstd data ends early")
        yield decoder.decompress(data, CHUNK)
