"""What every output format is: a sink that leaves finished files in the work folder."""

import os
from abc import abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sdkpack.installer.files import hash_file
from sdkpack.model import Artifact, Lock, Manifest, Sink


@dataclass(frozen=True)
class Job:
    lock: Lock
    work: Path  # private, and on the same disk as the output folder
    jobs: int
    cleanup: ExitStack


@dataclass(frozen=True)
class Staged:
    """A finished artifact that is not visible yet. Its path is relative to the output folder."""

    draft: Path
    artifact: Artifact


class Emitter(Sink):
    # The least that this format takes on disk, as a share of its compressed inputs.
    least_size = 0.3
    usual_size = 1.0

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    def finish(self, manifest: Manifest) -> list[Staged]: ...


def stage_file(draft: Path, format_name: str, name: str, sha256: str = "") -> Staged:
    with draft.open("rb+") as stream:
        os.fsync(stream.fileno())
    draft.chmod(0o644)
    return Staged(
        draft, Artifact(format_name, Path(name), sha256 or hash_file(draft), draft.stat().st_size)
    )
