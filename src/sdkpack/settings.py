"""Site settings. Arguments win over SDKPACK_* variables, and those over sdkpack.toml."""

import glob
import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
import platformdirs

from sdkpack.base.errors import UsageError, check_format
from sdkpack.model.documents import Count, StoredValue, convert, read_toml
from sdkpack.model.settings import MAX_JOBS, MatrixEntry, Settings, Waiver, listed

__all__ = ["Settings", "load_settings"]

FORMAT = 1
FILE_NAME = "sdkpack.toml"
_NAMED_MIRRORS = ("debian", "index")  # the sources whose files have no URL of their own
_FIX = "docs/settings.md describes every setting."
_ONLY_IN_THE_FILE = ("format", "headers", "targets", "matrix", "executors", "waivers")


class _SettingsLayer(StoredValue, frozen=True):
    """The settings that one place gives."""

    format: int = FORMAT
    cache: str | None = None
    offline: bool | None = None
    mirrors: dict[str, str | list[str]] | list[str] | None = None
    headers: dict[str, dict[str, str]] | None = None
    ca_file: str | None = None
    meta: str | list[str] | None = None
    recipes: str | list[str] | None = None
    jobs: Annotated[int, msgspec.Meta(ge=1, le=MAX_JOBS)] | None = None
    retries: Count | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] | None = None
    targets: dict[str, str] | None = None
    matrix: MatrixEntry | list[MatrixEntry] | None = None
    executor: str | None = None
    executors: dict[str, dict[str, str | int | bool]] | None = None
    engine: str | None = None
    waivers: list[Waiver] | None = None


def load_settings(config: Path | str | None = None, **given: Any) -> Settings:
    """The settings as the command line sees them. `given` has the fields of sdkpack.toml."""
    values: dict[str, Any] = {}
    if path := _settings_file(config):
        document = {key.lower().replace("-", "_"): item for key, item in read_toml(path).items()}
        check_format(document.get("format", FORMAT), FORMAT, path)
        values["file"] = path.absolute()
        layer = convert(document, _SettingsLayer, path, _FIX)
        _override(values, _values(layer, path.absolute().parent, path))
    for variable, fields in _variables():
        layer = convert(fields, _SettingsLayer, variable, _FIX)
        _override(values, _values(layer, Path.cwd(), variable))
    plain = msgspec.to_builtins(given, enc_hook=os.fspath)
    layer = convert(plain, _SettingsLayer, "options", _FIX)
    _override(values, _values(layer, Path.cwd(), "--mirror"))
    settings = Settings(**values)
    if settings.ca_file and not settings.ca_file.is_file():
        raise UsageError(f"the CA file {settings.ca_file} does not exist", "Check the path.")
    return settings


def _override(values: dict[str, Any], later: dict[str, Any]) -> None:
    """Each kind of mirror counts as a setting of its own, so that none drops another."""
    kinds = {_mirror_kind(old) for old, _ in later.get("mirrors", ())}
    kept = [pair for pair in values.get("mirrors", ()) if _mirror_kind(pair[0]) not in kinds]
    values.update(later)
    if kinds:
        values["mirrors"] = [*later["mirrors"], *kept]


def project_file() -> Path | None:
    """The settings of the git repository that we are in, if they lie above the current folder."""
    here = Path.cwd()
    if os.environ.get("SDKPACK_CONFIG") or (here / FILE_NAME).is_file():
        return None
    folders = [here, *here.parents]
    top = next((n for n, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    return next(filter(os.path.isfile, (folder / FILE_NAME for folder in folders[: top + 1])), None)


def _settings_file(config: Path | str | None) -> Path | None:
    if named := config or os.environ.get("SDKPACK_CONFIG"):
        return Path(named).expanduser()
    usual = (Path(FILE_NAME), platformdirs.user_config_path("sdkpack") / FILE_NAME)
    return next((path for path in usual if os.path.isfile(path)), None)


def _variables() -> list[tuple[str, dict[str, object]]]:
    layers: list[tuple[str, dict[str, object]]] = []
    for name in ("mirror", *_SettingsLayer.__struct_fields__):
        variable = f"SDKPACK_{name.upper()}"
        text = os.environ.get(variable, "").strip()
        if not text or name in _ONLY_IN_THE_FILE:
            continue
        value: object = text
        if name in ("mirror", "mirrors"):
            name = "mirrors"
            value = re.split(rf"(?i)[\s,]+(?=https?://|(?:{'|'.join(_NAMED_MIRRORS)})=)", text)
        elif name in ("meta", "recipes"):
            value = [folder for folder in text.split(os.pathsep) if folder]
        elif name == "offline":
            truth = dict.fromkeys(("1", "true", "yes", "on"), True)
            value = (truth | dict.fromkeys(("0", "false", "no", "off"), False)).get(
                text.lower(), text
            )
        elif name in ("jobs", "retries", "timeout") and re.fullmatch(r"\d{1,9}(\.\d+)?", text):
            value = float(text) if "." in text else int(text)
        layers.append((variable, {name: value}))
    return layers


def _values(layer: _SettingsLayer, base: Path, origin: object) -> dict[str, Any]:
    """The fields that `layer` sets, with its relative paths taken from `base`."""
    values = {k: v for k, v in msgspec.structs.asdict(layer).items() if v is not None}
    del values["format"]
    for name in values.keys() & {"cache", "ca_file"}:
        values[name] = base / os.path.expanduser(values[name])
    for name in values.keys() & {"meta", "recipes"}:
        values[name] = [base / os.path.expanduser(folder) for folder in listed(values[name])]
    if layer.targets:
        values["targets"] = {
            name.lower(): to if "://" in to else str(base / os.path.expanduser(to))
            for name, to in layer.targets.items()
        }
    if layer.matrix is not None:
        entries = layer.matrix if isinstance(layer.matrix, list) else [layer.matrix]
        top = glob.escape(str(base))
        values["matrix"] = [
            msgspec.structs.replace(
                entry,
                lock=[os.path.join(top, pattern) for pattern in listed(entry.lock)],
                for_=entry.for_ and str(base / entry.for_),
                app=entry.app and str(base / entry.app),
                out=entry.out and str(base / os.path.expanduser(entry.out)),
            )
            for entry in entries
        ]
    if isinstance(layer.mirrors, dict):
        pairs = [(old, new) for old, news in layer.mirrors.items() for new in listed(news)]
        values["mirrors"] = [_mirror(old, new, base, origin) for old, new in pairs]
    elif layer.mirrors is not None:
        halves = [text.partition("=")[::2] for text in layer.mirrors]
        values["mirrors"] = [_mirror(old, new, base, origin) for old, new in halves]
    return values


def _mirror_kind(old: str) -> str:
    return old if old in _NAMED_MIRRORS else "url"


def _mirror(old: str, new: str, base: Path, origin: object) -> tuple[str, str]:
    old = old.strip()
    new = new.strip()
    scheme = new.partition("://")[0].lower() if "://" in new else ""
    if is_named := old.lower() in _NAMED_MIRRORS:
        old = old.lower()
    if (
        not (is_named or re.match(r"(?i)https?://", old))
        or not new
        or scheme not in ("", "http", "https", "file")
    ):
        # The value is not shown: it may hold a password.
        raise UsageError(
            f"{origin}: a mirror is not of the form FROM=TO",
            "FROM is debian, index or the start of an http(s) URL; TO is such a URL or a folder.",
        )
    # People paste passwords as they are. Encoded, they work, and messages can hide them.
    if login := re.match(r"(?is)(https?://[^/:]*:)(?!\d+/)(.*)(@.*)", new):
        new = login[1] + quote(login[2], safe="%") + login[3]
    return old, new if scheme else str(base / os.path.expanduser(new))
