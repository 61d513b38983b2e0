"""What differs between two builds."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from sdkpack.artifacts.inventory import Inventory, ListedComponent
from sdkpack.base.paths import is_windows
from sdkpack.base.text import dump_json, licenses_in
from sdkpack.base.versions import version_key
from sdkpack.model import Lock, Manifest
from sdkpack.model.application import PYTHON
from sdkpack.model.lock import ADVICE_SUFFIX
from sdkpack.tree.manifest import VERSION_SUFFIX, ManifestInput

RULES_FACT = "packaging_rules"  # a digest of what two locks take from their recipes

T = TypeVar("T")


@dataclass(frozen=True)
class Altered(Generic[T]):
    """None on one side means that the thing is not there."""

    name: str
    old: T | None
    new: T | None


@dataclass(frozen=True)
class Side:
    path: Path
    kind: str
    title: str
    driver: str  # that the vendor pairs with the release
    oldest_driver: str
    licenses: list[str]
    download_size: int | None  # of the inputs
    installed_size: int | None


@dataclass(frozen=True)
class FileChanges:
    added: list[str]
    removed: list[str]
    changed: list[str]
    new_bytes: int  # of the contents that the old build has under no name


@dataclass(frozen=True)
class PatchSize:
    size: int
    measured: bool  # if not, the size of the new contents before compression


@dataclass(frozen=True)
class Difference:
    old: Side
    new: Side
    versions: list[Altered[str]]  # of the SDK, and of components that have their own releases
    components: list[Altered[ListedComponent]]
    packages: list[Altered[str]]  # an application's versions
    licenses: list[Altered[str]]  # by component or package
    facts: list[Altered[str]]
    inputs: list[Altered[ManifestInput]]  # by file name
    files: FileChanges | None  # only if both list their files
    patch: PatchSize | None
    same: bool


def difference_between(old: Inventory, new: Inventory) -> Difference:
    files = None
    if old.manifest and new.manifest and old.lists_every_file and new.lists_every_file:
        files = _files(old.manifest, new.manifest)
    both_built = bool(old.manifest and new.manifest)
    both_locks = bool(old.lock and new.lock)
    versions = _altered(_versions(old), _versions(new))
    components = _components(old, new, both_built)
    packages = _altered(*({p.name: p.version for p in side.packages} for side in (old, new)))
    licenses = _altered(_licenses(old, both_built), _licenses(new, both_built))
    facts = _altered(_facts(old, both_built, both_locks), _facts(new, both_built, both_locks))
    inputs = _inputs(old, new)
    touched = [*files.added, *files.removed, *files.changed] if files else []
    can_patch = (old.sdk, old.platform) == (new.sdk, new.platform) and not is_windows(new.platform)
    return Difference(
        old=_side(old),
        new=_side(new),
        versions=versions,
        components=components,
        packages=packages,
        licenses=licenses,
        facts=facts,
        inputs=inputs,
        files=files,
        patch=PatchSize(files.new_bytes, False) if files and touched and can_patch else None,
        same=not any((versions, components, packages, licenses, facts, inputs, touched)),
    )


def _versions(build: Inventory) -> dict[str, str]:
    own = {part.name: part.version for part in build.components if part.version != build.version}
    return {build.sdk: build.version} | own


def _altered(old: Mapping[str, T], new: Mapping[str, T]) -> list[Altered[T]]:
    names = (name for name in {**new, **old} if old.get(name) != new.get(name))
    return [Altered(name, old.get(name), new.get(name)) for name in names]


def _side(build: Inventory) -> Side:
    driver = "windows_driver" if is_windows(build.platform) else "driver"
    sizes = [item.size for item in build.inputs]
    return Side(
        path=build.path,
        kind=build.kind,
        title=build.title,
        driver=build.facts.get(driver, ""),
        oldest_driver=build.facts.get("oldest_driver", ""),
        licenses=licenses_in(_licenses(build, bool(build.manifest)).values()),
        download_size=sum(sizes) if all(sizes) else None,
        installed_size=sum(part.size or 0 for part in build.components) if build.manifest else None,
    )


def _components(old: Inventory, new: Inventory, both_built: bool) -> list[Altered[ListedComponent]]:
    found = _altered(*({part.name: part for part in side.components} for side in (old, new)))
    if both_built:
        return found
    # A lock knows neither sizes nor components' own versions.
    return [
        item
        for item in found
        if not (item.old and item.new)
        or (item.old.version, item.old.license) != (item.new.version, item.new.license)
    ]


def _licenses(build: Inventory, with_packages: bool) -> dict[str, str]:
    found = {part.name: part.license for part in build.components}
    if with_packages:
        found |= {f"package {item.name}": item.license or "not stated" for item in build.packages}
    return found


def _facts(build: Inventory, both_built: bool, both_locks: bool) -> dict[str, str]:
    """All else that both sides can tell."""
    found = {"platform": build.platform, "source": build.source}
    found["degraded"] = "yes" if build.degraded else "no"
    for name, text in build.facts.items():
        if not name.endswith((VERSION_SUFFIX, ADVICE_SUFFIX)):
            found[name] = text
    if build.manifest and both_built:
        glibcs = (part.glibc for part in build.manifest.components)
        found["glibc"] = max(glibcs, key=version_key, default="")
        found["host_libraries"] = ", ".join(build.manifest.host_libraries)
    if build.lock and both_locks:
        found |= _lock_facts(build.lock)
    return {name: text for name, text in sorted(found.items()) if text}


def _lock_facts(lock: Lock) -> dict[str, str]:
    checks = [msgspec.structs.replace(part, reason="", version="0") for part in lock.components]
    rules = dump_json(msgspec.to_builtins((lock.layout, lock.repack, lock.proof, checks)))
    runtime = (blob.filename for blob in lock.runtime)
    return {
        "compression": lock.compression,
        "build_number": str(lock.build_number),
        "libzstd": lock.zstd,
        "without_headers": ", ".join(c.name for c in lock.components if not c.development),
        "target_glibc": lock.application.glibc if lock.application else "",
        "installer_python": next((name for name in runtime if name.startswith(f"{PYTHON}-3")), ""),
        RULES_FACT: hashlib.sha256(rules).hexdigest()[:12],
    }


def _inputs(old: Inventory, new: Inventory) -> list[Altered[ManifestInput]]:
    found = _altered(*({item.filename: item for item in side.inputs} for side in (old, new)))
    found.sort(key=lambda item: item.name)
    return [item for item in found if not (item.old and item.new) or _is_other_file(item, old, new)]


def _is_other_file(item: Altered[ManifestInput], old: Inventory, new: Inventory) -> bool:
    """A lock may allow several hashes, or know none yet."""
    ours, theirs = (set(_hashes(side, item.name)) for side in (old, new))
    if old.lock and new.lock:
        return ours != theirs or (item.old and item.old.origin) != (item.new and item.new.origin)
    return bool(ours and theirs) and ours.isdisjoint(theirs)


def _hashes(build: Inventory, filename: str) -> Iterator[str]:
    if build.lock:
        blobs = (blob for blob in build.lock.blobs if blob.filename == filename)
        return (sha256 for blob in blobs for sha256 in blob.hashes)
    return (item.sha256 for item in build.inputs if item.filename == filename)


def _files(old: Manifest, new: Manifest) -> FileChanges:
    before, after = old.by_path, new.by_path
    changed = [
        path
        for path, entry in after.items()
        if (was := before.get(path))
        and (was.sha256, was.target, was.mode) != (entry.sha256, entry.target, entry.mode)
    ]
    held = {entry.sha256 for entry in old.files}
    fresh = {entry.sha256: entry.size for entry in new.files if entry.sha256 not in held}
    return FileChanges(
        added=sorted(after.keys() - before.keys()),
        removed=sorted(before.keys() - after.keys()),
        changed=sorted(changed),
        new_bytes=sum(fresh.values()),
    )
