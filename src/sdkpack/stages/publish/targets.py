"""What `--to` names, and the login for it."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sdkpack import plugins
from sdkpack.base.errors import some
from sdkpack.base.text import decode, read_limited
from sdkpack.model import Login, UsageError

_FOLDER = "folder"


_URL = re.compile(r"(?is)(?:([a-z][\w-]*)\+)?([a-z]\w+)://(.*)")


_MAX_CREDENTIALS_BYTES = 1 << 20


def parse_target(to: str) -> tuple[str, str]:
    """The publisher's name, and the address that it gets."""
    if not to.strip():
        raise UsageError("--to is empty", "If a variable should give it, set that.")
    if not (found := _URL.fullmatch(to.strip())):
        return _FOLDER, os.path.abspath(os.path.expanduser(to))
    kind = (found[1] or "").lower()
    scheme = found[2].lower()
    rest = found[3]
    if scheme == "file":
        return _FOLDER, os.path.abspath(unquote(urlsplit(to).path))
    if re.search(r"[@?]|/t/", rest):  # not shown: it holds a secret
        raise UsageError(
            "--to holds a login or a token, which would show in the process list",
            "Give it in SDKPACK_PUBLISH_TOKEN, a --credentials file or netrc.",
        )
    if not kind and scheme in ("http", "https"):
        kinds = (name for name in plugins.names("publishers") if name not in (_FOLDER, "s3"))
        raise UsageError(
            f"{to} does not say what kind of server it is",
            f"Write KIND+{to}, with one of {some(kinds, 40)}.",
        )
    return kind or scheme, f"{'https' if scheme == 'oci' else scheme}://{rest}"


def read_login(credentials: Path | str | None) -> Login | None:
    if credentials:
        text = decode(read_limited(Path(credentials), _MAX_CREDENTIALS_BYTES), credentials).strip()
        user, colon, password = text.partition(":")
        login = Login(user, password) if colon else Login("", text)
        origin = str(credentials)
    else:
        user, password, token = (
            os.environ.get(f"SDKPACK_PUBLISH_{name}", "").strip()
            for name in ("USER", "PASSWORD", "TOKEN")
        )
        if not (user or password or token):
            return None
        login = Login(user, password or token)
        origin = "SDKPACK_PUBLISH_*"
    is_text = (login.user + login.secret).isprintable()
    if not login.secret or not is_text or not (login.user or login.secret.isascii()):
        raise UsageError(
            f"{origin} gives no usable secret", "Give one token, or one user with a password."
        )
    return login
