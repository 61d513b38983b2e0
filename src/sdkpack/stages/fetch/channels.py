"""A conda channel's name becomes a URL the way the user's own conda would make it."""

import os
from pathlib import Path
from typing import Any

from sdkpack.installer.text import decode, read_limited
from sdkpack.model import Blob, Source, UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES


def _condarc() -> dict[str, Any]:
    import yaml

    prefixes = (os.environ.get(name) for name in ("CONDA_ROOT", "MAMBA_ROOT_PREFIX"))
    # In conda's order: later files win.
    places = [
        *("/etc/conda/.condarc", "/etc/conda/condarc"),
        *(f"{prefix}/.condarc" for prefix in prefixes if prefix),
        *("~/.config/conda/.condarc", "~/.conda/.condarc", "~/.condarc", "~/.mambarc"),
        os.environ.get("CONDA_PREFIX") and f"{os.environ['CONDA_PREFIX']}/.condarc",
        os.environ.get("CONDARC"),
    ]
    settings: dict[str, Any] = {}
    for path in (Path(os.path.expanduser(place)) for place in places if place):
        if not os.path.isfile(path):
            continue
        try:
            settings |= yaml.safe_load(decode(read_limited(path, MAX_DOCUMENT_BYTES), path)) or {}
        except (yaml.YAMLError, TypeError, ValueError, RecursionError):
            # The parser's message would quote the file, which may hold a token.
            raise UsageError(f"{path} is not a valid .condarc", "Correct it.") from None
    return settings


class ChannelSource(Source):
    def url(self, blob: Blob) -> str | None:
        """It may hold a login, and never reaches a lock."""
        name, _, subdir = str(blob.channel).rpartition("/")
        return f"{channel_url(name)}/{subdir}/{blob.filename}"


def channel_url(name: str) -> str:
    settings = _condarc()
    mirrors = (settings.get("mirrored_channels") or {}).get(name)
    custom = (settings.get("custom_channels") or {}).get(name)
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or settings.get("channel_alias")
    if mirrors:
        base = mirrors[0]
    elif custom or alias:
        base = f"{str(custom or alias).rstrip('/')}/{name}"
    else:
        from rattler import Channel

        base = Channel(name).base_url
    return os.path.expandvars(str(base)).rstrip("/")
