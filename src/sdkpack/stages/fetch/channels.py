"""A conda channel's name becomes URLs the way the user's own conda would make them."""

import os

from sdkpack.model import Blob, Source
from sdkpack.model.sources import Connection, Remote
from sdkpack.settings import Settings
from sdkpack.stages.fetch.condarc import Condarc, read_condarc

_TRUE = ("true", "yes", "on", "1", "truststore")
_FALSE = ("false", "no", "off", "0")


class ChannelSource(Source):
    def remotes(self, blob: Blob, settings: Settings) -> list[Remote]:
        """They may hold a login, and never reach a lock."""
        name, _, subdir = str(blob.channel).rpartition("/")
        condarc = read_condarc()
        connection = _connection(condarc)
        bases = dict.fromkeys(_expanded(url).rstrip("/") for url in _urls(name, condarc))
        return [Remote(f"{base}/{subdir}/{blob.filename}", connection) for base in bases]


def _urls(name: str, condarc: Condarc) -> list[str]:
    members = condarc.mirrored_channels.get(name) or condarc.custom_multichannels.get(name)
    if members:
        return [_url_of(member, condarc) for member in members]
    if name in condarc.custom_channels:
        return [_url_of(name, condarc)]
    # Sites list a mirror by its URL, which ends in the name or in one such as conda-forge-remote.
    groups = condarc.custom_multichannels | {"defaults": condarc.default_channels}
    listed = [
        member for item in condarc.channels or ["defaults"] for member in groups.get(item, [item])
    ]
    mirrors = [
        item
        for item in listed
        if item == name or ("://" in item and name in item.rstrip("/").rpartition("/")[2])
    ]
    return [_url_of(item, condarc) for item in mirrors or [name]]


def _url_of(channel: str, condarc: Condarc) -> str:
    if "://" in channel:
        return channel
    if top := condarc.custom_channels.get(channel) or condarc.channel_alias:
        return f"{top.rstrip('/')}/{channel}"
    from rattler import Channel

    return Channel(channel).base_url


def _connection(condarc: Condarc) -> Connection:
    word = str(condarc.ssl_verify).lower()
    return Connection(
        proxies={name: _expanded(url or "") for name, url in condarc.proxy_servers.items()},
        ca_path="" if word in (*_TRUE, *_FALSE) else _expanded(str(condarc.ssl_verify)),
        verify=word not in _FALSE,
        client_certificate=_expanded(condarc.client_ssl_cert),
        client_key=_expanded(condarc.client_ssl_cert_key),
    )


def _expanded(text: str) -> str:
    return os.path.expanduser(os.path.expandvars(text))
