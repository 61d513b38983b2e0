"""Archives: a tree's tarball or zip, a Windows bundle, an image, and any vendor's file."""

import dataclasses
import io
from contextlib import closing
from functools import cached_property
from pathlib import Path

from sdkpack.archives import extractor_for, members_of, within_limits
from sdkpack.artifacts.reader import (
    ArtifactReader,
    Inspection,
    Item,
    UploadOptions,
    Uploads,
    is_license,
    manifest_facts,
    measured_upload,
)
from sdkpack.base.errors import errors_about
from sdkpack.base.files import hash_file
from sdkpack.base.streams import hash_chunks
from sdkpack.images.archive import DEGRADED_LABEL, FALLBACK_LABEL, read_image
from sdkpack.model import Member, Members, SdkpackError, Upload, UsageError
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, parse_manifest
from sdkpack.tree.verify import FileState, Verdict, compare_with_manifest

_TREE_SUFFIXES = (".tar.zst", ".tar.gz", ".zip")


def _is_manifest(member: Member) -> bool:
    return member.path.partition("/")[2] == MANIFEST_NAME and member.size <= MAX_MANIFEST_BYTES


def _content_of(member: Member) -> bytes:
    content = io.BytesIO()  # joining the chunks would hold them twice
    content.writelines(member.content)
    return content.getvalue()


class ArchiveListing:
    """Lists an archive's members, while someone else may read them too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with errors_about(path):
            self.extractor = extractor_for(path)
            self._facts = self.extractor.describe(path)
        self.sha256 = hash_file(path)  # only now, so that a wrong file is refused quickly
        self._items: list[Item] | None = None  # once a pass has reached the end

    def take_as_pinned(self) -> None:
        self.extractor = self.extractor.for_pinned_files()

    def members(self) -> Members:
        items = []
        with closing(within_limits(self.extractor.members(self._path, lambda _: None))) as members:
            for member in members:
                if member.kind != "folder":
                    items.append(Item(member.path.removeprefix("./"), member.kind, member.size))
                yield member
        self._items = items

    def inspection(self) -> Inspection:
        if self._items is None:
            with errors_about(self._path), closing(self.members()) as members:
                for member in filter(_is_manifest, members):
                    manifest = parse_manifest(b"".join(member.content), self._path)
                    self._facts |= manifest_facts(manifest)
        facts = self._facts | {"sha256": self.sha256}
        return Inspection(self._path, self.extractor.name, facts, self._items or [])


class ArchiveReader(ArtifactReader):
    """Also for any file that is nothing else; reading it then says so."""

    kind = "archive"

    def inspect(self) -> Inspection:
        return ArchiveListing(self.path).inspection()

    def verify(self) -> Verdict:
        manifest, files = self._tree
        return compare_with_manifest(manifest, self.path, files)

    def manifest_bytes(self) -> bytes:
        manifest, _ = self._tree
        return manifest

    def license_texts(self) -> dict[str, bytes]:
        texts = {}
        with errors_about(self.path), members_of(self.path) as members:
            for member in members:
                path = member.path.partition("/")[2]
                if member.kind == "file" and is_license(path):
                    texts[path] = _content_of(member)
        return texts

    def uploads(self, options: UploadOptions) -> Uploads:
        is_named_like_a_tree = self.path.name.lower().endswith(_TREE_SUFFIXES)
        if not is_named_like_a_tree and (options.as_files or not self._holds_a_tree()):
            return super().uploads(options)
        self._require_sound()
        return self._as_one_file(self.manifest.is_fallback)

    def _holds_a_tree(self) -> bool:
        try:
            return bool(self.manifest_bytes())
        except SdkpackError:
            return False

    @cached_property
    def _tree(self) -> tuple[bytes, dict[str, FileState]]:
        """Its manifest, and its other files by their place in the tree."""
        manifest = None
        top = ""
        files = {}
        with errors_about(self.path), members_of(self.path) as members:
            for member in members:
                if _is_manifest(member):
                    manifest = _content_of(member)
                    top = member.path.removesuffix(MANIFEST_NAME)
                elif member.kind != "folder":
                    sha256 = hash_chunks(member.content)
                    files[member.path] = FileState(member.kind, member.mode, sha256, member.target)
        if manifest is None:
            raise UsageError(
                f"{self.path} holds no {MANIFEST_NAME}", "For a vendor's file, use `inspect`."
            )
        return manifest, {name.removeprefix(top): state for name, state in files.items()}


class ImageReader(ArchiveReader):
    kind = "image"

    def verify(self) -> Verdict:
        return Verdict(len(read_image(self.path).blobs), [])

    def uploads(self, options: UploadOptions) -> Uploads:
        image = read_image(self.path)
        labels = (image.config.get("config") or {}).get("Labels") or {}
        is_fallback = DEGRADED_LABEL in labels or FALLBACK_LABEL in labels
        if not options.as_images or image.manifest is None:
            return self._as_one_file(is_fallback)
        layers = [
            Upload(name=digest, size=span.size, sha256=digest, md5="", read=span.read)
            for digest, span in image.blobs.items()
        ]
        upload = dataclasses.replace(measured_upload(image.tag, image.manifest.read), parts=layers)
        return Uploads([upload], [self.path.name] if is_fallback else [])
