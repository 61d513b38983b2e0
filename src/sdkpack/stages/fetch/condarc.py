"""What conda's settings files say about reaching channels, merged as conda merges them.

conda's own reader needs all of conda, and rattler reads only pixi's settings.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from sdkpack.base.leftovers import is_leftover
from sdkpack.base.text import decode, read_limited
from sdkpack.model import UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES

_SYSTEM = ("C:/ProgramData/conda",) if os.name == "nt" else ("/etc/conda", "/var/lib/conda")
_FINAL = re.compile(r"(?m)^(\w+):.*#!final")  # how a site forbids later files to differ

_OLDER_NAMES = {
    "channel": "channels",
    "verify_ssl": "ssl_verify",
    "client_cert": "client_ssl_cert",
    "client_cert_key": "client_ssl_cert_key",
}
_FROM_VARIABLES = ("channel_alias", "ssl_verify", "client_ssl_cert", "client_ssl_cert_key")


class Condarc(msgspec.Struct):
    channel_alias: str = ""
    channels: list[str] = []
    default_channels: list[str] = []
    custom_channels: dict[str, str] = {}
    custom_multichannels: dict[str, list[str]] = {}
    mirrored_channels: dict[str, list[str]] = {}
    proxy_servers: dict[str, str | None] = {}
    ssl_verify: bool | str = True
    client_ssl_cert: str = ""
    client_ssl_cert_key: str = ""


def read_condarc() -> Condarc:
    merged: dict[str, Any] = {}
    final: set[str] = set()
    for values, final_names in (*map(_read, _files()), (_variables(), [])):
        for name, value in values.items():
            if name not in final:
                merged[name] = value if name in final_names else _over(merged.get(name), value)
        final.update(final_names)
    return msgspec.convert(merged, Condarc)


def _over(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict):
        return earlier | later
    return later + earlier if isinstance(earlier, list) else later


def _variables() -> dict[str, Any]:
    values: dict[str, Any] = {n: os.environ.get(f"CONDA_{n.upper()}") for n in _FROM_VARIABLES}
    values["channels"] = os.environ.get("CONDA_CHANNELS", "").replace(",", " ").split()
    return {name: value for name, value in values.items() if value}


def _files() -> Iterator[Path]:
    """Later ones win."""
    get = os.environ.get
    config = get("XDG_CONFIG_HOME") and f"{get('XDG_CONFIG_HOME')}/conda"
    program = get("CONDA_EXE") or shutil.which("conda")
    base_install = program and str(Path(program).parent.parent)
    roots = (get("CONDA_ROOT") or base_install, get("MAMBA_ROOT_PREFIX"))
    places = [
        *_within(*_SYSTEM, *roots, config, "~/.config/conda", "~/.conda"),
        *("~/.condarc", "~/.mambarc", *_within(get("CONDA_PREFIX"))),
        *(get("CONDARC"), get("MAMBARC")),
    ]
    for path in (Path(os.path.expanduser(place)) for place in places if place):
        if os.path.isfile(path):
            yield path
        with suppress(OSError):
            found = (p for p in path.iterdir() if not is_leftover(p.name))
            yield from sorted(p for p in found if p.suffix in (".yml", ".yaml"))


def _within(*folders: str | None) -> list[str]:
    names = (".condarc", "condarc", "condarc.d")
    return [f"{folder}/{name}" for folder in folders if folder for name in names]


def _read(path: Path) -> tuple[dict[str, Any], list[str]]:
    """The settings that concern us, and the names of the final ones."""
    import yaml

    text = decode(read_limited(path, MAX_DOCUMENT_BYTES), path)
    try:
        given = {_OLDER_NAMES.get(k, k): v for k, v in {**(yaml.safe_load(text) or {})}.items()}
        own = {
            name: value
            for name, value in given.items()
            if name in Condarc.__struct_fields__ and (value or value is False)
        }
        msgspec.convert(own, Condarc)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a valid .condarc: {error}", "Correct it.") from None
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        # The parser's message would quote the file, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise UsageError(
            f"{path} is not a valid .condarc: its YAML is wrong{where}",
            "Correct it. Each setting is `NAME: VALUE`, indented with plain spaces.",
        ) from None
    return own, _FINAL.findall(text)
