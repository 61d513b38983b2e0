"""The order of versions. Vendors' are not PEP 440's."""

import re

# A candidate is a full release, but comes before a number in its place: 8.0.RC3, 8.0.0, 8.1.RC1.
_WORDS = {"alpha": -4, "beta": -3, "t": -2, "rc": -1}
_END = 0
_OTHER_WORD = 1
_NUMBER = 2


def version_key(version: str) -> tuple[int, ...]:
    """Only its numbers: enough for glibc, compilers and libraries."""
    return tuple(int(number) for number in re.findall(r"\d+", version))


def release_key(version: str) -> tuple[tuple[int, int], ...]:
    steps = (
        (_WORDS.get(word, _OTHER_WORD) if word else _NUMBER, int(number))
        for word, number in re.findall(r"([a-z]*)[.-]?(\d+)", version.lower())
    )
    return (*steps, (_END, 0))


def has_reached(version: str, line: str) -> bool:
    """Whether `version` is of that line, such as 8.1, or of a later one."""
    bound = release_key(line)[:-1]
    return release_key(version)[: len(bound)] >= bound
