"""Looking into installers and artifacts: `inspect` and `verify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.archives import extractor_for, members_of
from sdkpack.base.errors import errors_about
from sdkpack.base.files import hash_file
from sdkpack.base.streams import hash_chunks, read_head
from sdkpack.images.archive import is_image, read_image
from sdkpack.installer.bundle import open_bundle, verify_bundle
from sdkpack.installer.lifecycle import verify_prefix
from sdkpack.installer.prefix import OWN_FOLDER
from sdkpack.installer.volumes import is_bundle
from sdkpack.installer.windows_bundle import is_windows_bundle, verify_windows_bundle
from sdkpack.model import Manifest, Member, UsageError
from sdkpack.model.lock import read_lock
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.tree.channel import verify_channel
from sdkpack.tree.manifest import (
    MANIFEST_NAME,
    MAX_MANIFEST_BYTES,
    find_tree,
    parse_manifest,
    read_manifest,
)
from sdkpack.tree.packages import open_part, read_info, verify_package
from sdkpack.tree.repodata import INDEX_NAME
from sdkpack.tree.verify import FileState, Verdict, compare, verify_against, verify_tree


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


def existing(path: Path | str) -> Path:
    if not Path(path).is_file() and not Path(path).is_dir():
        raise UsageError(f"{path} is not a file or a folder", "Check the path.")
    return Path(path)


def is_conda_package(path: Path) -> bool:
    head = read_head(path, 64)
    return path.suffix.lower() == ".conda" or (
        head[:2] == b"PK" and head[30:43] == b"metadata.json"
    )


def _manifest_facts(manifest: Manifest) -> dict[str, str]:
    return {
        "holds": manifest.title + (", degraded" if manifest.degraded else ""),
        "components": ", ".join(part.name for part in manifest.components),
    }


def _as_manifest(member: Member, origin: Path) -> Manifest | None:
    is_it = member.path.partition("/")[2] == MANIFEST_NAME and member.size <= MAX_MANIFEST_BYTES
    return parse_manifest(b"".join(member.content), origin) if is_it else None


def inspect(path: Path | str, settings: Settings | None = None) -> Inspection:
    """What a file or a tree holds. Archives are read through, and nothing is written."""
    path = existing(path)
    if path.is_dir():
        manifest = read_manifest(find_tree(path))
        items = [Item(entry.path, entry.kind, entry.size) for entry in manifest.files]
        return Inspection(path, "tree", _manifest_facts(manifest), items)
    if is_bundle(path):
        with open_bundle(path) as bundle:
            facts = _manifest_facts(bundle.manifest) | {"volumes": str(bundle.header.volumes)}
            items = [Item(name, "file", size) for name, size, _ in bundle.index.members]
            return Inspection(path, "patch" if bundle.is_patch else "bundle", facts, items)
    if is_conda_package(path):
        return _inspect_package(path)
    if path.suffix.lower() == ".json":
        lock = read_lock(path)
        facts = {"holds": lock.title, "components": ", ".join(c.name for c in lock.components)}
        return Inspection(
            path, "lock", facts, [Item(b.filename, "file", b.size or 0) for b in lock.blobs]
        )
    with errors_about(path):
        extractor = extractor_for(path)
        facts, items = extractor.describe(path), []
        with members_of(path) as members:
            for member in members:
                if member.kind != "folder":
                    items.append(Item(member.path.removeprefix("./"), member.kind, member.size))
                if found := _as_manifest(member, path):
                    facts |= _manifest_facts(found)
    sha256 = hash_file(path)
    facts |= {"sha256": sha256, "pin": str(Site(settings).catalog.pin(sha256) or "none")}
    return Inspection(path, extractor.name, facts, items)


def _inspect_package(path: Path) -> Inspection:
    index = read_info(path, "index.json")
    facts = {
        name: str(index.get(name)) for name in ("name", "version", "build", "subdir", "license")
    }
    facts["depends"] = ", ".join(index.get("depends", ())) or "none"
    with open_part(path, "pkg", path) as archive:
        items = [
            Item(m.name, "link" if m.issym() else "file", m.size) for m in archive if not m.isdir()
        ]
    return Inspection(path, "conda", facts, items)


def verify(
    path: Path | str, against: Path | str | None = None, volumes: Sequence[Path | str] = ()
) -> Verdict:
    """Check a tree, prefix, conda environment, channel, package, tarball or bundle.

    With `against`, compare a tree's vendor files with an install that the vendor's installer made.
    """
    path = existing(path)
    if against is not None:
        return verify_against(root := find_tree(path), read_manifest(root), existing(against))
    if (path / "noarch" / INDEX_NAME).is_file():
        return verify_channel(path)
    if (path / OWN_FOLDER).is_dir():
        return verify_prefix(path)
    if is_bundle(path):
        return verify_bundle(path, volumes)
    if is_windows_bundle(path):
        return verify_windows_bundle(path)
    if is_image(path):
        return Verdict(len(read_image(path).blobs), [])
    if path.is_dir():
        root = find_tree(path)
        return verify_tree(root, read_manifest(root))
    return verify_package(path) if is_conda_package(path) else archived_tree(path)[1]


def archived_tree(path: Path) -> tuple[Manifest, Verdict]:
    manifest, top, found = None, "", {}
    with errors_about(path), members_of(path) as members:
        for member in members:
            if parsed := _as_manifest(member, path):
                manifest, top = parsed, member.path.removesuffix(MANIFEST_NAME)
            elif member.kind != "folder":
                sha256 = hash_chunks(member.content)
                found[member.path] = FileState(member.kind, member.mode, sha256, member.target)
    if manifest is None:
        raise UsageError(f"{path} holds no {MANIFEST_NAME}", "For a vendor's file, use `inspect`.")
    inside = {name.removeprefix(top): item for name, item in found.items()}
    return manifest, compare(manifest.files, inside)
