"""Reading a manifest's JSON piece by piece, where it is laid out as sdkpack writes it.

Decoding it all at once takes five times the room of the file. Each function raises ValueError
at any other layout, or at damage; the caller then decodes the whole, which tells the two apart.
"""

import io
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

FILES_OPENING = b',\n "files": [\n'
ROW_SEPARATOR = b",\n"
FILES_CLOSING = b"\n ]\n}\n"

PIECE_BYTES = 64 << 10
_ROW_OPENING = b'  {"path": '


def split_head(pieces: Iterator[bytes]) -> tuple[dict[str, Any], bytes]:
    """The fields before the files, and what has been read of the rows."""
    text = bytearray()
    for piece in pieces:
        searched = max(0, len(text) - len(FILES_OPENING))
        text += piece
        end = text.find(FILES_OPENING, searched)
        if end >= 0:
            head = json.loads(text[:end].decode() + "}")
            return head, bytes(text[end + len(FILES_OPENING) :])
    raise ValueError("it has no list of files")


def rows_in(pieces: Iterable[bytes]) -> Iterator[Any]:
    """The rows that follow the head. If they all decode, so does the whole, to the same values."""
    text = bytearray()
    for piece in pieces:
        searched = len(text)
        text += piece
        end = text.rfind(b"}" + ROW_SEPARATOR + _ROW_OPENING, searched)
        if end >= 0:
            yield from _decoded(text[: end + 1])
            del text[: end + 1 + len(ROW_SEPARATOR)]
    if not text.endswith(FILES_CLOSING):
        raise ValueError("its list of files does not end it")
    yield from _decoded(text[: -len(FILES_CLOSING)])


def _decoded(rows: bytearray) -> Any:
    return json.loads(f"[{rows.decode()}]")


def lines_in(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each with its end, so that together they are the chunks' bytes, in any layout."""
    unfinished = bytearray()
    for chunk in chunks:
        for line in io.BytesIO(chunk):
            if not line.endswith(b"\n"):
                unfinished += line
            elif unfinished:
                yield bytes(unfinished) + line
                unfinished.clear()
            else:
                yield line
    if unfinished:
        yield bytes(unfinished)


def is_inner_row(line: bytes) -> bool:
    """Whether it is a row that another follows. A manifest is still JSON without such lines."""
    return line.startswith(_ROW_OPENING) and line.endswith(b"}" + ROW_SEPARATOR)


def is_link_row(line: bytes) -> bool:
    return b'"kind": "link"' in line


def require_last_row(stream: BinaryIO) -> None:
    """Shows, without reading the rows, that the file is not cut short and no field follows them."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(max(0, size - PIECE_BYTES))
    text = stream.read(PIECE_BYTES)
    last_line = text.removesuffix(FILES_CLOSING).rpartition(b"\n")[2]
    if not text.endswith(FILES_CLOSING) or not last_line.startswith(_ROW_OPENING):
        raise ValueError("its list of files does not end it")
