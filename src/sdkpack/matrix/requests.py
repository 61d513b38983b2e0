"""From the entries of a matrix to its requests."""

import dataclasses
import glob
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.text import words
from sdkpack.matrix.lock_files import is_project_lock
from sdkpack.model import Request, UsageError
from sdkpack.model.settings import MatrixEntry, listed


@dataclass(frozen=True)
class Combination:
    request: Request
    entry: MatrixEntry
    number: int  # of the entry, from 1


def expand(entries: Sequence[MatrixEntry], given: Request) -> list[Request]:
    """Every combination of each entry, once. What `given` sets wins over an entry."""
    requests: list[Request] = []
    for item in combinations_of(entries, given):
        if item.request not in requests:
            requests.append(item.request)
    return requests


def combinations_of(entries: Sequence[MatrixEntry], given: Request) -> list[Combination]:
    return [
        Combination(request, entry, number)
        for number, entry in enumerate(entries, 1)
        for request in _requests(entry, given)
    ]


def _requests(entry: MatrixEntry, given: Request) -> Iterator[Request]:
    locks = [path for pattern in listed(entry.lock) for path in _matching(pattern)]
    lists = [
        words(listed(values)) for values in (entry.sdk, entry.platform, entry.chip, entry.python)
    ]
    combinations = itertools.product(*(values or [""] for values in (locks, *lists)))
    for lock, sdk, platform, chip, python in combinations:
        yield dataclasses.replace(
            given,
            sdk=given.sdk or sdk,
            lock=given.lock or lock or None,
            platform=given.platform or platform,
            chip=given.chip or chip or None,
            components=given.components or listed(entry.components),
            with_=given.with_ or listed(entry.with_),
            without=given.without or listed(entry.without),
            formats=given.formats or listed(entry.format),
            source=entry.source if given.source == Request.source else given.source,
            compression=given.compression or entry.compression,
            build_number=entry.build_number if given.build_number is None else given.build_number,
            for_=entry.for_ or None,
            app=entry.app or None,
            python=given.python or python or None,
            glibc=given.glibc or entry.glibc,
            out=entry.out if entry.out and given.out == Request.out else given.out,
            compact=given.compact or entry.compact,
            split=given.split or entry.split,
        )


def _matching(pattern: str) -> list[str]:
    """A lock that `sdkpack lock` wrote belongs to its own entry, so no wildcard takes it."""
    paths = sorted(glob.glob(pattern))
    if re.search(r"(?<!\[)[*?]", pattern):
        paths = [path for path in paths if not is_project_lock(Path(path))]
    if not paths:
        raise UsageError(
            f"no lock of the matrix is at {pattern}",
            "`sdkpack fetch` writes such locks. Those of `sdkpack lock` need no `lock` entry.",
        )
    return paths
