"""Loading the files that users type: tables, recipes, settings and locks."""

import re
from dataclasses import is_dataclass
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

from sdkpack.base.errors import UsageError, check_format, did_you_mean
from sdkpack.base.text import decode, loads_toml, odd_character, read_limited, redact
from sdkpack.tree.manifest import NAME_PATTERN, VERSION_PATTERN

MAX_DOCUMENT_BYTES = 8 << 20
MAX_DEPTH = 16

_WORDS_FOR: dict[str, str] = {}


def matching(pattern: str, words: str, max_length: int | None = None) -> msgspec.Meta:
    """`words` say in an error what such a value is."""
    _WORDS_FOR[f"Expected `str` matching regex {pattern!r}"] = words
    return msgspec.Meta(pattern=pattern, max_length=max_length)


Name = Annotated[str, matching(NAME_PATTERN, "lower-case words joined by - or _", 48)]
Version = Annotated[str, matching(VERSION_PATTERN, "a version such as 11.8.0 or 8.2.rc1", 48)]
Sha256 = Annotated[str, matching(r"^[0-9a-f]{64}\Z", "a SHA-256 of 64 hexadecimal digits")]
FileName = Annotated[str, matching(r"^\w[\w.+~! -]*\Z", "a plain file name, with no folder", 200)]
Count = Annotated[int, msgspec.Meta(ge=0)]

# Fields whose values mean the same in any letter case.
_CASE_BLIND = {"sha256", "md5", "alternatives", "platform", "source", "container", "compression"}
_STEP = r"\.(\w+)|\[(\d+|\.\.\.)\]"  # of a place as msgspec writes it: a field, or an entry
_FIX = "Correct that field; docs/formats.md describes the file."

T = TypeVar("T")


class StoredValue(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A value that is stored. An unknown field is an error, so a typing slip is caught."""


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return loads_toml(decode(read_limited(path, MAX_DOCUMENT_BYTES), path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "Correct that place.") from error


def load_toml(path: Path, kind: type[T], newest_format: int) -> T:
    document = read_toml(path)
    check_format(document.get("format"), newest_format, path)
    return convert(document, kind, path)


def in_stored_order(document: object) -> object:
    """With sorted keys, so that a value acts the same before and after it has been stored."""
    return msgspec.to_builtins(document, order="sorted")


def convert(document: object, kind: type[T], origin: object, fix: str = _FIX) -> T:
    try:
        document = _normalised(document, "", 0)
        return msgspec.convert(document, kind)
    except (msgspec.ValidationError, ValueError) as error:
        problem, _, place = str(error).partition(" - at ")
        guess = ""
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
            guess = did_you_mean(unknown[1], _fields_at(place, kind))
        place = _with_keys(place, document, kind)
        if words := _WORDS_FOR.get(problem):
            problem = _refusal(_text_at(place, document), words)
        place = place.replace("$.", "")
        where = f"field {place}: " if place else ""
        raise UsageError(f"{origin}: {where}{problem}", guess + fix) from error


def _refusal(value: str | None, words: str) -> str:
    if value is None:
        return f"a name there is not {words}"
    return f"{redact(value)[:200]!r} is not {words}{odd_character(value)}"


def _text_at(place: str, value: Any) -> str | None:
    """None if `place` means a table's key, and not its value."""
    rest = place.partition("$")[2].removesuffix("`")
    while rest and isinstance(value, dict | list):
        if isinstance(value, list):
            number, _, rest = rest[1:].partition("]")
            value = value[int(number)]
        else:  # a key may hold dots
            key = max((key for key in value if rest.startswith(f".{key}")), key=len, default="")
            rest = rest[len(key) + 1 :]
            value = value.get(key)
    return value if isinstance(value, str) else None


def _with_keys(place: str, value: Any, kind: Any) -> str:
    """msgspec writes `[...]` for a table's key. It is that of the first entry that is refused."""
    for name, index in re.findall(_STEP, place):
        if "[...]" not in place:
            break
        kind = _type_inside(kind, name)
        key = name
        if index == "...":
            key = next(key for key, entry in value.items() if _is_refused(entry, kind))
            place = place.replace("[...]", f".{key}", 1)
        value = value[int(index) if index.isdecimal() else key]
    return place


def _fields_at(place: str, kind: Any) -> list[str]:
    for name, _ in re.findall(_STEP, place):
        kind = _type_inside(kind, name)
    return _fields_of(kind)


def _fields_of(kind: Any) -> list[str]:
    if get_origin(kind) in (Annotated, Union, UnionType):
        return [name for option in get_args(kind) for name in _fields_of(option)]
    return list(getattr(kind, "__struct_encode_fields__", ()))


def _type_inside(kind: Any, field: str) -> Any:
    """The type of a record's `field` or, with none, of a table's or a list's entries."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin is Annotated:
        return _type_inside(arguments[0], field)
    if origin in (Union, UnionType):
        return next(filter(None, (_type_inside(option, field) for option in arguments)), None)
    if origin is dict:
        return arguments[1]
    if origin in (list, tuple):
        return arguments[0]
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return next((f.type for f in msgspec.structs.fields(kind) if f.encode_name == field), None)
    return get_type_hints(kind, include_extras=True).get(field) if is_dataclass(kind) else None


def _is_refused(value: object, kind: Any) -> bool:
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError:
        return True
    return False


def _normalised(value: object, field: str, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: _normalised(item, key, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalised(item, field, depth + 1) for item in value]
    return value.strip().lower() if isinstance(value, str) and field in _CASE_BLIND else value
