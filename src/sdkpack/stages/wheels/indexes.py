"""Where wheels come from: the application's own options, uv's settings, then pip's.

pip's files are read here, since asking pip would double the time of a rebuild.
"""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import platformdirs

from sdkpack.base.text import decode, read_limited
from sdkpack.model import UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES, read_toml
from sdkpack.model.sources import Connection, Remote

_UV_DEFAULTS = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_UV_LISTS = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


@dataclass(repr=False)  # a URL may hold a password
class Indexes:
    default: str = ""
    extra: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False

    @property
    def urls(self) -> list[str]:
        return list(filter(None, [self.default, *self.extra, *self.find_links]))


def pip_settings() -> dict[str, str]:
    """What holds for `pip install`, by option."""
    parser = configparser.RawConfigParser()
    for path in filter(Path.is_file, _pip_files()):
        try:
            parser.read_string(decode(read_limited(path, MAX_DOCUMENT_BYTES), path))
        except configparser.Error:
            # The parser's message would quote the file, which may hold a token.
            raise UsageError(
                f"{path} is not a valid file of pip's settings", "Correct it."
            ) from None
    sections = [parser[name] for name in ("global", "install") if name in parser]
    variables = {name[4:]: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {
        name.lower().replace("_", "-"): value
        for layer in (*sections, variables)
        for name, value in layer.items()
        if value
    }


def _user_folder(program: str) -> str:
    return platformdirs.user_config_dir(program, appauthor=False, roaming=True)


def _pip_files() -> list[Path]:
    """Later ones win."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    shared = platformdirs.site_config_dir("pip", False, multipath=True).split(os.pathsep)
    folders = [*shared, "/etc"]
    if not os.path.exists(named):
        folders += [
            os.path.expanduser("~/.pip"),
            _user_folder("pip"),
        ]
    folders += filter(None, [sys.prefix, os.environ.get("VIRTUAL_ENV")])
    return [*(Path(folder, name) for folder in folders), Path(named)]


def _uv_tables(project: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Every table in which uv may find settings, with its file."""
    above = [project, *project.parents]
    shared = platformdirs.site_config_dir("uv", False, multipath=True).split(os.pathsep)
    folders = [*map(str, above), _user_folder("uv"), *shared, "/etc/uv"]
    paths = [Path(os.environ.get("UV_CONFIG_FILE", "")), *(Path(f, "uv.toml") for f in folders)]
    paths += (folder / "pyproject.toml" for folder in above)
    for path in filter(os.path.isfile, paths):
        try:
            table = read_toml(path)
            if path.name == "pyproject.toml":
                table = table.get("tool", {}).get("uv", {})
            yield from ((path, dict(item)) for item in (table, table.get("pip", {})))
        except (UsageError, AttributeError, TypeError, ValueError):
            continue  # uv names the fault, if it reads that file


def _with_login(index: dict[str, Any]) -> str:
    """A named index of uv's has its login in variables."""
    start = "UV_INDEX_" + re.sub(r"\W", "_", str(index.get("name", ""))).upper()
    user, password = (os.environ.get(f"{start}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    url = str(index.get("url", ""))
    if not (user or password):
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)


def _exists(location: str) -> bool:
    """pip passes over a folder that is not there, and uv would stop."""
    if location.startswith("file:"):
        return os.path.exists(url2pathname(urlsplit(location).path))
    return "://" in location or os.path.exists(location)


def _address(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2].lower()


class IndexAccess:
    """What uv must be told, and how a file that it has found can be downloaded."""

    def __init__(self, own: Indexes, project: Path, ca_file: Path | None) -> None:
        self.project = project
        self._pip = pip_settings()
        self._ca_file = self._pip.get("cert") or str(ca_file or "")
        self._uv_urls: list[str] = []
        self._uv_strategy = "UV_INDEX_STRATEGY" in os.environ
        self._uv_trusted = os.environ.get("UV_INSECURE_HOST", "").split()
        self._uv_has_default = any(map(os.environ.get, _UV_DEFAULTS))
        self._read_uv_settings()
        pip = {} if self._uv_has_default else self._pip

        def listed(option: str) -> list[str]:
            return list(filter(_exists, pip.get(option, "").split()))

        self.indexes = Indexes(
            default=own.default or pip.get("index-url", ""),
            extra=own.extra + listed("extra-index-url"),
            find_links=own.find_links + listed("find-links"),
            trusted_hosts=own.trusted_hosts + self._pip.get("trusted-host", "").split(),
            no_index=own.no_index or pip.get("no-index", "").lower() in ("1", "true", "yes", "on"),
        )

    def _read_uv_settings(self) -> None:
        for name in (*_UV_DEFAULTS, *_UV_LISTS):
            for word in os.environ.get(name, "").replace(",", " ").split():
                index, url = re.findall(r"(?:([\w.-]+)=)?(.*)", word)[0]
                self._uv_urls.append(_with_login({"name": index, "url": url}))
        for path, table in _uv_tables(self.project):
            if table.get("no-binary") or table.get("no-binary-package"):
                raise UsageError(
                    f"{path} tells uv to build packages, with no-binary",
                    "sdkpack runs no package's code. Take that setting out, and build the wheels.",
                )
            named = [item for item in table.get("index", ()) if isinstance(item, dict)]
            self._uv_urls += map(_with_login, named)
            self._uv_urls += map(str, [table.get("index-url"), *table.get("extra-index-url", ())])
            self._uv_trusted += table.get("allow-insecure-host", ())
            self._uv_strategy |= "index-strategy" in table
            self._uv_has_default |= "index-url" in table or any(i.get("default") for i in named)

    @property
    def variables(self) -> dict[str, str]:
        """uv's environment. Other users can read a command's arguments, but not this."""
        found = {k: v for k, v in os.environ.items() if not k.startswith("UV_NO_BINARY")}
        indexes = self.indexes
        for name, words, separator in (
            ("UV_EXTRA_INDEX_URL", indexes.extra, " "),
            ("UV_FIND_LINKS", indexes.find_links, ","),
            ("UV_INSECURE_HOST", indexes.trusted_hosts, " "),
        ):
            if words:
                found[name] = separator.join(filter(None, [*words, found.get(name)]))
        if indexes.default:
            found["UV_DEFAULT_INDEX"] = indexes.default
        if (indexes.extra or indexes.find_links) and not self._uv_strategy:
            found["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # as pip, for which they were named
        if self._ca_file:
            found["SSL_CERT_FILE"] = self._ca_file
        if certificate := self._pip.get("client-cert"):
            found.setdefault("SSL_CLIENT_CERT", certificate)
        if proxy := self._pip.get("proxy"):
            found |= {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy}
        return found

    @property
    def named_indexes(self) -> list[str]:
        """Those that the application or pip names, and those of uv's that have a login."""
        indexes = self.indexes
        urls = [indexes.default, *indexes.extra, *(url for url in self._uv_urls if "@" in url)]
        return [] if indexes.no_index else [url for url in urls if url.startswith("http")]

    def remote(self, url: str, named: list[str]) -> Remote:
        """With the login of an index on the same host, or of a URL that the application `named`."""
        parts = urlsplit(url)
        for known in map(urlsplit, [*named, *self.indexes.urls, *self._uv_urls]):
            is_same_host = (known.scheme, _address(known.geturl())) == (parts.scheme, _address(url))
            if is_same_host and "@" in known.netloc:
                parts = parts._replace(netloc=known.netloc)
                break
        trusted = {*self.indexes.trusted_hosts, *self._uv_trusted}
        proxy = self._pip.get("proxy")
        connection = Connection(
            proxies={"http": proxy, "https": proxy} if proxy else {},
            ca_path=self._pip.get("cert", ""),
            verify=trusted.isdisjoint((parts.hostname, _address(url))),
            client_certificate=os.environ.get("SSL_CLIENT_CERT", self._pip.get("client-cert", "")),
        )
        return Remote(parts._replace(fragment="").geturl(), connection)
