"""What a path is. Every command that takes an artifact asks `open_artifact`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sdkpack.artifacts.archives import ArchiveReader, ImageReader
from sdkpack.artifacts.bundles import BundleReader
from sdkpack.artifacts.channels import ChannelReader, PackageReader, is_channel, is_conda_package
from sdkpack.artifacts.documents import (
    ChunkIndexReader,
    LockReader,
    ManifestReader,
    is_manifest,
    starts_like_json,
)
from sdkpack.artifacts.reader import ArtifactReader, existing
from sdkpack.artifacts.squashfs import SquashfsReader
from sdkpack.artifacts.trees import PrefixReader, TreeReader
from sdkpack.artifacts.windows import WindowsBundleReader
from sdkpack.images.archive import is_image
from sdkpack.images.squashfs import is_squashfs
from sdkpack.installer.survey import is_prefix
from sdkpack.installer.volumes import is_bundle
from sdkpack.installer.windows_bundle import is_windows_bundle
from sdkpack.model.chunk_index import is_chunk_index


@contextmanager
def open_artifact(
    path: Path | str, volumes: Sequence[Path | str] = (), *, quick: bool = False
) -> Iterator[ArtifactReader]:
    """A reader for what `path` holds, whatever its name. `volumes` are a bundle's other folders.

    `quick` is for a caller that reads only the manifest: the rest of a bundle is not hashed.
    """
    with ExitStack() as cleanup:
        yield _reader(existing(path), [Path(folder) for folder in volumes], cleanup, quick)


def _reader(path: Path, volumes: Sequence[Path], cleanup: ExitStack, quick: bool) -> ArtifactReader:
    if is_prefix(path):
        return PrefixReader(path)
    if path.is_dir():
        return ChannelReader(path) if is_channel(path) else TreeReader(path)
    if is_squashfs(path):
        return SquashfsReader(path)
    if is_bundle(path):
        return BundleReader(path, volumes, cleanup, quick)
    if is_windows_bundle(path):
        return WindowsBundleReader(path)
    if is_conda_package(path):
        return PackageReader(path)
    if is_image(path):
        return ImageReader(path)
    if is_chunk_index(path):
        return ChunkIndexReader(path)
    if starts_like_json(path) or path.suffix.lower() == ".json":
        return ManifestReader(path) if is_manifest(path) else LockReader(path)
    return ArchiveReader(path)
