"""Which network failures pass, how long to wait, and how to say them without secrets."""

import random
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz

import requests
import urllib3

from sdkpack.base.text import redact

_FIRST_PAUSE_S = 0.25
_LONGEST_PAUSE_S = 60.0
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}
NETWORK_ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)


class PassingError(Exception):
    """A failure that may be over at the next try."""

    def __init__(self, why: str, pause: float = 0) -> None:
        super().__init__(why)
        self.pause = pause


def raise_if_passing(response: requests.Response) -> None:
    if response.status_code in _PASSING_STATUSES:
        raise PassingError(status_of(response), _retry_after(response))


def _retry_after(response: requests.Response) -> float:
    """Seconds. A date counts from the server's own clock, as ours may be wrong."""
    after = response.headers.get("Retry-After", "").strip()
    if after.isdecimal():
        return float(after)
    then, now = (parsedate_tz(text) for text in (after, response.headers.get("Date", "")))
    with suppress(ValueError, OverflowError):
        if then:
            return mktime_tz(then) - (mktime_tz(now) if now else time.time())
    return 0


def status_of(response: requests.Response) -> str:
    return f"HTTP {response.status_code} {response.reason or ''}".strip()


def is_lasting(error: BaseException) -> bool:
    return is_certificate_error(error) or isinstance(error, ValueError | requests.TooManyRedirects)


def pause_after(failures: int, error: BaseException) -> float:
    pause: float = _FIRST_PAUSE_S * 2 ** min(failures - 1, 10) * random.uniform(1, 1.25)
    return min(max(pause, error.pause if isinstance(error, PassingError) else 0), _LONGEST_PAUSE_S)


def _causes(error: BaseException) -> list[BaseException]:
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    return chain


def is_certificate_error(error: BaseException) -> bool:
    return any(
        "CERTIFICATE_VERIFY" in str(inner) or "CertificateError" in repr(inner)
        for inner in _causes(error)
    )


def cause(error: BaseException) -> str:
    """The innermost cause, which is the short one."""
    if isinstance(error, PassingError):
        return str(error)
    if isinstance(error, ValueError) and not is_certificate_error(error):
        # Its text would quote the URL, in pieces that escape redaction.
        return "the URL or the proxy's URL is malformed; percent-encode any password"
    inner = _causes(error)[-1]
    text = inner.strerror if isinstance(inner, OSError) and inner.strerror else str(inner)
    proxy = "proxy: " if isinstance(error, requests.exceptions.ProxyError) else ""
    advice = "; if a company CA signs it, name that with --ca-file"
    return proxy + redact(text) + (advice if is_certificate_error(error) else "")
