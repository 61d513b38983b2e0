"""Bundles and patches."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, cast

from sdkpack.artifacts.channels import name_in_channel
from sdkpack.artifacts.inventory import Inventory, inventory_of_manifest
from sdkpack.artifacts.reader import (
    ArtifactReader,
    Inspection,
    Item,
    UploadOptions,
    Uploads,
    file_upload,
    is_license,
    manifest_facts,
    measured_upload,
)
from sdkpack.base.streams import joined
from sdkpack.installer.bundle import Bundle, open_bundle, verify_bundle
from sdkpack.model import Manifest, Upload, UsageError, chunk_index
from sdkpack.tree.packages import read_info
from sdkpack.tree.verify import Verdict


class BundleReader(ArtifactReader):
    kind = "bundle"

    def __init__(
        self, path: Path, volumes: Sequence[Path], cleanup: ExitStack, quick: bool = False
    ) -> None:
        super().__init__(path)
        self._volumes = volumes
        self._cleanup = cleanup
        self._quick = quick

    @cached_property
    def bundle(self) -> Bundle:
        """Opening it checks every byte, unless the reader is a quick one."""
        return self._cleanup.enter_context(open_bundle(self.path, self._volumes, quick=self._quick))

    def inspect(self) -> Inspection:
        facts = manifest_facts(self.manifest) | {"volumes": str(self.bundle.header.volumes)}
        if self.bundle.is_compact:
            facts["compact"] = "yes"
        items = [Item(name, "file", size) for name, size, _ in self.bundle.index.members]
        return Inspection(self.path, "patch" if self.bundle.is_patch else "bundle", facts, items)

    def verify(self) -> Verdict:
        return verify_bundle(self.bundle)

    def volume_paths(self) -> list[Path]:
        return self.bundle.volume_paths

    def license_texts(self) -> dict[str, bytes]:
        """Also those of the Python that it carries."""
        names = (name for name, _, _ in self.bundle.index.members)
        return {name: self._content(name) for name in names if is_license(name)}

    def paper(self, name: str) -> bytes | None:
        is_there = any(name == member for member, _, _ in self.bundle.index.members)
        return self._content(name) if is_there else None

    def _content(self, member: str) -> bytes:
        return b"".join(self.bundle.checked_chunks(member))

    def manifest_bytes(self) -> bytes:
        return joined(self.bundle.manifest_chunks())

    @cached_property
    def manifest(self) -> Manifest:
        """That of an application's patch has all but the files that stay as they are."""
        return self.bundle.manifest

    def inventory(self) -> Inventory:
        kind = "patch" if self.bundle.is_patch else self.kind
        sizes = self.bundle.component_sizes if self.bundle.has_excerpt else None
        return inventory_of_manifest(self.manifest, self.path, kind, sizes)

    def uploads(self, options: UploadOptions) -> Uploads:
        if options.as_files or self.bundle.is_patch:
            files = [file_upload(path) for path in (*self._sidecars(), *self.bundle.volume_paths)]
        elif self.bundle.is_compact:
            raise UsageError(
                f"{self.path} is a compact bundle, which holds no conda packages",
                "Pass --as-files to store the bundle itself, or publish the build's channel.",
            )
        else:
            names = (name for name, _, _ in self.bundle.index.members)
            files = [self._package(name) for name in names if name.endswith(".conda")]
        return Uploads(files, [self.path.name] if self.manifest.is_fallback else [])

    def _sidecars(self) -> list[Path]:
        stem = re.sub(r"(\.\d{3}-of-\d{3})?\.sh$", "", self.path.name)
        manifest = self.path.with_name(f"{stem}.manifest.json")
        signatures = [path.with_name(f"{path.name}.sig") for path in self.bundle.volume_paths]
        paths = (manifest, chunk_index.beside(manifest), *signatures)
        return [path for path in paths if path.is_file()]

    def _package(self, member: str) -> Upload:
        record = read_info(cast("IO[bytes]", self.bundle.member(member)), "index.json")
        name = name_in_channel(record, member)
        return measured_upload(name, lambda: self.bundle.member(member).chunks(), record)
