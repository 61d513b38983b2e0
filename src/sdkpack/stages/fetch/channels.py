"""A conda channel's name becomes a URL the way the user's own conda would make it."""

import os

from sdkpack.model import Blob, Source
from sdkpack.stages.fetch.condarc import read_condarc


class ChannelSource(Source):
    def url(self, blob: Blob) -> str | None:
        """It may hold a login, and never reaches a lock."""
        name, _, subdir = str(blob.channel).rpartition("/")
        return f"{channel_url(name)}/{subdir}/{blob.filename}"


def channel_url(name: str) -> str:
    settings = read_condarc()
    mirrors, custom = settings.mirrored_channels.get(name), settings.custom_channels.get(name)
    # A final setting outranks even the variable.
    given = None if "channel_alias" in settings.final else os.environ.get("CONDA_CHANNEL_ALIAS")
    if mirrors:
        base = mirrors[0]
    elif top := custom or given or settings.channel_alias:
        base = f"{top.rstrip('/')}/{name}"
    else:
        from rattler import Channel

        base = Channel(name).base_url
    return os.path.expandvars(base).rstrip("/")
