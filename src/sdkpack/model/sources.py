"""How a file is fetched."""

from collections.abc import Callable
from pathlib import Path

from sdkpack.installer.errors import SdkpackError
from sdkpack.model.lock import Blob


class Source:
    """Knows where one kind of file is. The core checks the hash and fills the cache.

    Register a subclass under the entry-point group `sdkpack.sources`, and override one method.
    """

    def url(self, blob: Blob) -> str | None:
        """An http(s) or file URL, which then gets mirrors, logins, retries and resuming."""
        return None

    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        """Without a URL: put the file into the empty `folder`, and return its path.

        Call `pause` now and then; it sleeps that many seconds, and raises if the job was stopped.
        """
        raise SdkpackError("it has no URL")
