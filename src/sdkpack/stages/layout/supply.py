"""What the layout stage is given."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from sdkpack.model import Members
from sdkpack.stages.layout.reading import Reading


@dataclasses.dataclass(frozen=True)
class Supply:
    """One input, ready to be read as often as needed."""

    name: str  # as the user knows it
    whole: Callable[[], Path]  # waits for a file that is still arriving
    size: int  # as far as it is known
    container: str
    open_members: Callable[[], Members]
    slow: bool = False
    known: Reading | None = None  # stands in for reading it
