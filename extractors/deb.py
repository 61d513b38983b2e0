"""Debian packages: the data archive inside an `ar` file. No maintainer script is run."""

from pathlib import Path

from sdkpack.extractors.compression import FETCH_AGAIN
from sdkpack.extractors.tar import tar_members
from sdkpack.model import (
    Advance,
    Extractor,
    IntegrityError,
    Members,
    read_span,
    tapped,
)

_MAGIC = b"!<arch>\n"
_HEADER_BYTES = 60
_MAX_MEMBERS = 16


class DebExtractor(Extractor):
    name = "deb"
    priority = 1

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith(_MAGIC + b"debian-binary")

    def describe(self, path: Path) -> dict[str, str]:
        return {"data": _find_data(path)[0]}

    def is_slow(self, path: Path) -> bool:
        return _find_data(path)[0].endswith((".xz", ".bz2"))

    def members(self, path: Path, advance: Advance) -> Members:
        _, offset, size = _find_data(path)
        yield from tar_members(tapped(read_span(path, offset, size), lambda c: advance(len(c))))


def _find_data(path: Path) -> tuple[str, int, int]:
    total = path.stat().st_size
    at = len(_MAGIC)
    with path.open("rb") as stream:
        for _ in range(_MAX_MEMBERS):
            stream.seek(at)
            header = stream.read(_HEADER_BYTES)
            at += _HEADER_BYTES
            if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
                break
            name = header[:16].decode(errors="replace").rstrip("/ ")
            size = int(header[48:58])
            if at + size > total:
                raise IntegrityError(f"truncated, {total} of {at + size} bytes", FETCH_AGAIN)
            if name.startswith("data.tar"):
                return name, at, size
            at += size + size % 2
    raise IntegrityError("truncated or altered: it has no data archive", FETCH_AGAIN)
