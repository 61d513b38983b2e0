"""Many tar archives that grow in turns, each as one zstd frame, from one compressor.

pixi reads only the first frame of a package's archive, and a compressor for each package would
hold a 128 MiB window each. So every turn is compressed as if it were a frame of its own, and its
blocks are appended to the archive's one frame. The layouts are those of RFC 8878, section 3.1.1.
"""

import tarfile

from sdkpack.model import Chunk, Write
from sdkpack.stages.emit.compressors import WINDOW_LOG, Zstd

# The magic number; no checksum, size or dictionary; the window.
_FRAME_HEADER = b"\x28\xb5\x2f\xfd\x00" + bytes([(WINDOW_LOG - 10) << 3])
_RAW, _COMPRESSED = 0, 2
_MATCH_BYTES = 16


def _block(kind: int, content: bytes, last: bool = False) -> bytes:
    return (len(content) << 3 | kind << 1 | last).to_bytes(3, "little") + content


def _match(offset: int) -> bytes:
    """A block that repeats _MATCH_BYTES bytes from `offset` bytes back."""
    no_literals = 0
    one_sequence = 1
    fixed_codes = 0b01010100
    value = offset + 3
    codes = (0, value.bit_length() - 1, _MATCH_BYTES - 3)  # literals, offset, match length
    return _block(_COMPRESSED, bytes([no_literals, one_sequence, fixed_codes, *codes, value]))


# All that a new frame assumes of its decoder is that the last three offsets were 8, 4 and 1.
# These blocks make that true, and stand for some of the zeros that end every tar header.
_RESET = _match(8) + _match(4) + _match(1)
_RESET_ZEROS = 3 * _MATCH_BYTES


class SharedCompressor:
    def __init__(self, compression: str, jobs: int) -> None:
        self.zstd = Zstd(compression, jobs, checksum=False)
        self._owner = ""

    def turn_to(self, owner: str) -> bool:
        """Whether a new turn begins. Turns must change only between a tar's members."""
        if is_new := owner != self._owner:
            self.zstd.flush(leave_open=True)
            self._owner = owner
        return is_new


class Frame:
    """One tar archive's frame. Call `begin_turn` whenever the compressor has turned to it."""

    def __init__(self, shared: SharedCompressor, output: Write) -> None:
        self._zstd = shared.zstd
        self._output = output
        self._turn_is_new = True
        self._header_to_drop = b""
        output(_FRAME_HEADER)

    def begin_turn(self) -> None:
        self._turn_is_new = True

    def write(self, chunk: Chunk) -> None:
        if self._turn_is_new:
            self._reset_decoder(bytes(chunk[: tarfile.BLOCKSIZE]))
            chunk = chunk[tarfile.BLOCKSIZE :]
        self._zstd.write(self._append_blocks, chunk)

    def end(self) -> None:
        self._zstd.flush(leave_open=True)
        self._zstd.shrink()  # the lists of many files need the room
        self._output(_block(_RAW, b"", last=True))

    def _reset_decoder(self, tar_header: bytes) -> None:
        if not tar_header.endswith(bytes(8 + _RESET_ZEROS)):
            raise ValueError("a turn must begin with a tar header")
        self._output(_block(_RAW, tar_header[:-_RESET_ZEROS]) + _RESET)
        self._turn_is_new = False
        self._header_to_drop = _FRAME_HEADER

    def _append_blocks(self, packed: Chunk) -> None:
        if self._header_to_drop:
            start = bytes(packed[: len(self._header_to_drop)])
            if not self._header_to_drop.startswith(start):
                raise ValueError("zstd began its frame in an unexpected way")
            self._header_to_drop = self._header_to_drop[len(start) :]
            packed = packed[len(start) :]
        self._output(packed)
