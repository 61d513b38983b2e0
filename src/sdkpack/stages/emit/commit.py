"""Commit: finished artifacts become visible in the output folder."""

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from sdkpack.base.files import hash_file, replace_file, walk
from sdkpack.base.locks import locked
from sdkpack.base.threads import in_parallel
from sdkpack.model import Artifact, Lock, Reporter, Staged
from sdkpack.stages.emit.folders import merge
from sdkpack.tree.channel import CHANNEL_FOLDER, LOCK_NAME, index_channel
from sdkpack.tree.verify import file_state


def write_lock(lock: Lock, out: Path) -> Path:
    path = out / lock.filename
    out.mkdir(parents=True, exist_ok=True)
    if not path.is_file() or path.read_bytes() != lock.to_bytes():
        replace_file(path, lock.to_bytes())
    return path


def move_into_place(staged: Sequence[Staged], out: Path, reporter: Reporter) -> list[Artifact]:
    """Rename finished artifacts into `out`. The channel's index changes last."""
    artifacts = [dataclasses.replace(s.artifact, path=out / s.artifact.path) for s in staged]
    with locked(out / LOCK_NAME):
        for item, artifact in zip(staged, artifacts, strict=True):
            artifact.path.parent.mkdir(parents=True, exist_ok=True)
            if item.merge_as:
                merge(item.draft, artifact.path, item.merge_as)
            elif item.draft.is_dir():
                if _make_room(item.draft, artifact.path, reporter):
                    item.draft.replace(artifact.path)
            elif item.draft != artifact.path and not _is_there(artifact):
                item.draft.replace(artifact.path)
    index_packages(artifacts, out, {item.artifact.sha256: item.md5 for item in staged})
    return artifacts


def _is_there(artifact: Artifact) -> bool:
    """Builds share packages. Replacing one would make the others' builds look changed."""
    path = artifact.path
    same_size = path.is_file() and path.stat().st_size == artifact.size
    return same_size and hash_file(path) == artifact.sha256


def index_packages(artifacts: Sequence[Artifact], out: Path, md5s: Mapping[str, str] = {}) -> None:
    if packages := [artifact for artifact in artifacts if artifact.format == "conda"]:
        hashes = {package.path.name: package.sha256 for package in packages}
        with locked(out / LOCK_NAME):
            index_channel(out / CHANNEL_FOLDER, packages[0].path.parent.name, hashes, md5s)


def _make_room(draft: Path, path: Path, reporter: Reporter) -> bool:
    """False if this very folder is there already. One that somebody changed is kept aside."""
    if not path.exists():
        return True
    ours = sorted(walk(draft))
    same_names = path.is_dir() and ours == sorted(walk(path))
    if same_names and all(
        in_parallel(lambda n: file_state(draft / n) == file_state(path / n), ours)
    ):
        return False
    names = (path.with_name(f"{path.name}.changed-{number}") for number in count(1))
    aside = path.rename(next(name for name in names if not name.exists()))
    reporter.warn(f"{path} had been changed; it is now {aside.name}")
    return True
