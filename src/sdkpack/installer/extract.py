"""`--extract`: a bundle's papers, with its conda channel or, from a compact bundle, its tree."""

import os
from pathlib import Path

from sdkpack.base.errors import UsageError
from sdkpack.base.files import explain_full_disk, require_space
from sdkpack.base.folders import sync_folder, sync_tree
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.workspace import WORK_PREFIX, workspace
from sdkpack.installer.bundle import MANIFEST_MEMBER, Bundle
from sdkpack.installer.extents import TABLE_MEMBER
from sdkpack.installer.generations import NewTree
from sdkpack.tree.channel import CHANNEL_FOLDER, index_channel
from sdkpack.tree.verify import is_same
from sdkpack.tree.writer import TreeWriter

TREE_FOLDER = "tree"


def extract(bundle: Bundle, folder: Path) -> None:
    if bundle.is_patch:
        raise UsageError(
            f"{bundle.path} is a patch, which holds no channel", "Apply it with --prefix."
        )
    members = {
        name: size
        for name, size, _ in bundle.index.members
        if name != TABLE_MEMBER and not name.startswith("packs/")
    }
    tree = NewTree(bundle.manifest, bundle) if bundle.is_compact else None
    names = os.listdir(folder) if folder.is_dir() else []
    others = [name for name in names if not is_leftover(name) and not name.startswith(WORK_PREFIX)]
    # What a run that was cut off has moved in may stay, if it is what this run would put there.
    expected = {name.partition("/")[0].removesuffix(".zst") for name in members}
    if tree:
        expected.add(TREE_FOLDER)
    was_cut_off = any(name.startswith(WORK_PREFIX) for name in names) and expected >= set(others)
    taken = UsageError(f"{folder} exists and is not an empty folder", "Name a new one.")
    if (folder.exists() and not folder.is_dir()) or (others and not was_cut_off):
        raise taken
    needed = sum(members.values()) + (tree.needed_bytes if tree else 0)
    require_space(folder, needed)
    with workspace(folder) as work, explain_full_disk(folder, needed):
        writer = TreeWriter(work / "all")
        for name, size in members.items():
            plain = name == MANIFEST_MEMBER
            with writer.file(name.removesuffix(".zst") if plain else name, 0o644, size) as stream:
                stream.writelines(
                    bundle.manifest_chunks() if plain else bundle.checked_chunks(name)
                )
        if tree:
            tree.write(writer.root / TREE_FOLDER, bundle.manifest_chunks(), work / "scratch")
        else:
            hashes = {name.rpartition("/")[2]: sha256 for name, _, sha256 in bundle.index.members}
            index_channel(writer.root / CHANNEL_FOLDER, bundle.manifest.platform, hashes)
        if not all(is_same(writer.root / name, folder / name) for name in others):
            raise taken
        sync_tree(writer.root)
        for name in sorted(set(os.listdir(writer.root)) - set(others)):
            (writer.root / name).rename(folder / name)
        sync_folder(folder)
