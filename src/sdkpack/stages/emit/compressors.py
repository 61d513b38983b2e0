"""Threaded compression whose bytes do not depend on the number of threads."""

import zlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from sdkpack.model import Chunk, Write, zstd

ZSTD_LEVELS = {"fast": 1, "balanced": 2, "small": 9}
# Long matches are sought at one place in 2^N. At low levels that search is half of the time.
_LONG_MATCH_SPACING = {"fast": 10, "balanced": 8}
GZIP_LEVELS = {"fast": 1, "balanced": 6, "small": 9}
# conda, micromamba and rattler all refuse a larger window.
WINDOW_LOG = 27
_GZIP_BLOCK = 4 << 20
_GATHERED = 256 << 10


class Zstd:
    """Each `flush` ends a frame."""

    def __init__(self, compression: str, jobs: int, checksum: bool = True, level: int = 0) -> None:
        """A `level` takes the place of the compression's usual one."""
        parameter = zstd.CompressionParameter
        options: dict[int, int] = {
            parameter.compression_level: level or ZSTD_LEVELS[compression],
            parameter.enable_long_distance_matching: 1,
            parameter.window_log: WINDOW_LOG,
            parameter.checksum_flag: int(checksum),
            parameter.nb_workers: max(1, jobs),  # 0 would give other bytes
        }
        if spacing := _LONG_MATCH_SPACING.get(compression):
            options[parameter.ldm_hash_rate_log] = spacing
            options[parameter.ldm_hash_log] = WINDOW_LOG - spacing
            # Fewer candidates, and no overlap between the workers' shares, cost 0.5% of the size.
            options[parameter.ldm_bucket_size_log] = 1
            options[parameter.overlap_log] = 1
        self._options = options
        self._compressor = zstd.ZstdCompressor(options=options)
        self._output: Write | None = None
        self._small = bytearray()  # each call gives up the interpreter lock, so few is quick

    def write(self, output: Write, chunk: Chunk) -> None:
        if output != self._output:
            self.flush()
            self._output = output
        if len(self._small) + len(chunk) <= _GATHERED:
            self._small += chunk
            return
        output(self._compressor.compress(self._small))
        output(self._compressor.compress(chunk))
        self._small.clear()

    def flush(self, leave_open: bool = False) -> None:
        """With `leave_open`, the output gets all the frame's blocks, but none that ends it."""
        if self._output is None:
            return
        self._output(self._compressor.compress(self._small))
        self._small.clear()
        if leave_open:
            self._output(self._compressor.flush(zstd.ZstdCompressor.FLUSH_BLOCK))
            self._compressor.flush(zstd.ZstdCompressor.FLUSH_FRAME)
        else:
            self._output(self._compressor.flush(zstd.ZstdCompressor.FLUSH_FRAME))
        self._output = None

    def shrink(self) -> None:
        """Between frames: gives the window's memory back."""
        self._compressor = zstd.ZstdCompressor(options=self._options)


class Gzip:
    """One stream, as a row of gzip members that are compressed side by side."""

    def __init__(self, compression: str, jobs: int, pool: ThreadPoolExecutor | None = None) -> None:
        self._level = GZIP_LEVELS[compression]
        self._jobs = jobs
        self._pool = pool or ThreadPoolExecutor(jobs)
        self._pending: deque[tuple[Write, Future[bytes]]] = deque()
        self._block = bytearray()
        self._output: Write | None = None

    def write(self, output: Write, chunk: Chunk) -> None:
        self._output = output
        self._block += chunk
        while len(self._block) >= _GZIP_BLOCK:
            self._submit(output)
            self._drain(keep=self._jobs)

    def flush(self) -> None:
        if self._output is not None and self._block:
            self._submit(self._output)
        self._drain(keep=0)

    def _submit(self, output: Write) -> None:
        block = bytes(self._block[:_GZIP_BLOCK])
        del self._block[:_GZIP_BLOCK]
        self._pending.append((output, self._pool.submit(gzip_member, block, self._level)))

    def _drain(self, keep: int) -> None:
        while len(self._pending) > keep:
            output, packed = self._pending.popleft()
            output(packed.result())


def gzip_member(content: bytes, level: int) -> bytes:
    # zlib, because isal's bytes depend on the processor. Byte 9 would name the host's system.
    packed = zlib.compress(content, level, wbits=31)
    return packed[:9] + b"\xff" + packed[10:]
