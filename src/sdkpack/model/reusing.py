"""What an earlier build leaves for the next, so that only what has changed is made again."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Kept:
    """A package that is expected to come out the same."""

    path: Path
    sha256: str
    trace: str  # a hash of all that went into it


class ChangedError(Exception):
    """A kept package would have come out otherwise, and its files have gone by."""
