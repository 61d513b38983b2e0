"""A build that is decided, and what comes of it."""

from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.model import Artifact, Lock, Plan
from sdkpack.model.comparison import Comparison
from sdkpack.model.emitters import Runtime
from sdkpack.store.cache import Cached
from sdkpack.tree.channel import CHANNEL_FOLDER

_SIDECARS = ("manifest", "chunks", "signature")


@dataclass(frozen=True)
class Task:
    """A build that is decided. It can be pickled."""

    plan: Plan
    given: dict[str, Cached]  # the user's own files, by input
    out: Path
    runtime: Runtime | None = None
    skipped: dict[str, str] = field(default_factory=dict)  # format: why


@dataclass(frozen=True)
class Contents:
    """What only reading the inputs could tell."""

    comparisons: list[Comparison] = field(default_factory=list)  # with vendors' manifests
    lacks: str = ""  # what matters, and could not be packaged
    warnings: list[str] = field(default_factory=list)  # said again when the build is reused


@dataclass(frozen=True)
class Build:
    lock: Lock
    lock_path: Path
    files: list[Artifact]
    reused: bool = False  # nothing had changed, so nothing was made
    skipped: dict[str, str] = field(default_factory=dict)  # format: why
    contents: Contents = field(default_factory=Contents)

    @property
    def degraded(self) -> bool:
        return self.lock.degraded or bool(self.contents.lacks)

    @property
    def artifacts(self) -> list[Artifact]:
        return [file for file in self.files if file.format not in _SIDECARS]

    @property
    def sidecars(self) -> list[Artifact]:
        """What goes with a bundle: its manifest, its chunk index and its signatures."""
        return [file for file in self.files if file.format in _SIDECARS]

    @property
    def channel(self) -> Path | None:
        has_packages = any(artifact.format == "conda" for artifact in self.artifacts)
        return self.lock_path.parent / CHANNEL_FOLDER if has_packages else None


@dataclass(frozen=True)
class Fetched:
    lock: Lock
    lock_path: Path
    files: dict[str, Cached]  # by input
    skipped: dict[str, str]  # format: why its needs could not be fetched
