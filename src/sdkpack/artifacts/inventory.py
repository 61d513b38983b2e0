"""What a build holds, in the same terms whether a lock or a manifest tells it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sdkpack.model import Blob, Lock, Manifest
from sdkpack.tree.manifest import VERSION_SUFFIX, InstalledPackage, ManifestInput


@dataclass(frozen=True)
class ListedComponent:
    name: str
    package: str
    version: str  # the SDK's, or a companion's
    license: str
    own_version: str = ""  # such as cuBLAS 12.8.4.1; only a manifest knows it
    size: int | None = None  # likewise


@dataclass(frozen=True)
class Inventory:
    path: Path
    kind: str  # lock, manifest, bundle, prefix, ...
    title: str
    sdk: str
    version: str
    platform: str
    source: str
    degraded: bool
    facts: dict[str, str]
    components: list[ListedComponent]
    inputs: list[ManifestInput]  # a lock may not know a hash or a size: "" and 0
    packages: list[InstalledPackage]  # an application's; a lock knows no licences
    lock: Lock | None = None
    manifest: Manifest | None = None
    lists_every_file: bool = False  # in `manifest`; an application's patch has only some


def inventory_of_lock(lock: Lock, path: Path) -> Inventory:
    own = lock.sdk_blobs
    return Inventory(
        path=path,
        kind="lock",
        title=lock.title,
        sdk=lock.sdk,
        version=lock.version,
        platform=lock.platform,
        source=lock.source,
        degraded=lock.degraded,
        facts=lock.tree_facts,
        components=[
            ListedComponent(c.name, c.package, c.version, c.license) for c in lock.components
        ],
        inputs=[
            ManifestInput(
                blob.filename, blob.sha256 or "", blob.size or 0, blob.origin, blob.pinned
            )
            for blob in lock.blobs
        ],
        packages=[_package(blob) for blob in lock.blobs if blob not in own],
        lock=lock,
    )


def _package(blob: Blob) -> InstalledPackage:
    """A wheel, or a conda package of the application's Python."""
    if blob.container == "wheel":
        name, _, version = blob.address.partition("==")
    else:
        name, _, version = blob.filename.rpartition("-")[0].rpartition("-")
    return InstalledPackage(name, version, "", blob.filename)


def inventory_of_manifest(
    manifest: Manifest, path: Path, kind: str, sizes: Mapping[str, int] | None = None
) -> Inventory:
    """`sizes`, by component, are for a manifest that does not list every file."""
    listed: Counter[str] = Counter()
    for entry in manifest.files:
        listed[entry.component] += entry.size
    components = [
        ListedComponent(
            name=part.name,
            package=part.package,
            version=part.version,
            license=part.license,
            own_version=manifest.facts.get(part.name + VERSION_SUFFIX, ""),
            size=(sizes or listed).get(part.name, 0),
        )
        for part in manifest.components
    ]
    return Inventory(
        path=path,
        kind=kind,
        title=manifest.title,
        sdk=manifest.sdk,
        version=manifest.version,
        platform=manifest.platform,
        source=manifest.source,
        degraded=manifest.degraded,
        facts=manifest.facts,
        components=components,
        inputs=manifest.inputs,
        packages=manifest.application.packages if manifest.application else [],
        manifest=manifest,
        lists_every_file=sizes is None,
    )
