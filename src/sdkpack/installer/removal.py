"""The one way in which a prefix's files are deleted: only those that still match their hashes."""

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sdkpack.base.folders import descend, sync_folder
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.paths import folders_of
from sdkpack.base.threads import in_parallel
from sdkpack.installer.record import Generation
from sdkpack.tree.manifest import MANIFEST_NAME, Entry, load_manifest
from sdkpack.tree.verify import is_unchanged

# A tree's manifest takes this name before the first file goes, so nothing mistakes it for whole.
REMOVING_NAME = ".sdkpack-removing.json"
_NOTHING_TO_DO = (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST)


def remove_unchanged(root: Path, entries: Sequence[Entry], listing: str) -> None:
    """Delete these files, then the file `listing` that names them, and the folders that empties.

    A failure is raised last. The listing stays then, so that a later run can finish.
    """
    failures: list[OSError] = []
    real = {"": None}  # a link that stands in for a folder leads to somebody else's files
    for folder in sorted(folders_of(entry.path for entry in entries)):
        try:
            if folder.rpartition("/")[0] in real and _is_real_folder(root / folder):
                real[folder] = None
        except OSError as error:
            failures.append(error)

    def remove(entry: Entry) -> None:
        try:
            if entry.path.rpartition("/")[0] in real and is_unchanged(root, entry):
                (root / entry.path).unlink()
        except OSError as error:
            failures.append(error)

    in_parallel(remove, entries)
    for folder in filter(None, reversed(real)):
        try:
            remove_if_empty(root / folder)
        except OSError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    (root / listing).unlink(missing_ok=True)
    remove_if_empty(root)
    sync_folder(root.parent)


def _is_real_folder(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return stat.S_ISDIR(path.lstat().st_mode)
    return False


def remove_if_empty(folder: Path) -> None:
    try:
        if _is_real_folder(folder) and not os.listdir(folder):
            folder.rmdir()
    except OSError as error:
        if error.errno not in _NOTHING_TO_DO:
            raise


def manifest_file(tree: Path, generation: Generation) -> Path | None:
    """The tree's manifest under either name, if it is the one that was installed."""
    names = (MANIFEST_NAME, REMOVING_NAME)
    return next((tree / name for name in names if generation.has_its_manifest(tree, name)), None)


def remove_tree(tree: Path, generation: Generation, twins: Iterable[Path]) -> None:
    """`twins` are trees of the same manifest, which can stand in for a damaged one."""
    if not _is_real_folder(tree):
        return
    if manifest_file(tree, generation) == tree / MANIFEST_NAME:
        (tree / MANIFEST_NAME).rename(tree / REMOVING_NAME)
        sync_folder(tree)
    found = (manifest_file(folder, generation) for folder in (tree, *twins))
    if path := next(filter(None, found), None):
        manifest = load_manifest(lambda: path.open("rb"), path)
        remove_unchanged(tree, manifest.files, REMOVING_NAME)
    else:
        remove_if_empty(tree)


def remains_of(folder: Path) -> list[Path]:
    """Its files, links and empty folders. What people made comes before what programs left."""
    names = {path for path, _ in descend(folder, strict=False)}
    leaves = names - {name.rpartition("/")[0] for name in names}
    return [folder / name for name in sorted(leaves, key=lambda name: (is_leftover(name), name))]
