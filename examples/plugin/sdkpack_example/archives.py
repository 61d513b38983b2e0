"""A container: `ar` archives with short names."""

from pathlib import Path

from sdkpack.model import Advance, Extractor, Member, Members, read_chunks

MAGIC = b"!<arch>\n"


class ArExtractor(Extractor):
    name = "ar"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head.startswith(MAGIC)

    def members(self, path: Path, advance: Advance) -> Members:
        with path.open("rb") as stream:
            stream.seek(len(MAGIC))
            while header := stream.read(60):
                name = header[:16].decode().rstrip("/ ")
                size = int(header[48:58])
                end = stream.tell() + size + size % 2
                yield Member(name, "file", 0o755, size, content=read_chunks(stream, size))
                stream.seek(end)
                advance(size)
