"""7-Zip's BCJ2 filter, which py7zr lacks.

It moves the addresses of x86 calls and jumps into two streams of their own. A fourth stream,
range-coded, says for each such opcode whether its address was moved.
"""

import re
from collections.abc import Iterable, Iterator

from sdkpack.model import Chunk, ChunkReader

_BRANCH = re.compile(rb"[\xe8\xe9]|\x0f[\x80-\x8f]")
_CALL = 0xE8
_JUMP = 0xE9
_ESCAPE = 0x0F
_MODEL_BITS, _MOVE_BITS = 11, 5
_TOP = 1 << 24


class _Decisions:
    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._bytes = (byte for chunk in chunks for byte in chunk)
        self._odds = [1 << _MODEL_BITS - 1] * 258
        self._range = 0xFFFFFFFF
        self._code = int.from_bytes(bytes(next(self._bytes, 0) for _ in range(5)))

    def was_moved(self, context: int) -> bool:
        odds = self._odds[context]
        bound = (self._range >> _MODEL_BITS) * odds
        if moved := self._code >= bound:
            self._range -= bound
            self._code -= bound
            self._odds[context] = odds - (odds >> _MOVE_BITS)
        else:
            self._range = bound
            self._odds[context] = odds + (((1 << _MODEL_BITS) - odds) >> _MOVE_BITS)
        if self._range < _TOP:
            self._range <<= 8
            self._code = (self._code << 8 | next(self._bytes, 0)) & 0xFFFFFFFF
        return moved


def decode_bcj2(
    main: Iterable[Chunk], calls: Iterable[Chunk], jumps: Iterable[Chunk], coded: Iterable[Chunk]
) -> Iterator[bytes]:
    """May give up to four bytes too many at the end. The caller checks size and checksums."""
    call_addresses = ChunkReader(calls)
    jump_addresses = ChunkReader(jumps)
    decisions = _Decisions(coded)
    done = 0
    last = 0
    for chunk in map(bytes, main):
        out = bytearray()
        at = 0
        while at < len(chunk):
            # The escape byte may end the previous chunk, or an address that was put back.
            if last == _ESCAPE and chunk[at] & 0xF0 == 0x80:
                end = at + 1
            elif found := _BRANCH.search(chunk, at):
                end = found.end()
            else:
                out += chunk[at:]
                last = chunk[-1]
                break
            out += chunk[at:end]
            before = chunk[end - 2] if end - at > 1 else last
            last = chunk[end - 1]
            at = end
            if decisions.was_moved(before if last == _CALL else 256 if last == _JUMP else 257):
                absolute = (call_addresses if last == _CALL else jump_addresses).read(4)
                offset = (int.from_bytes(absolute) - done - len(out) - 4) & 0xFFFFFFFF
                out += offset.to_bytes(4, "little")
                last = offset >> 24
        done += len(out)
        yield bytes(out)
