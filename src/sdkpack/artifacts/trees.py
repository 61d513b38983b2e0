"""Folders that hold a tree: a tree itself, a conda environment and a prefix."""

from sdkpack.artifacts.channels import ChannelReader
from sdkpack.artifacts.documents import read_manifest_bytes
from sdkpack.artifacts.reader import (
    ArtifactReader,
    Inspection,
    UploadOptions,
    Uploads,
    is_license,
    manifest_inspection,
)
from sdkpack.installer.lifecycle import verify_prefix
from sdkpack.tree.channel import CHANNEL_FOLDER
from sdkpack.tree.manifest import MANIFEST_NAME, find_tree, read_manifest
from sdkpack.tree.verify import Verdict, verify_tree


class TreeReader(ArtifactReader):
    """Also for any folder that is nothing else; each method then says what it lacks."""

    kind = "tree"

    def inspect(self) -> Inspection:
        return manifest_inspection(self.path, "tree", read_manifest(find_tree(self.path)))

    def verify(self) -> Verdict:
        root = find_tree(self.path)
        return verify_tree(root, read_manifest(root))

    def manifest_bytes(self) -> bytes:
        return read_manifest_bytes(find_tree(self.path) / MANIFEST_NAME)

    def license_texts(self) -> dict[str, bytes]:
        root = find_tree(self.path)
        files = (entry.path for entry in self.manifest.files if entry.kind == "file")
        return {path: (root / path).read_bytes() for path in files if is_license(path)}

    def uploads(self, options: UploadOptions) -> Uploads:
        """An output folder, such as dist, stands for its channel."""
        channel = self.path / CHANNEL_FOLDER
        return ChannelReader(channel if channel.is_dir() else self.path).uploads(options)


class PrefixReader(TreeReader):
    kind = "prefix"

    def verify(self) -> Verdict:
        return verify_prefix(self.path)
