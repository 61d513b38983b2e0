"""Globs."""

import re
from functools import cache

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def glob_regex(glob: str) -> str:
    """`*` and `?` stay within one name, `**` crosses folders, and `{a,b}` is either."""
    pieces = re.split(r"(\{[^{},]*,[^{}]*\}|\*\*/|\*\*|\*|\?)", glob)
    return "".join(
        _WILDCARDS.get(piece) or _either(piece) if index % 2 else re.escape(piece)
        for index, piece in enumerate(pieces)
    )


def _either(braced: str) -> str:
    return f"(?:{'|'.join(map(glob_regex, braced[1:-1].split(',')))})"


@cache
def _any_of(globs: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(glob_regex(glob) for glob in globs))


def matches(path: str, globs: tuple[str, ...]) -> bool:
    return bool(globs) and _any_of(globs).fullmatch(path) is not None


@cache
def _folder(glob: str) -> re.Pattern[str]:
    return re.compile(glob_regex(glob.strip("/")) + "/" if glob else "")


def below(path: str, folder: str, only: tuple[str, ...] = ()) -> str | None:
    """The rest of `path` below the glob `folder`, if it lies there and the rest fits `only`."""
    if not (found := _folder(folder).match(path)):
        return None
    rest = path[found.end() :]
    return rest if not only or matches(rest, only) else None
