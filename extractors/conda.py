"""`.conda` packages: a zip of two tar archives. The older `.tar.bz2` form is just a tar."""

import re
import zipfile
from contextlib import closing
from pathlib import Path

from sdkpack.extractors.tar import tar_members
from sdkpack.extractors.zip import ZipExtractor
from sdkpack.model import Advance, Members

_INNER = re.compile(r"(info|pkg)-[^/]+\.tar\.zst")


class CondaExtractor(ZipExtractor):
    name = "conda"
    priority = 1

    def recognises(self, path: Path, head: bytes) -> bool:
        if not super().recognises(path, head) or not zipfile.is_zipfile(path):
            return False
        names = self.names(path)
        return "metadata.json" in names and any(map(_INNER.fullmatch, names))

    def members(self, path: Path, advance: Advance) -> Members:
        with closing(super().members(path, advance)) as outer:
            for member in outer:
                if _INNER.fullmatch(member.path):
                    yield from tar_members(member.content)
