"""Text: reading files as editors save them, and making others' words safe to show."""

import io
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from sdkpack.base.errors import UsageError, check_format
from sdkpack.base.streams import joined, read_chunks

WIDTH = 100  # of the text that we wrap

# tomllib's time and memory grow with the square of a dotted key's length.
_KEY_PART = r"""[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_ENDLESS_KEY = re.compile(rf"(?:\.[ \t]*+(?:{_KEY_PART})[ \t]*+){{64}}")
# Also in a URL that was taken for a path and lost a slash, or whose password has a raw slash.
_USERINFO = re.compile(r"(?i)([a-z0-9]{2}://?)(?:[^\s/]*|[^\s/:@]*:(?!\d*/)\S*)@")
_QUERY = re.compile(r"(/[^\s?'\"]*)\?[^\s'\")]+")
_CONFLICT_MARK = re.compile(r"(?m)^(?:<{7}|={7}|>{7})(?: |$)")
_PATH_TOKEN = re.compile(r"/t/[^/\s]+/")  # how conda servers carry a token
_TAKE_ONE_SIDE = "Take one side whole, with `git checkout --ours FILE` or `--theirs`."


def read_limited(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as stream:
            content = joined(read_chunks(stream, limit + 1))  # one read would reserve the limit
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Check the path.") from error
    if len(content) > limit:
        raise UsageError(
            f"{path} is larger than {limit >> 20} MiB, the limit for this kind of file",
            "Check that it is the file you meant.",
        )
    return content


def decode(content: bytes, origin: object) -> str:
    """Text with LF line ends, from UTF-8, UTF-16 or UTF-32."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{origin}: line {line} is not UTF-8", "Save it as UTF-8.") from error


def loads_toml(text: str) -> dict[str, Any]:
    """Raises ValueError or RecursionError, as json.loads does."""
    import tomllib  # an install needs none

    if _ENDLESS_KEY.search(text):
        raise ValueError("a key is nested too deep")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if conflict := merge_conflict(text):
            raise ValueError(conflict) from error
        place = re.search(r"line (\d+), column (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        raise ValueError(f"{error}{odd_character(line, int(place[2]) if place else 1)}") from error


def merge_conflict(text: str) -> str:
    """Where git left its marks, or nothing."""
    if mark := _CONFLICT_MARK.search(text):
        line = text.count("\n", 0, mark.start()) + 1
        return f"line {line} has the marks of an unresolved merge conflict"
    return ""


def odd_character(line: str, column: int = 1) -> str:
    """Names what a web page or a word processor put in place of a plain space, quote or dash."""
    for character in line[column - 1 :] + line:
        if not character.isascii() and not character.isalnum():
            name = unicodedata.name(character, "character").lower()
            return f"; there is a {name} (U+{ord(character):04X}) in it, which needs retyping"
    return ""


def parse_json(content: bytes, newest_format: int, origin: object) -> dict[str, Any]:
    """A stored JSON object whose format version this release reads."""
    try:
        document = json.loads(decode(content, origin))
    except (ValueError, RecursionError) as error:
        if conflict := merge_conflict(getattr(error, "doc", "")):
            raise UsageError(f"{origin}: {conflict}", _TAKE_ONE_SIDE) from error
        raise UsageError(f"{origin} is not valid JSON: {error}", "Copy it again.") from error
    if not isinstance(document, dict):
        raise UsageError(f"{origin} is not a JSON object", "Check that it is the file you meant.")
    check_format(document.get("format"), newest_format, origin)
    return document


def dump_json(document: object) -> bytes:
    """The same bytes for the same values."""
    return (json.dumps(document, indent=1, sort_keys=True) + "\n").encode()


def words(lists: Sequence[str]) -> list[str]:
    """The lower-case items of comma-separated lists."""
    text = lists if isinstance(lists, str) else ",".join(lists)
    return list(dict.fromkeys(text.lower().replace(",", " ").split()))


def licenses_in(expressions: Iterable[str]) -> list[str]:
    """The terms of SPDX expressions that all apply, each once. One with a choice stays whole."""
    found = set()
    for text in expressions:
        found.update([text] if " OR " in text else text.split(" AND "))
    return sorted(found)


def wrapped(text: str, opening: str = "", hanging: int = 0) -> list[str]:
    """Later lines start `hanging` columns after the end of `opening`. No word is broken."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=opening,
        subsequent_indent=" " * (len(opening) + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )


def printable(text: str) -> str:
    """Another program's words, as one line that cannot disturb a terminal."""
    return "".join(filter(str.isprintable, " ".join(text.split())))


def last_line(text: str) -> str:
    return printable("".join(text.strip().splitlines()[-1:]))


def hide_passwords(text: str) -> str:
    """The last guard on every message. It leaves paths and queries, which may be what to type."""
    return _USERINFO.sub(r"\1***@", text) if "@" in text else text


def redact(text: str) -> str:
    """`text` without the user, password, query or path token of any URL in it."""
    return _PATH_TOKEN.sub("/t/***/", _QUERY.sub(r"\1?***", hide_passwords(text)))
