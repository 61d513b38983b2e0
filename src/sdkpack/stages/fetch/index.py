"""An application's wheels. A lock names no index, so each run learns where they are."""

from collections.abc import Callable
from pathlib import Path

from sdkpack.model import Blob, SdkpackError, Source
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings


class IndexSource(Source):
    """A blob's address is `NAME==VERSION`."""

    def __init__(self) -> None:
        self.found: dict[str, list[Remote]] = {}  # by file name
        self.absences: dict[str, str] = {}  # likewise

    def remotes(self, blob: Blob, settings: Settings) -> list[Remote]:
        return self.found.get(blob.filename) or ([Remote(blob.url)] if blob.url else [])

    def why_absent(self, blob: Blob) -> str:
        return self.absences.get(blob.filename, "no index has been asked for it")

    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        raise SdkpackError(self.why_absent(blob))
