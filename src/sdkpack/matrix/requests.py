"""From the entries of a matrix to its requests."""

import dataclasses
import glob
import itertools
from collections.abc import Iterator, Sequence

from sdkpack.base.text import words
from sdkpack.model import Request, UsageError
from sdkpack.model.settings import MatrixEntry, listed


def expand(entries: Sequence[MatrixEntry], given: Request) -> list[Request]:
    """Every combination of each entry, once. What `given` sets wins over an entry."""
    requests: list[Request] = []
    for request in (request for entry in entries for request in _combinations(entry, given)):
        if request not in requests:
            requests.append(request)
    return requests


def _combinations(entry: MatrixEntry, given: Request) -> Iterator[Request]:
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
        )


def _matching(pattern: str) -> list[str]:
    if not (paths := sorted(glob.glob(pattern))):
        raise UsageError(f"no lock of the matrix is at {pattern}", "`sdkpack fetch` writes locks.")
    return paths
