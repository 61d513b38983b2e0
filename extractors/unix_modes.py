"""Members of archives that tell a kind by Unix mode bits, and keep a link's target as content."""

import stat
from collections.abc import Iterable

from sdkpack.model import Chunk, Member

MAX_LINK_BYTES = 4096


def member_by_mode(path: str, mode: int, size: int, content: Iterable[Chunk]) -> Member:
    if stat.S_ISDIR(mode):
        return Member(path, "folder")
    if stat.S_ISLNK(mode) and size <= MAX_LINK_BYTES:
        return Member(path, "link", target=b"".join(content).decode(errors="surrogateescape"))
    if stat.S_IFMT(mode) not in (0, stat.S_IFREG):
        return Member(path, "special")
    return Member(path, "file", stat.S_IMODE(mode), size, content=content)
