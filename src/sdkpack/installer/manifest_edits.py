"""A manifest as a difference from the one that the target has. docs/formats.md has the layout.

The excerpt is the new manifest without the rows that the base has too. The edits say where among
its lines those belong. Both are read once, from front to back, so memory stays flat.
"""

import hashlib
import io
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from sdkpack.tree.manifest import MAX_MANIFEST_BYTES
from sdkpack.tree.manifest_rows import is_inner_row, is_link_row, lines_in

# Not the whole manifest's name, so that no installer takes the excerpt for the whole tree.
EXCERPT_MEMBER = "manifest-excerpt.json.zst"
EDITS_MEMBER = "manifest-edits.json"
_DIGEST_BYTES = 16
_LINES_AT_ONCE = 4096

# Numbers of lines: take some of the excerpt, pass over some of the base, then take some of it.
Run = tuple[int, int, int]


@dataclass(frozen=True)
class ManifestEdits:
    sha256: str  # of the whole new manifest
    sizes: dict[str, int]  # of each component's files, which the excerpt cannot tell
    runs: list[Run]

    def __post_init__(self) -> None:
        if not all(0 <= count <= MAX_MANIFEST_BYTES for run in self.runs for count in run):
            raise ValueError("a number of lines is impossible")

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self), separators=(",", ":"), sort_keys=True).encode()

    def apply(self, base: Iterable[bytes], excerpt: Iterable[bytes]) -> Iterator[bytes]:
        """The new manifest, in chunks. The caller checks its hash."""
        lines = self._lines(lines_in(base), lines_in(excerpt))
        while chunk := b"".join(islice(lines, _LINES_AT_ONCE)):
            yield chunk

    def _lines(self, base: Iterator[bytes], excerpt: Iterator[bytes]) -> Iterator[bytes]:
        for added, dropped, kept in self.runs:
            yield from islice(excerpt, added)
            deque(islice(base, dropped), maxlen=0)
            yield from islice(base, kept)
        yield from excerpt


def row_numbers(base: Iterable[bytes]) -> dict[bytes, int]:
    """The line of each row that a later manifest may take over, by the row's digest."""
    lines = enumerate(lines_in(base))
    return {_digest(line): number for number, line in lines if is_inner_row(line)}


def compare(
    base_rows: Mapping[bytes, int], new: Iterable[bytes], with_all_links: bool
) -> tuple[bytes, list[Run]]:
    """The excerpt and the runs. The last row is always in the excerpt, which so stays JSON."""
    excerpt = io.BytesIO()
    runs: list[Run] = []
    added = 0
    position = 0  # the base's next line
    for line in lines_in(new):
        number = base_rows.get(_digest(line), -1)
        if number < position or (with_all_links and is_link_row(line)):
            excerpt.write(line)
            added += 1
            continue
        if added or number > position or not runs:
            runs.append((added, number - position, 0))
        runs[-1] = (*runs[-1][:2], runs[-1][2] + 1)
        added = 0
        position = number + 1
    return excerpt.getvalue(), runs


def _digest(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()[:_DIGEST_BYTES]
