"""What every kind of artifact can be asked. A kind refuses what makes no sense for it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from sdkpack.artifacts.inventory import Inventory, inventory_of_manifest
from sdkpack.base.errors import some
from sdkpack.base.streams import sha256_and_md5, tapped
from sdkpack.images.archive import Span
from sdkpack.model import IntegrityError, Manifest, Upload, UsageError
from sdkpack.model.comparison import Comparison
from sdkpack.node.facts import HostNeeds, needs_of
from sdkpack.tree.manifest import LICENSE_FOLDER, parse_manifest
from sdkpack.tree.verify import Verdict

NOTHING_SENT = "Build or copy it again. Nothing was sent."


@dataclass(frozen=True)
class Item:
    path: str
    kind: str
    size: int


@dataclass(frozen=True)
class Inspection:
    path: Path
    container: str
    facts: dict[str, str]
    members: list[Item]
    # For a vendor's installer: what a build of all its components would find and say.
    vendor_manifests: list[Comparison] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    build_error: str = ""


@dataclass(frozen=True)
class UploadOptions:
    as_files: bool  # a bundle goes as it is, and any file is taken
    as_images: bool  # an image goes as its layers


@dataclass(frozen=True)
class Uploads:
    files: list[Upload]
    fallbacks: list[str]  # the names of what was built while the vendor was out of reach


class ArtifactReader(ABC):
    kind: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def inspect(self) -> Inspection: ...

    @abstractmethod
    def verify(self) -> Verdict: ...

    def manifest_bytes(self) -> bytes:
        """Exactly as it was written, because a patch names its base by their hash."""
        raise UsageError(
            f"{self.path} is a {self.kind}, which has no manifest",
            "Name a bundle, tarball, tree, prefix or manifest. Some commands also take a lock.",
        )

    @cached_property
    def manifest(self) -> Manifest:
        return parse_manifest(self.manifest_bytes(), self.path)

    def inventory(self) -> Inventory:
        return inventory_of_manifest(self.manifest, self.path, self.kind)

    def volume_paths(self) -> list[Path]:
        """The files that make it up; none for a folder."""
        return [self.path] if self.path.is_file() else []

    def license_texts(self) -> dict[str, bytes]:
        """By their paths in the tree. A lock or a manifest has none."""
        return {}

    def paper(self, name: str) -> bytes | None:
        """A file that a bundle carries beside its tree, such as its SBOM."""
        return None

    def host_needs(self) -> HostNeeds:
        return needs_of(self.manifest, None)

    def uploads(self, options: UploadOptions) -> Uploads:
        """What `publish` sends for it, checked."""
        if not options.as_files:
            raise UsageError(
                f"{self.path} is no channel, package, bundle, tarball or image",
                "To store any file, pass --as-files.",
            )
        return self._as_one_file(is_fallback=False)

    def _as_one_file(self, is_fallback: bool) -> Uploads:
        return Uploads([file_upload(self.path)], [self.path.name] if is_fallback else [])

    def _require_sound(self) -> None:
        if problems := self.verify().problems:
            altered = some(problem.path for problem in problems)
            raise IntegrityError(f"{self.path} is altered: {altered}", NOTHING_SENT)


def existing(path: Path | str) -> Path:
    if not Path(path).is_file() and not Path(path).is_dir():
        raise UsageError(f"{path} is not a file or a folder", "Check the path.")
    return Path(path)


def is_license(path: str) -> bool:
    return path.startswith(f"{LICENSE_FOLDER}/")


def manifest_facts(manifest: Manifest) -> dict[str, str]:
    return {
        "holds": manifest.title + (", degraded" if manifest.degraded else ""),
        "components": ", ".join(component.name for component in manifest.components),
    }


def manifest_inspection(path: Path, container: str, manifest: Manifest) -> Inspection:
    items = [Item(entry.path, entry.kind, entry.size) for entry in manifest.files]
    return Inspection(path, container, manifest_facts(manifest), items)


def file_upload(path: Path, name: str = "", record: Mapping[str, Any] = {}) -> Upload:
    return measured_upload(name or path.name, Span(path, 0, path.stat().st_size).read, record)


def measured_upload(
    name: str, read: Callable[[], Iterator[bytes]], record: Mapping[str, Any] = {}
) -> Upload:
    sizes: list[int] = []
    sha256, md5 = sha256_and_md5(tapped(read(), lambda chunk: sizes.append(len(chunk))))
    return Upload(name, sum(sizes), sha256, md5, read, dict(record))
