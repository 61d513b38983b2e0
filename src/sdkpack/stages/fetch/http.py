"""Downloading one URL: resume, retries with back-off, and an early look at what arrives."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from requests.utils import get_environ_proxies, select_proxy

from sdkpack.base.sniff import instead
from sdkpack.base.text import redact
from sdkpack.model import CHUNK, Blob, IntegrityError, Reporter
from sdkpack.model.sources import Remote
from sdkpack.network.failures import (
    NETWORK_ERRORS,
    PassingError,
    cause,
    is_certificate_error,
    is_lasting,
    pause_after,
    raise_if_passing,
    status_of,
)
from sdkpack.network.session import open_session, request
from sdkpack.settings import Settings
from sdkpack.stages.fetch.transfer import NotHereError, Transfer, refuse_web_page

PROBE_TIMEOUT_S = 4.0
_ABSENT = (404, 410)


@dataclass(frozen=True)
class Answer:
    """What a quick look at a URL tells. A slow or distrusted host tells nothing."""

    unreachable: str = ""  # why
    absent: bool = False


def probe(remote: Remote, settings: Settings, method: str = "HEAD") -> Answer:
    timeout = min(PROBE_TIMEOUT_S, settings.timeout)
    try:
        with open_session(settings, remote.connection) as session:
            response = request(session, method, remote.url, {}, settings, timeout)
            response.close()
    except (*NETWORK_ERRORS, ValueError) as error:
        lost = isinstance(error, requests.ConnectionError) and not is_certificate_error(error)
        return Answer(unreachable=cause(error) if lost else "")
    proxies = get_environ_proxies(response.url) | dict(remote.connection.proxies)
    # Over https a proxy can only refuse the tunnel, which is a ConnectionError.
    if (
        select_proxy(response.url, proxies)
        and response.url.startswith("http:")
        and response.status_code in (403, 407, 502, 503)
    ):
        return Answer(unreachable=f"the proxy answers {response.status_code}")
    return Answer(absent=response.status_code in _ABSENT)


def read_start(remote: Remote, size: int, settings: Settings) -> bytes:
    """Up to `size` bytes of a file, or nothing if they cannot be had at once."""
    with (
        suppress(*NETWORK_ERRORS, ValueError),
        open_session(settings, remote.connection) as session,
        request(session, "GET", remote.url, {}, settings, PROBE_TIMEOUT_S) as response,
    ):
        return response.raw.read(size) if response.ok else b""
    return b""


def download(remote: Remote, transfer: Transfer, settings: Settings, reporter: Reporter) -> None:
    """Complete `transfer` from `remote`. Tries that make progress are not counted."""
    url = remote.url
    failures = 0
    furthest = transfer.size
    with open_session(settings, remote.connection) as session:
        while not transfer.complete:
            try:
                _attempt(session, url, transfer, settings)
                return
            except (PassingError, *NETWORK_ERRORS, ValueError) as error:
                why = cause(error)
                if is_lasting(error):
                    raise NotHereError(f"{redact(url)}: {why}") from None
                failures = 1 if transfer.size > furthest else failures + 1
                furthest = max(furthest, transfer.size)
                if failures > settings.retries:
                    raise NotHereError(f"{redact(url)}: {why} ({failures} tries)") from None
                pause = pause_after(failures, error)
                reporter.note(f"{transfer.blob.filename}: {why}; trying again in {pause:.1f} s")
                transfer.pause(pause)


def _attempt(session: requests.Session, url: str, transfer: Transfer, settings: Settings) -> None:
    headers = transfer.blob.headers | (
        {"Range": f"bytes={transfer.size}-"} if transfer.size else {}
    )
    with request(session, "GET", url, headers, settings, settings.timeout) as response:
        origin = _origin(url, response.url)
        _check_status(response, transfer, origin)
        start, total = _extent(response)
        expected = transfer.blob.exact_size
        is_encoded = _is_encoded(response, transfer.blob, total, origin)
        if is_encoded and start:
            transfer.restart()
            raise PassingError("the server cannot resume what it compresses")
        total = None if is_encoded else total
        body = _body(response, is_encoded)
        if expected is not None and total is not None and total != expected:
            head = b""
            with suppress(*NETWORK_ERRORS):
                head = b"" if start else next(body, b"")
            refuse_web_page(head, origin)
            state = "truncated" if total < expected else "altered"
            raise IntegrityError(
                f"{origin} is {state}: it has {total} of the pinned {expected} bytes"
                + (instead(head) if head else "")
            )
        if start != transfer.size:
            transfer.restart()  # the server ignored Range, or misread it
            if start != 0:
                raise PassingError("the server sent another range than was asked for")
        transfer.append(body, origin, total)
    if transfer.size < (total or expected or 0):
        raise PassingError(f"the connection ended at {transfer.size} of {total or expected} bytes")
    try:
        transfer.confirm(origin)
    except IntegrityError:
        if start == 0:
            raise
        transfer.restart()  # the earlier part may be the bad one
        raise PassingError("the resumed file has the wrong hash") from None


def _check_status(response: requests.Response, transfer: Transfer, origin: str) -> None:
    if response.status_code == 416 and transfer.size:
        transfer.restart()
        raise PassingError("the server cannot resume")
    raise_if_passing(response)
    if response.status_code not in (200, 206):
        raise NotHereError(f"{origin}: {status_of(response)}")


def _extent(response: requests.Response) -> tuple[int, int | None]:
    """Where the body starts in the file, and the whole file's size if the server says."""
    if response.status_code == 206:
        found = re.fullmatch(r"bytes (\d+)-\d+/(\d+|\*)", response.headers.get("Content-Range", ""))
        return (int(found[1]), None if found[2] == "*" else int(found[2])) if found else (-1, None)
    length = response.headers.get("Content-Length", "")
    return 0, int(length) if length.isdecimal() else None


def _is_encoded(response: requests.Response, blob: Blob, total: int | None, origin: str) -> bool:
    """Whether the server compressed the file, though we asked it not to."""
    coding = response.headers.get("Content-Encoding", "").strip().lower()
    if coding in ("", "identity") or (total and total == blob.exact_size):
        return False
    # Some servers label a .gz file as gzip-encoded, and send it as it is.
    if "gzip" in coding and blob.filename.lower().endswith((".gz", ".tgz")):
        return bool(total and blob.exact_size)
    if coding in ("gzip", "x-gzip", "deflate"):
        return True
    if coding in ("br", "zstd", "compress"):
        raise NotHereError(f"{origin} has the Content-Encoding {coding}, which was not asked for")
    return False  # object stores pass on whatever was typed there, such as UTF-8


def _body(response: requests.Response, is_encoded: bool) -> Iterator[bytes]:
    # read1 loses nothing on a reset.
    while chunk := response.raw.read1(CHUNK, decode_content=is_encoded):
        yield chunk


def _origin(asked: str, final: str) -> str:
    first = urlsplit(asked)
    last = urlsplit(final)
    same = (first.netloc.rpartition("@")[2], first.path) == (last.netloc, last.path)
    return redact(asked) if same else f"{redact(final)} (redirected from {redact(asked)})"
