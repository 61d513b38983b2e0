"""Debian's packages, from the mirror that apt is set up for. apt's settings are only read."""

import functools
import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from sdkpack.model import Blob, SdkpackError, Source
from sdkpack.model.sources import Connection, Remote
from sdkpack.settings import Settings

_NO_MIRROR = (
    "apt has no source here whose origin is Debian; name a mirror of Debian with "
    "--mirror debian=URL, where URL has the folder pool"
)
# The security archive has the same origin, but another label and another pool.
_IS_DEBIAN = ("Origin: Debian", "Label: Debian")
_RELEASE_HEAD_BYTES = 4096
# Run by root, apt would otherwise write its cache files.
_LIST_TARGETS = ("apt-get", "indextargets", "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache=")


class DebianSource(Source):
    """A blob's address is its path in the pool."""

    def __init__(self) -> None:
        self._asked: list[Remote] | None = None

    def remotes(self, blob: Blob, settings: Settings) -> list[Remote]:
        mirrors = _known_to_be_debian()
        if not mirrors and not settings.offline:
            if self._asked is None:
                self._asked = _ask_the_sources(settings)
            mirrors = self._asked
        return [Remote(f"{mirror.url}/{blob.address}", mirror.connection) for mirror in mirrors]

    def why_absent(self, blob: Blob) -> str | None:
        return _NO_MIRROR

    def download(self, blob: Blob, folder: Path, pause: Callable[[float], None]) -> Path:
        raise SdkpackError(_NO_MIRROR)


@functools.cache
def _apt(program: str, *arguments: str) -> list[str]:
    if not (path := shutil.which(program)):
        return []
    done = subprocess.run(
        [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return list(dict.fromkeys(done.stdout.splitlines()))


def _known_to_be_debian() -> list[Remote]:
    uris = _apt(*_LIST_TARGETS, "--format=$(REPO_URI)", *_IS_DEBIAN)
    return [mirror for uri in uris for mirror in _mirrors_at(uri)]


def _ask_the_sources(settings: Settings) -> list[Remote]:
    """apt knows no origins before `apt-get update`, as in a fresh container."""
    from sdkpack.stages.fetch.http import read_start  # requests is slow to import

    query = ("--no-release-info", "--format=$(REPO_URI) $(RELEASE)")
    for line in _apt(*_LIST_TARGETS, *query, "Component: main"):
        uri, _, suite = line.rpartition(" ")
        for mirror in _mirrors_at(uri):
            release = Remote(f"{mirror.url}/dists/{suite}/InRelease", mirror.connection)
            head = read_start(release, _RELEASE_HEAD_BYTES, settings).decode(errors="replace")
            if set(_IS_DEBIAN) <= set(head.splitlines()):
                return [mirror]
    return []


def _mirrors_at(uri: str) -> list[Remote]:
    if uri.startswith("mirror+file:"):  # a list of mirrors, as in Debian's cloud images
        lines = _text_of(Path(urlsplit(uri).path.rstrip("/"))).splitlines()
        return [m for line in lines if line.strip() for m in _mirrors_at(line.split()[0])]
    parts = urlsplit(uri.rstrip("/"))
    if parts.scheme in ("file", "copy"):
        return [Remote(f"file://{parts.path}")]
    if parts.scheme not in ("http", "https"):
        return []
    address = parts._replace(netloc=_login_for(parts.netloc + parts.path) + parts.netloc)
    return [Remote(address.geturl(), _connection_to(parts.scheme, parts.hostname or ""))]


def _connection_to(scheme: str, host: str) -> Connection:
    pairs = (line.partition(" ") for line in _apt("apt-config", "dump", "--format=%f %v%n"))
    values = {name.lower(): value for name, _, value in pairs if value}

    def setting(*names: str) -> str:
        return next(filter(None, (values.get(f"acquire::{name}") for name in names)), "")

    proxy = setting(f"{scheme}::proxy::{host}", f"{scheme}::proxy", "http::proxy")
    return Connection(
        proxies={scheme: "" if proxy == "DIRECT" else proxy} if proxy else {},
        ca_path=setting(f"https::{host}::cainfo", "https::cainfo"),
        client_certificate=setting(f"https::{host}::sslcert", "https::sslcert"),
        client_key=setting(f"https::{host}::sslkey", "https::sslkey"),
    )


def _login_for(address: str) -> str:
    """`USER:PASSWORD@` from apt's auth.conf, if this user may read it."""
    query = ("shell", "FILE", "Dir::Etc::netrc/f", "FOLDER", "Dir::Etc::netrcparts/d")
    places = [Path(line.partition("=")[2].strip("'")) for line in _apt("apt-config", *query)]
    files = [file for place in places for file in (place, *sorted(place.glob("*.conf")))]
    entry = r"machine\s+(?:\w+://)?(\S+)\s+login\s+(\S+)\s+password\s+(\S+)"
    for machine, user, password in re.findall(entry, "\n".join(map(_text_of, files))):
        if f"{address}/".startswith(machine.rstrip("/") + "/"):
            return f"{quote(user, safe='')}:{quote(password, safe='')}@"
    return ""


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
