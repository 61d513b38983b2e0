"""Refusing an index that turns the user away.

uv and pip pass over it, and would take a public package in place of the site's own.
"""

from contextlib import suppress

from sdkpack.base.text import redact
from sdkpack.model import SdkpackError
from sdkpack.settings import Settings
from sdkpack.stages.wheels.indexes import IndexAccess

_TIMEOUT_S = 10


def require_logins(access: IndexAccess, package: str, settings: Settings) -> None:
    if settings.offline or not access.named_indexes:
        return
    # requests is slow to import.
    from sdkpack.network.failures import NETWORK_ERRORS
    from sdkpack.network.session import open_session, request

    for url in access.named_indexes:
        remote = access.remote(f"{url.rstrip('/')}/{package}/", [])
        # Object stores answer 403 for what they lack.
        refusals = (401, 403) if "@" in remote.url else (401,)
        with (
            suppress(*NETWORK_ERRORS, ValueError),  # uv names those
            open_session(settings, remote.connection) as session,
            request(session, "GET", remote.url, {}, settings, _TIMEOUT_S) as response,
        ):
            if response.status_code in refusals:
                raise SdkpackError(
                    f"the index {redact(url)} refuses the login: it answers {response.status_code}",
                    "Check the user and the token, which may have expired.",
                )
