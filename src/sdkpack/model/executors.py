"""Where the builds of a matrix run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import TypeVar

from sdkpack.base.errors import SdkpackError
from sdkpack.model.reporter import Reporter
from sdkpack.model.settings import Settings

T = TypeVar("T")
# Can be pickled, needs no network, and raises only SdkpackError. It takes the number of threads.
Work = Callable[[int], T]
JobResults = Generator[tuple[int, T | SdkpackError], None, None]


class Executor(ABC):
    """Register a subclass under the entry-point group `sdkpack.executors`."""

    def __init__(self, settings: Settings, out: Path, reporter: Reporter) -> None:
        self.settings = settings
        self.out = out
        self.reporter = reporter

    @classmethod
    def fits_here(cls) -> bool:
        """Whether `--executor auto` should prefer this to `local`."""
        return False

    @abstractmethod
    def run(self, jobs: Sequence[Work[T]]) -> JobResults[T]:
        """Each job's number with its result or failure, as they end. Closing stops the rest."""
