"""`publish`: naming a target, and logging in to it."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sdkpack import plugins
from sdkpack.api.uploads import Gathering
from sdkpack.base.errors import some
from sdkpack.base.text import decode, read_limited
from sdkpack.model import Login, Publisher, Reporter, SdkpackError, Target, UsageError
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.stages import publish as stage
from sdkpack.stages.publish import Sent

DEFAULT_WAIT_S = 300.0
_FOLDER = "folder"
_URL = re.compile(r"(?is)(?:([a-z][\w-]*)\+)?([a-z]\w+)://(.*)")
_MAX_CREDENTIALS_BYTES = 1 << 20


@dataclass(frozen=True)
class Published:
    target: str
    dry_run: bool
    files: list[Sent]


def publish(
    paths: Path | str | Sequence[Path | str],
    to: Path | str,
    *,
    credentials: Path | str | None = None,
    token_host: str = "",
    as_files: bool = False,
    allow_degraded: bool = False,
    wait_s: float = DEFAULT_WAIT_S,
    dry_run: bool = False,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> Published:
    """Send channels, bundles' packages, tarballs or images. Safe to repeat and to race."""
    site = Site(settings, reporter)
    to = site.settings.targets.get(str(to).lower(), str(to))
    kind, address = _parse(to)
    target = Target(address, _login(credentials), site.settings, site.reporter, token_host)
    publisher: Publisher = plugins.one("publishers", kind)(target)
    with ExitStack() as cleanup:
        found = Gathering(as_files, "image" in publisher.takes, cleanup)
        for path in [paths] if isinstance(paths, Path | str) else paths:
            found.add(path)
        if unfit := [u.filename for u in found.uploads.values() if u.kind not in publisher.takes]:
            raise UsageError(
                f"a target of the kind {kind} takes only {'s and '.join(publisher.takes)}s, "
                f"not {some(unfit, 3)}",
                "Files go to a folder, s3:// or raw+https://, and images to oci://.",
            )
        if found.fallbacks and not allow_degraded:
            raise SdkpackError(
                f"{some(found.fallbacks, 3)} is from a fallback source, and may be degraded: "
                "the vendor's files were out of reach",
                "Build into a new folder, from the vendor's files or with --source, or pass "
                "--allow-degraded.",
            )
        sent = stage.publish([*found.uploads.values()], publisher, dry_run, wait_s)
    return Published(to, dry_run, sent)


def _parse(to: str) -> tuple[str, str]:
    """The publisher's name, and the address that it gets."""
    if not to.strip():
        raise UsageError("--to is empty", "If a variable should give it, set that.")
    if not (found := _URL.fullmatch(to.strip())):
        return _FOLDER, os.path.abspath(os.path.expanduser(to))
    kind, scheme, rest = (found[1] or "").lower(), found[2].lower(), found[3]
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


def _login(credentials: Path | str | None) -> Login | None:
    if credentials:
        text = decode(read_limited(Path(credentials), _MAX_CREDENTIALS_BYTES), credentials).strip()
        user, colon, password = text.partition(":")
        login, origin = Login(user, password) if colon else Login("", text), str(credentials)
    else:
        user, password, token = (
            os.environ.get(f"SDKPACK_PUBLISH_{name}", "").strip()
            for name in ("USER", "PASSWORD", "TOKEN")
        )
        if not (user or password or token):
            return None
        login, origin = Login(user, password or token), "SDKPACK_PUBLISH_*"
    is_text = (login.user + login.secret).isprintable()
    if not login.secret or not is_text or not (login.user or login.secret.isascii()):
        raise UsageError(
            f"{origin} gives no usable secret", "Give one token, or one user with a password."
        )
    return login
