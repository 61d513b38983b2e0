"""How a file is fetched."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.model.lock import Blob
from sdkpack.model.settings import Settings


@dataclass(frozen=True)
class Connection:
    """What a registry's own client has been told about reaching it."""

    proxies: Mapping[str, str] = field(default_factory=dict)  # by scheme, or scheme://host
    ca_path: str = ""  # a file or a folder, trusted beside the site's
    verify: bool = True
    client_certificate: str = ""
    client_key: str = ""


@dataclass(frozen=True, repr=False)  # either field may hold a password
class Remote:
    url: str
    connection: Connection = field(default_factory=Connection)


class Source:
    """Knows where one kind of file is. The core checks the hash and fills the cache.

    Register a subclass under the entry-point group `sdkpack.sources`, and override `url` or
    `download`.
    """

    def url(self, blob: Blob) -> str | None:
        """An http(s) or file URL, which then gets mirrors, logins, retries and resuming."""
        return None

    def remotes(self, blob: Blob, settings: Settings) -> list[Remote]:
        """In place of `url`, for several URLs or for connection settings."""
        url = self.url(blob)
        return [Remote(url)] if url else []

    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        """Without a URL: put the file into the empty `folder`, and return its path.

        Call `pause` now and then; it sleeps that many seconds, and raises if the job was stopped.
        """
        raise SdkpackError("it has no URL")

    def why_absent(self, blob: Blob) -> str | None:
        """Without a URL: why `download` would fail, if that can be told without downloading."""
        return None


class NotInRegistryError(SdkpackError):
    """The registry answered, and has no such package."""
