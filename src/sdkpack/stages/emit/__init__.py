"""Emit: sinks for each format, and the step that makes their work visible."""

import dataclasses
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from sdkpack.installer.channel import CHANNEL_FOLDER, index_channel
from sdkpack.installer.files import hash_file, replace_file
from sdkpack.installer.locking import locked
from sdkpack.installer.manifest import MANIFEST_NAME, read_manifest
from sdkpack.installer.verify import verify_tree
from sdkpack.model import Artifact, Lock, Reporter
from sdkpack.stages.emit.conda import CondaEmitter
from sdkpack.stages.emit.emitter import Emitter, Staged
from sdkpack.stages.emit.tar import GzipTarEmitter, TarEmitter
from sdkpack.stages.emit.tree import TreeEmitter

EMITTERS: dict[str, type[Emitter]] = {
    "conda": CondaEmitter,
    "bundle": CondaEmitter,  # a bundle is then made of the finished packages
    "tar": TarEmitter,
    "tar.gz": GzipTarEmitter,
    "tree": TreeEmitter,
}
_LOCK_NAME = ".sdkpack.lock"


def write_lock(lock: Lock, out: Path) -> Path:
    path = out / f"{lock.stem}.lock.json"
    out.mkdir(parents=True, exist_ok=True)
    replace_file(path, lock.to_bytes())
    return path


def commit(staged: Sequence[Staged], out: Path, reporter: Reporter) -> list[Artifact]:
    """Rename finished artifacts into `out`. The channel's index changes last."""
    artifacts = [dataclasses.replace(s.artifact, path=out / s.artifact.path) for s in staged]
    with locked(out / _LOCK_NAME):
        for item, artifact in zip(staged, artifacts, strict=True):
            artifact.path.parent.mkdir(parents=True, exist_ok=True)
            if not item.draft.is_dir() or _make_room(artifact, reporter):
                item.draft.replace(artifact.path)
    update_index(artifacts, out)
    return artifacts


def update_index(artifacts: Sequence[Artifact], out: Path) -> None:
    if packages := [artifact for artifact in artifacts if artifact.format == "conda"]:
        hashes = {package.path.name: package.sha256 for package in packages}
        with locked(out / _LOCK_NAME):
            index_channel(out / CHANNEL_FOLDER, packages[0].path.parent.name, hashes)


def _make_room(tree: Artifact, reporter: Reporter) -> bool:
    """False if this very tree is there already. One that somebody changed is kept aside."""
    path, manifest = tree.path, tree.path / MANIFEST_NAME
    if not path.exists():
        return True
    same_manifest = manifest.is_file() and hash_file(manifest) == tree.sha256
    if same_manifest and verify_tree(path, read_manifest(path)).ok:
        return False
    names = (path.with_name(f"{path.name}.changed-{number}") for number in count(1))
    aside = path.rename(next(name for name in names if not name.exists()))
    reporter.warn(f"{path} had been changed; it is now {aside.name}")
    return True
