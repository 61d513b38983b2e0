"""What is audited, and where it has copies of the components that advisories name."""

import dataclasses
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from sdkpack.artifacts.inventory import Inventory
from sdkpack.artifacts.reader import ArtifactReader
from sdkpack.artifacts.trees import PrefixReader, TreeReader
from sdkpack.audit.tables import AdvisedComponent, AdvisedProduct
from sdkpack.base.errors import UsageError
from sdkpack.base.folders import descend
from sdkpack.base.patterns import matches
from sdkpack.installer.lifecycle import Status, status
from sdkpack.model import Lock, Manifest
from sdkpack.model.application import APP, PYTHON
from sdkpack.tree.manifest import (
    CARRIED_FOLDER,
    Environment,
    InstalledPackage,
    PackagedApplication,
    PackagedComponent,
    find_tree,
)

NOT_THE_VENDORS = (APP, PYTHON, CARRIED_FOLDER)  # components
_FILES_NAMED = 5


@dataclass(frozen=True)
class ComponentCopy:
    """One place where a build has a component that advisories name."""

    component: str  # as the advisory table calls it
    held_by: str  # "component", "wheel", or "unlisted" for a file that the manifest lacks
    holder: str  # the name of that component or wheel
    holder_version: str
    release: str  # the product's version, as far as it is known: all, its start, or nothing
    files: list[str]  # the first few; a lock lists none

    @property
    def place(self) -> str:
        if self.held_by == "unlisted":
            return f"{self.files[0]}, which is not in the manifest"
        return f"the {self.held_by} {self.holder} {self.holder_version}"


class Subject:
    def __init__(self, artifact: ArtifactReader) -> None:
        self.artifact = artifact
        self.inventory = inventory = artifact.inventory()
        if inventory.manifest and not inventory.lists_every_file:
            raise UsageError(
                f"{artifact.path} is a patch of an application, and lists only some of its files",
                "Audit the bundle that it leads to, that bundle's manifest, or the patched prefix.",
            )
        self.lock = inventory.lock
        self.manifest = _as_manifest(self.lock, inventory) if self.lock else artifact.manifest
        self.components = {part.name: part for part in self.manifest.components}
        # A prefix that leaves out the application still lists its packages.
        inputs = {item.filename for item in inventory.inputs}
        self.packages = [item for item in inventory.packages if item.filename in inputs]
        self.wheels = [item for item in self.packages if item.filename.endswith(".whl")]

    @cached_property
    def prefix(self) -> Status | None:
        return status(self.artifact.path) if isinstance(self.artifact, PrefixReader) else None

    def is_companion(self, part: PackagedComponent) -> bool:
        return part.package != f"sdkpack-{self.manifest.sdk}-{part.name}"

    def belongs_to(self, part: PackagedComponent, product: AdvisedProduct) -> bool:
        """Then the component's version is the product's."""
        if product.sdk != self.manifest.sdk or part.name in NOT_THE_VENDORS:
            return False
        return part.name == product.companion if product.companion else not self.is_companion(part)

    def needing(self, names: set[str]) -> list[str]:
        """These components, and those that cannot be built without them."""
        found = sorted(names)
        for name in found:
            found += [
                part.name
                for part in self.components.values()
                if name in part.needs and part.name not in (*found, APP)
            ]
        return found

    def copies(
        self, name: str, advised: AdvisedComponent, product: AdvisedProduct
    ) -> list[ComponentCopy]:
        if self.lock or not advised.files:
            parts = {
                holder: list[str]()
                for holder in (name, *advised.inside)
                if holder in self.components and product.sdk == self.manifest.sdk
            }
            wheels = {w: list[str]() for w in self.wheels if _release_in(w, advised) is not None}
        else:
            parts, wheels = self._holders(advised)
        found = []
        for holder, files in parts.items():
            part = self.components[holder]
            release = part.version if self.belongs_to(part, product) else ""
            found.append(ComponentCopy(name, "component", holder, part.version, release, files))
        for wheel, files in wheels.items():
            release = _release_in(wheel, advised) or ""
            found.append(ComponentCopy(name, "wheel", wheel.name, wheel.version, release, files))
        if strays := [path for path in self._unlisted if matches(path, advised.files)]:
            found.append(ComponentCopy(name, "unlisted", "", "", "", strays))
        return [dataclasses.replace(copy, files=copy.files[:_FILES_NAMED]) for copy in found]

    def _holders(
        self, advised: AdvisedComponent
    ) -> tuple[dict[str, list[str]], dict[InstalledPackage, list[str]]]:
        """The files that fit, by component and by wheel."""
        by_filename = {wheel.filename: wheel for wheel in self.wheels}
        parts = defaultdict(list)
        wheels = defaultdict(list)
        for entry in self.manifest.files:
            if entry.kind == "file" and matches(entry.path, advised.files):
                if wheel := by_filename.get(entry.blob):
                    wheels[wheel].append(entry.path)
                else:
                    parts[entry.component].append(entry.path)
        return parts, wheels

    @cached_property
    def _unlisted(self) -> list[str]:
        """Somebody may have copied a tool into an installed tree."""
        if not isinstance(self.artifact, TreeReader):
            return []
        root = find_tree(self.artifact.path)
        on_disk = (path for path, is_folder in descend(root, strict=False) if not is_folder)
        return sorted(path for path in on_disk if path not in self.manifest.by_path)


def _release_in(wheel: InstalledPackage, advised: AdvisedComponent) -> str | None:
    """None if the table does not know this wheel to have the component."""
    for holder in advised.wheels:
        if re.fullmatch(holder.package, wheel.name):
            return ".".join(wheel.version.split(".")[: holder.release_parts])
    return None


def _as_manifest(lock: Lock, inventory: Inventory) -> Manifest:
    """With no files, which only a build finds."""
    components = [
        PackagedComponent(c.name, c.package, c.version, c.license, list(c.needs), "", [])
        for c in lock.components
    ]
    return Manifest(
        sdk=lock.sdk,
        version=lock.version,
        platform=lock.platform,
        source=lock.source,
        degraded=lock.degraded,
        facts=lock.tree_facts,
        environment=Environment(),
        inputs=inventory.inputs,
        components=components,
        files=[],
        application=PackagedApplication("", inventory.packages, [], []),
    )
