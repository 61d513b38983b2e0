"""A bundle as a plain folder: a conda channel, with the lock, licences and SBOM."""

from pathlib import Path

from sdkpack.base.errors import UsageError
from sdkpack.base.files import explain_full_disk, require_space
from sdkpack.base.workspace import workspace
from sdkpack.installer.bundle import MANIFEST_MEMBER, Bundle
from sdkpack.installer.channel import CHANNEL_FOLDER, index_channel
from sdkpack.installer.writer import TreeWriter


def extract(bundle: Bundle, folder: Path) -> None:
    if bundle.is_patch:
        raise UsageError(
            f"{bundle.path} is a patch, which holds no channel", "Apply it with --prefix."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} exists and is not an empty folder", "Name a new one.")
    needed = bundle.header.stream_size
    require_space(folder, needed)
    with workspace(folder) as work, explain_full_disk(folder, needed):
        writer = TreeWriter(work / "all")
        for name, size, _ in bundle.index.members:
            plain = name == MANIFEST_MEMBER
            with writer.file(name.removesuffix(".zst") if plain else name, 0o644, size) as stream:
                stream.writelines(
                    [bundle.manifest_bytes] if plain else bundle.member(name).chunks()
                )
        hashes = {name.rpartition("/")[2]: sha256 for name, _, sha256 in bundle.index.members}
        index_channel(writer.root / CHANNEL_FOLDER, bundle.manifest.platform, hashes)
        for child in sorted(writer.root.iterdir()):
            child.rename(folder / child.name)
