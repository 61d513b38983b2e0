"""HTTP requests with the site's proxies, CAs, netrc and headers, and safe redirects."""

import os
import re
import ssl
import warnings
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit, urlunsplit

import requests
import truststore
from requests.adapters import HTTPAdapter
from requests.auth import AuthBase, HTTPBasicAuth
from requests.utils import get_auth_from_url
from urllib3.exceptions import InsecureRequestWarning

from sdkpack import __version__
from sdkpack.model import UsageError
from sdkpack.model.sources import Connection
from sdkpack.settings import Settings

MAX_REDIRECTS = 10


class _TrustingAdapter(HTTPAdapter):
    """Trusts the operating system's store and SSL_CERT_FILE, as well as the site's CA file."""

    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.check_hostname = connection.verify
        trusted = (str(settings.ca_file or ""), os.environ.get("SSL_CERT_FILE"), connection.ca_path)
        for ca_file in filter(None, trusted):
            try:
                if os.path.isdir(ca_file):
                    self._context.load_verify_locations(capath=ca_file)
                else:
                    self._context.load_verify_locations(ca_file)
            except OSError as error:
                raise UsageError(
                    f"cannot load the CA file {ca_file}: {error}", "It must hold PEM certificates."
                ) from error
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self._context, **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=self._context, **options)


class _Session(requests.Session):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Given with each request, because the environment would override a session's.
        connection = self._connection
        options["proxies"] = dict(connection.proxies)
        if certificate := connection.client_certificate:
            options["cert"] = (certificate, connection.client_key or certificate)
        if not connection.verify:
            options["verify"] = False
            warnings.simplefilter("ignore", InsecureRequestWarning)  # the user has chosen so
        return super().request(*arguments, **options)

    def get_redirect_target(self, resp: requests.Response) -> None:
        """requests would read a redirect's whole body and keep our headers; we follow it."""


class _AsGiven(AuthBase):
    """Stops netrc from replacing an Authorization header that the site set."""

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        return request


def open_session(settings: Settings, connection: Connection | None = None) -> requests.Session:
    connection = connection or Connection()
    session = _Session(connection)
    session.mount("https://", _TrustingAdapter(settings, connection))
    session.headers.update({"User-Agent": f"sdkpack/{__version__}", "Accept-Encoding": "identity"})
    return session


def origin_of(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}".lower()


def request(
    session: requests.Session,
    method: str,
    url: str,
    headers: Mapping[str, str],
    settings: Settings,
    timeout: float,
    secrets: Mapping[str, Mapping[str, str]] = {},
    body: Iterable[bytes] | bytes | None = None,
) -> requests.Response:
    """Send. Credentials go only to the origin that they were given for.

    `secrets` are headers, by origin. Only a request that changes nothing follows redirects.
    """
    logins: dict[str, AuthBase] = {}
    for _ in range(MAX_REDIRECTS + 1):
        parts = urlsplit(url)
        host = parts.netloc.rpartition("@")[2]
        origin = origin_of(url)
        if parts.username:
            logins[origin] = HTTPBasicAuth(*get_auth_from_url(url))
        url = urlunsplit(parts._replace(netloc=host))
        sent = {**headers, **_site_headers(url, settings), **secrets.get(origin, {})}
        given = _AsGiven() if "authorization" in map(str.lower, sent) else None
        login = logins.get(origin, given)
        response = session.request(
            method, url, data=body, headers=sent, auth=login, stream=True, timeout=timeout
        )
        if not response.is_redirect or method not in ("GET", "HEAD"):
            return response
        response.close()
        url = urljoin(url, response.headers["Location"])
    raise requests.TooManyRedirects(f"more than {MAX_REDIRECTS} redirects")


def _site_headers(url: str, settings: Settings) -> dict[str, str]:
    found: dict[str, str] = {}
    for prefix, headers in settings.headers.items():
        # The slash stops `https://host` from matching `https://host.elsewhere`.
        if f"{url.partition('?')[0]}/".lower().startswith(prefix.lower().rstrip("/") + "/"):
            found |= {name: _header_value(name, value) for name, value in headers.items()}
    return found


def _header_value(name: str, template: str) -> str:
    try:
        value = re.sub(r"\$\{(\w+)\}", lambda found: os.environ[found[1]], template).strip()
    except KeyError as error:
        raise UsageError(f"the header {name} needs the variable {error}", "Set it.") from None
    if not (value.isascii() and value.isprintable()):  # requests would print it in its error
        raise UsageError(f"the header {name} has a line break or non-ASCII text", "Correct it.")
    return value
