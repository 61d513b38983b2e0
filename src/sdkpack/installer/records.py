"""Plain JSON or TOML values as dataclasses, checked. msgspec does this where it is at hand."""

import dataclasses
import types
import typing
from typing import Any, TypeVar

from sdkpack.installer.errors import suggest

T = TypeVar("T")


def from_plain(kind: type[T], value: object, where: str = "") -> T:
    """Raises ValueError, naming the field."""
    result: T = _convert(kind, value, where)
    return result


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is types.UnionType:  # only `X | None`
        return None if value is None else _convert(arguments[0], value, where)
    wanted = dict if dataclasses.is_dataclass(kind) else origin
    found = type(value)
    if found is not wanted and (wanted, found) != (float, int):
        raise ValueError(f"{where or 'it'} should be {wanted.__name__}, not {found.__name__}")
    if origin is list:
        return [_convert(arguments[0], item, f"{where}[{n}]") for n, item in enumerate(value)]
    if origin is dict:
        return {key: _convert(arguments[1], item, f"{where}.{key}") for key, item in value.items()}
    if wanted is not dict:
        return value
    fields, start = typing.get_type_hints(kind), f"{where}." if where else ""
    for name in value.keys() - fields.keys():
        raise ValueError(f"the field {start}{name} is unknown. {suggest(name, fields)}")
    try:
        return kind(**{name: _convert(fields[name], v, start + name) for name, v in value.items()})
    except TypeError as error:
        raise ValueError(f"{where or 'it'} lacks {str(error).rpartition(': ')[2]}") from None
