"""What every output format is: a sink that leaves finished files in the work folder."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.base.files import hash_file
from sdkpack.base.folders import set_mode, sync_file
from sdkpack.model.lock import Lock
from sdkpack.model.members import Sink, Write
from sdkpack.model.plan import Artifact, Plan
from sdkpack.tree.manifest import Entry, Manifest


@dataclass(frozen=True)
class Staged:
    """A finished artifact that is not visible yet. Its path is relative to the output folder."""

    draft: Path
    artifact: Artifact
    merge_as: str = ""  # a folder whose files join others' files, recorded under this name
    trace: str = ""  # with this, a later build may keep it
    md5: str = ""  # of a package; without it, the index reads the package once more


@dataclass(frozen=True)
class Runtime:
    """The Python of a bundle."""

    packages: list[tuple[Path, str]]  # each with its sha256
    python_part: bytes


@dataclass(frozen=True)
class PreviousPackage:
    """An earlier build's package that is expected to come out the same."""

    path: Path
    sha256: str
    trace: str  # a hash of all that went into it


class ChangedError(Exception):
    """A kept package would have come out otherwise, and its files have gone by."""


@dataclass(frozen=True)
class Job:
    plan: Plan
    work: Path  # private, and on the same disk as the output folder
    jobs: int
    cleanup: ExitStack
    runtime: Runtime | None = None
    staged: dict[str, list[Staged]] = field(default_factory=dict)  # by format, as they finish
    kept: Mapping[str, PreviousPackage] = field(default_factory=dict)  # by package
    inputs: Mapping[str, Path] = field(default_factory=dict)  # those that are whole

    @property
    def lock(self) -> Lock:
        return self.plan.lock


class Emitter(Sink):
    """One output format. Register a subclass under the entry-point group `sdkpack.emitters`.

    One that needs only the manifest, or another format's files, overrides just `finish`.
    """

    # The least and the usual that this format takes on disk, as shares of its compressed inputs.
    least_size = 0.3
    usual_size = 1.0

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def for_plan(cls, plan: Plan) -> type["Emitter"]:
        """The class that makes this format, if the plan's options choose another."""
        return cls

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        """Formats that must be in `job.staged` before `finish`. May refuse the plan."""
        return ()

    @classmethod
    def takes_entries(cls) -> bool:
        return (cls.file, cls.link) != (Emitter.file, Emitter.link)

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        return nullcontext(lambda _: None)

    def link(self, entry: Entry) -> None:
        """Takes a symbolic link."""

    @abstractmethod
    def finish(self, manifest: Manifest) -> list[Staged]: ...


def stage_file(draft: Path, format_name: str, name: str, sha256: str = "") -> Staged:
    set_mode(draft, 0o644)
    sync_file(draft)  # now, while other files are still being compressed
    return Staged(
        draft, Artifact(format_name, Path(name), sha256 or hash_file(draft), draft.stat().st_size)
    )
