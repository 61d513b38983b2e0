"""Globs."""

import re
from functools import cache

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def glob_regex(glob: str) -> str:
    """`*` and `?` stay within one name; `**` crosses folders."""
    pieces = re.split(r"(\*\*/|\*\*|\*|\?)", glob)
    return "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in pieces)


@cache
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(glob_regex(glob) for glob in globs))


def matches(path: str, globs: tuple[str, ...]) -> bool:
    return bool(globs) and _any_of(globs).fullmatch(path) is not None
