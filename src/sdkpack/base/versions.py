"""The order of versions. Vendors' are not PEP 440's."""

import re
from bisect import bisect
from collections.abc import Iterable
from itertools import zip_longest

# A candidate is a full release, but comes before a number in its place: 8.0.RC3, 8.0.0, 8.1.RC1.
_WORDS = {"alpha": -4, "beta": -3, "t": -2, "rc": -1}
_END = 0
_OTHER_WORD = 1
_NUMBER = 2
# A candidate counts only after a whole version: 13.0.0.rc1 is one, and 8.2.RC1 is a release.
_PRERELEASE = re.compile(r"(?<![a-z])(alpha|beta|dev|ea|pre|preview|t)(?![a-z])|\d\.\d+\.\d+\W?rc")


def version_key(version: str) -> tuple[int, ...]:
    """Only its numbers: enough for glibc, compilers and libraries."""
    return tuple(int(number) for number in re.findall(r"\d+", version))


def release_key(version: str) -> tuple[tuple[int, int], ...]:
    steps = (
        (_WORDS.get(word, _OTHER_WORD) if word else _NUMBER, int(number))
        for word, number in re.findall(r"([a-z]*)[.-]?(\d+)", version.lower())
    )
    return (*steps, (_END, 0))


def nearest_first(version: str, known: Iterable[str]) -> list[str]:
    """The next older and the next newer, and so on outwards."""
    ordered = sorted(known, key=release_key)
    place = bisect(ordered, release_key(version), key=release_key)
    pairs = zip_longest(reversed(ordered[:place]), ordered[place:])
    return [item for pair in pairs for item in pair if item]


def is_prerelease(version: str) -> bool:
    return _PRERELEASE.search(version.lower()) is not None


def has_reached(version: str, line: str) -> bool:
    """Whether `version` is of that line, such as 8.1, or of a later one."""
    bound = release_key(line)[:-1]
    return release_key(version)[: len(bound)] >= bound


def is_within(version: str, since: str, before: str) -> bool:
    """An empty bound is no bound."""
    is_too_late = before and has_reached(version, before)
    return has_reached(version, since) and not is_too_late
