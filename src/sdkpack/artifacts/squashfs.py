"""A squashfs image that is not mounted. A mounted one is a tree."""

from contextlib import closing
from functools import cached_property

from sdkpack.archives import within_limits
from sdkpack.artifacts.reader import (
    ArtifactReader,
    Inspection,
    Item,
    UploadOptions,
    Uploads,
    is_license,
    manifest_facts,
)
from sdkpack.base.errors import errors_about
from sdkpack.base.files import hash_file
from sdkpack.base.streams import hash_chunks
from sdkpack.images.squashfs import SquashfsImage
from sdkpack.images.squashfs_tools import UnusableToolError
from sdkpack.model import Member, Members, UsageError
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES
from sdkpack.tree.verify import FileState, Verdict, compare


class SquashfsReader(ArtifactReader):
    kind = "squashfs image"

    def inspect(self) -> Inspection:
        facts = manifest_facts(self.manifest) if self._manifest_member else {}
        facts["sha256"] = hash_file(self.path)
        items = [Item(member.path, member.kind, member.size) for member in self._listing]
        return Inspection(self.path, "squashfs", facts, items)

    def verify(self) -> Verdict:
        expected = self.manifest.files
        found = {}
        with errors_about(self.path), self.members() as members:
            for member in members:
                sha256 = hash_chunks(member.content)
                found[member.path] = FileState(member.kind, member.mode, sha256, member.target)
        del found[MANIFEST_NAME]
        return compare(expected, found)

    def manifest_bytes(self) -> bytes:
        if self._manifest_member is None:
            raise UsageError(
                f"{self.path} holds no {MANIFEST_NAME}",
                "Name an image that `--format squashfs` made. `inspect` lists any other.",
            )
        with errors_about(self.path):
            members = self._image.members([self._manifest_member])
            return b"".join(chunk for member in members for chunk in member.content)

    def license_texts(self) -> dict[str, bytes]:
        wanted = [item for item in self._listing if item.kind == "file" and is_license(item.path)]
        with errors_about(self.path):
            return {item.path: b"".join(item.content) for item in self._image.members(wanted)}

    def uploads(self, options: UploadOptions) -> Uploads:
        try:
            holds_a_tree = self._manifest_member is not None
        except UnusableToolError as error:
            if not options.as_files:
                hint = "Install squashfs-tools, or pass --as-files to send it unchecked."
                raise UnusableToolError(error.message, hint) from error
            holds_a_tree = False
        if not holds_a_tree:
            return super().uploads(options)
        self._require_sound()
        return self._as_one_file(self.manifest.is_fallback)

    def members(self) -> closing[Members]:
        """For a `with` statement, within `errors_about`."""
        return closing(within_limits(self._image.members(self._listing)))

    @cached_property
    def _image(self) -> SquashfsImage:
        return SquashfsImage(self.path)

    @cached_property
    def _listing(self) -> list[Member]:
        with errors_about(self.path):
            return self._image.listing()

    @cached_property
    def _manifest_member(self) -> Member | None:
        for member in self._listing:
            is_small_file = member.kind == "file" and member.size <= MAX_MANIFEST_BYTES
            if member.path == MANIFEST_NAME and is_small_file:
                return member
        return None
