"""Locks, manifests and chunk indexes."""

import json
import re
from pathlib import Path

from sdkpack.artifacts.inventory import Inventory, inventory_of_lock
from sdkpack.artifacts.reader import ArtifactReader, Inspection, Item, manifest_inspection
from sdkpack.base.streams import read_head
from sdkpack.base.text import decode, read_limited
from sdkpack.model import Lock, UsageError
from sdkpack.model.chunk_index import check_chunk_index, manifest_named_by
from sdkpack.model.documents import MAX_DOCUMENT_BYTES
from sdkpack.model.lock import read_lock
from sdkpack.node.facts import HostNeeds
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES
from sdkpack.tree.node_rules import NodeRules
from sdkpack.tree.verify import Problem, Verdict

_LOCK_NAME = re.compile(r"(.+-)[0-9a-f]{8}\.lock\.json")


def _opening_text(path: Path, size: int) -> str:
    head = read_head(path, size)
    return head.decode(json.detect_encoding(head), errors="replace")


def starts_like_json(path: Path) -> bool:
    return _opening_text(path, 256).lstrip().startswith("{")


def is_manifest(path: Path) -> bool:
    """Any other JSON is read as a lock, so that the error names what it lacks."""
    keys = set(re.findall(r'"(blobs|components)"\s*:', _opening_text(path, MAX_DOCUMENT_BYTES)))
    return keys == {"components"}


def read_manifest_bytes(path: Path) -> bytes:
    """As it was written, even if it has been through a mail program or an editor since."""
    content = read_limited(path, MAX_MANIFEST_BYTES)
    is_ascii = content.isascii() and json.detect_encoding(content) == "utf-8"
    if is_ascii and content.endswith(b"}\n") and b"\r" not in content:
        return content  # decoding would hold it three times, and change nothing
    return decode(content, path).rstrip().encode() + b"\n"


def needs_of_lock(lock: Lock) -> HostNeeds:
    versions = {component.name: component.version for component in lock.components}
    return HostNeeds(
        title=lock.title,
        platform=lock.platform,
        facts=lock.tree_facts,
        proof=lock.proof or NodeRules(),
        components=list(versions),
        sdk=lock.sdk,
        version=lock.version,
        component_versions=versions,
    )


class ManifestReader(ArtifactReader):
    kind = "manifest"

    def inspect(self) -> Inspection:
        return manifest_inspection(self.path, self.kind, self.manifest)

    def verify(self) -> Verdict:
        """That it is whole and consistent. It has none of the files that it lists."""
        return Verdict(len(self.manifest.files), [])

    def manifest_bytes(self) -> bytes:
        return read_manifest_bytes(self.path)


class ChunkIndexReader(ArtifactReader):
    kind = "chunk index"

    def inspect(self) -> Inspection:
        facts = {
            "chunks": str(check_chunk_index(self.path)),
            "for the manifest": manifest_named_by(self.path),
        }
        return Inspection(self.path, "chunks", facts, [])

    def verify(self) -> Verdict:
        return Verdict(check_chunk_index(self.path), [])

    def manifest_bytes(self) -> bytes:
        raise UsageError(
            f"{self.path} is a chunk index",
            "Name its manifest, NAME.manifest.json. `diff` finds the index beside that.",
        )


class LockReader(ArtifactReader):
    kind = "lock"

    def inspect(self) -> Inspection:
        lock = read_lock(self.path)
        facts = {"holds": lock.title, "components": ", ".join(c.name for c in lock.components)}
        items = [Item(blob.filename, "file", blob.size or 0) for blob in lock.blobs]
        return Inspection(self.path, self.kind, facts, items)

    def verify(self) -> Verdict:
        """That it is whole and consistent and, under the name that a build gave it, unedited."""
        lock = read_lock(self.path)
        named = _LOCK_NAME.fullmatch(self.path.name)
        problems = []
        if named and lock.stem.startswith(named[1]) and self.path.name != lock.filename:
            detail = f"edited: its content belongs to the name {lock.filename}"
            problems.append(Problem(self.path.name, "changed", detail))
        return Verdict(len(lock.blobs), problems)

    def inventory(self) -> Inventory:
        return inventory_of_lock(read_lock(self.path), self.path)

    def host_needs(self) -> HostNeeds:
        return needs_of_lock(read_lock(self.path))
