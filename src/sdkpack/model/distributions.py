"""An application's packages, as they were resolved, and what reading one tells."""

from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.model.sources import Remote


@dataclass(frozen=True)
class Distribution:
    """A wheel, or a package of an installed environment."""

    name: str  # in its normal form
    version: str
    filename: str = ""
    sha256: str = ""  # empty if its index gives none
    size: int | None = None
    remote: Remote | None = None
    is_direct: bool = False  # the application names it by its URL or path
    metadata_folder: Path | None = None  # of an installed package

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def is_pure(self) -> bool:
        return self.filename.endswith("-any.whl")


@dataclass(frozen=True)
class Linkage:
    """What a package's files and metadata ask for."""

    needed: dict[str, str] = field(default_factory=dict)  # libraries, each with a file that links
    held: list[str] = field(default_factory=list)  # its own libraries
    classifiers: list[str] = field(default_factory=list)
    optional: list[str] = field(default_factory=list)  # the packages of its extras
