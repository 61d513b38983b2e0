"""Plain JSON or TOML values as dataclasses, checked. msgspec does this where it is at hand."""

import dataclasses
import re
import types
import typing
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.text import parse_json, read_limited

T = TypeVar("T")


def read_record(path: Path, kind: type[T], newest_format: int, limit: int, hint: str) -> T:
    document = parse_json(read_limited(path, limit), newest_format, path)
    del document["format"]
    try:
        return from_plain(kind, document, skip_unknown=True)
    except ValueError as error:
        raise UsageError(f"{path}: {error}", hint) from error


def check_regex(pattern: str, groups: int = 0) -> None:
    try:
        if re.compile(pattern).groups < groups:
            raise ValueError(f"the pattern {pattern!r} needs a group in parentheses")
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from error


def from_plain(kind: type[T], value: object, where: str = "", *, skip_unknown: bool = False) -> T:
    """Raises ValueError, naming the field.

    `skip_unknown` is for what sdkpack wrote: a later release may have added optional fields.
    """
    result: T = _convert(kind, value, where, skip_unknown)
    return result


def _convert(kind: Any, value: Any, where: str, skip_unknown: bool) -> Any:
    convert = partial(_convert, skip_unknown=skip_unknown)
    origin = typing.get_origin(kind) or kind
    arguments = typing.get_args(kind)
    if origin is types.UnionType:  # only `X | None`
        return None if value is None else convert(arguments[0], value, where)
    wanted = dict if dataclasses.is_dataclass(kind) else list if origin is tuple else origin
    found = type(value)
    if found is not wanted and (wanted, found) != (float, int):
        raise ValueError(f"{where or 'it'} should be {wanted.__name__}, not {found.__name__}")
    if origin is list:
        return [convert(arguments[0], item, f"{where}[{n}]") for n, item in enumerate(value)]
    if origin is tuple:
        if len(value) != len(arguments):
            raise ValueError(f"{where} should have {len(arguments)} items")
        return tuple(convert(arguments[n], item, f"{where}[{n}]") for n, item in enumerate(value))
    if origin is dict:
        return {key: convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if wanted is not dict:
        return value
    fields = typing.get_type_hints(kind)
    start = f"{where}." if where else ""
    if (unknown := value.keys() - fields.keys()) and not skip_unknown:
        name = min(unknown)
        raise ValueError(f"the field {start}{name} is unknown. {suggest(name, fields)}")
    known = (name for name in value if name in fields)
    try:
        return kind(**{name: convert(fields[name], value[name], start + name) for name in known})
    except TypeError as error:
        raise ValueError(f"{where or 'it'} lacks {str(error).rpartition(': ')[2]}") from None
