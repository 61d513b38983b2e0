"""What conda's settings files say about channels' addresses, merged as conda merges them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from sdkpack.installer.text import decode, read_limited
from sdkpack.model import UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES

_SYSTEM = ("C:/ProgramData/conda",) if os.name == "nt" else ("/etc/conda", "/var/lib/conda")
_FINAL = re.compile(r"(?m)^(\w+):.*#!final")  # how a site forbids later files to differ


class Condarc(msgspec.Struct):
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    mirrored_channels: dict[str, list[str]] = {}
    final: set[str] = set()


def read_condarc() -> Condarc:
    merged = Condarc()
    for path in _files():
        own = _read(path, merged.final)
        merged.channel_alias = own.channel_alias or merged.channel_alias
        merged.custom_channels |= own.custom_channels
        merged.mirrored_channels |= own.mirrored_channels
        merged.final |= own.final
    return merged


def _files() -> Iterator[Path]:
    """Later ones win."""
    get = os.environ.get
    config = get("XDG_CONFIG_HOME") and f"{get('XDG_CONFIG_HOME')}/conda"
    roots = (get("CONDA_ROOT"), get("MAMBA_ROOT_PREFIX"))
    places = [
        *_within(*_SYSTEM, *roots, config, "~/.config/conda", "~/.conda"),
        *("~/.condarc", "~/.mambarc", *_within(get("CONDA_PREFIX"))),
        *(get("CONDARC"), get("MAMBARC")),
    ]
    for path in (Path(os.path.expanduser(place)) for place in places if place):
        if os.path.isfile(path):
            yield path
        with suppress(OSError):
            yield from sorted(p for p in path.iterdir() if p.suffix in (".yml", ".yaml"))


def _within(*folders: str | None) -> list[str]:
    names = (".condarc", "condarc", "condarc.d")
    return [f"{folder}/{name}" for folder in folders if folder for name in names]


def _read(path: Path, settled: set[str]) -> Condarc:
    import yaml

    text = decode(read_limited(path, MAX_DOCUMENT_BYTES), path)
    try:
        given = {**(yaml.safe_load(text) or {})}
        own = {name: value for name, value in given.items() if value and name not in settled}
        return msgspec.convert(own | {"final": _FINAL.findall(text)}, Condarc)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a valid .condarc: {error}", "Correct it.") from None
    except (yaml.YAMLError, TypeError, ValueError, RecursionError):
        # The parser's message would quote the file, which may hold a token.
        raise UsageError(f"{path} is not a valid .condarc", "Correct it.") from None
