"""Names inside a tree: which are allowed, and where links lead. Touches no disk."""

import re
from collections.abc import Iterable, Iterator, Mapping

from sdkpack.base.errors import SdkpackError

MAX_PATH_BYTES = 2048
MAX_NAME_BYTES = 255
MAX_LINK_HOPS = 40  # Linux's own limit

# Backslashes separate folders on Windows; surrogates stand for bytes that are not UTF-8.
_FORBIDDEN = re.compile("[\x00-\x1f\x7f\\\\\ud800-\udfff]")
# Most names need no closer look, and a build looks at each several times.
_PLAIN = re.compile(r"(?:[\w+-][\w.+-]{0,254}+/){0,31}+[\w+-][\w.+-]{0,254}+", re.ASCII)
_UNTRUSTED = "Nothing was kept. Get the file again from a source that you trust."


def clean_path(name: str) -> str:
    """`name` without `.` and repeated slashes. Refuses a name that could leave the tree."""
    if len(name) <= MAX_PATH_BYTES and _PLAIN.fullmatch(plain := name.removeprefix("./")):
        return plain
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if name.startswith("/") or re.match(r"[A-Za-z]:/", name):
        why = "it is absolute"
    elif ".." in parts:
        why = "it climbs out of its folder"
    elif _FORBIDDEN.search(name):
        why = "it holds a control character, a backslash or bytes that are not UTF-8"
    elif len(name.encode()) > MAX_PATH_BYTES:
        why = f"it is longer than {MAX_PATH_BYTES} bytes"
    elif any(len(part.encode()) > MAX_NAME_BYTES for part in parts):
        why = f"a part of it is longer than {MAX_NAME_BYTES} bytes"
    else:
        return "/".join(parts)
    raise SdkpackError(f"unsafe path {name[:200]!r}: {why}", _UNTRUSTED)


def is_windows(platform: str) -> bool:
    return platform.startswith("win-")


def parents(path: str) -> Iterator[str]:
    """The folders above `path`, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


def folders_of(paths: Iterable[str]) -> set[str]:
    """Every folder above any of `paths`."""
    found: set[str] = set()
    for path in paths:
        for folder in parents(path):
            if folder in found:
                break
            found.add(folder)
    return found


def follow(path: str, links: Mapping[str, str]) -> str | None:
    """Where `path` leads, as the kernel would resolve it; None for a loop.

    Refuses a path that passes outside the tree on the way, even if it comes back.
    """
    reached: list[str] = []
    ahead = path.split("/")[::-1]
    hops = 0
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not reached:
                raise _escape(path, links)
            reached.pop()
        elif part not in ("", "."):
            target = links.get("/".join([*reached, part]))
            if target is None:
                reached.append(part)
                continue
            hops += 1
            if hops > MAX_LINK_HOPS:
                return None
            if not target or target.startswith("/") or _FORBIDDEN.search(target):
                raise _escape(path, links)
            ahead += target.split("/")[::-1]
    return "/".join(reached)


def _escape(path: str, links: Mapping[str, str]) -> SdkpackError:
    target = links.get(path, "")[:200]
    return SdkpackError(f"unsafe link {path!r} -> {target!r}: it leads out of the tree", _UNTRUSTED)
