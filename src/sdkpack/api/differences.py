"""Comparing two builds."""

import dataclasses
from contextlib import suppress
from pathlib import Path

from sdkpack.api.artifacts import diff
from sdkpack.artifacts import open_artifact
from sdkpack.artifacts.differences import Difference, PatchSize, difference_between
from sdkpack.artifacts.inventory import Inventory, inventory_of_lock, inventory_of_manifest
from sdkpack.base.text import parse_json, read_limited
from sdkpack.base.workspace import workspace
from sdkpack.model import Reporter, UsageError
from sdkpack.model.lock import FORMAT, parse_lock
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES, parse_manifest

MAX_MEASURED_BYTES = 2_000_000_000  # of new contents; making such a patch takes up to a minute


def compare(old: Path | str, new: Path | str) -> Difference:
    """What differs between two locks, manifests, bundles, tarballs, prefixes or generations."""
    return difference_between(_inventory(Path(old)), _inventory(Path(new)))


def measure_patch(
    found: Difference, settings: Settings | None = None, reporter: Reporter | None = None
) -> Difference:
    """`found` with its patch's true size, if that can be made. It is made in the cache."""
    old, new = found.old.path, found.new.path
    can_be_made = found.new.kind == "bundle" and not old.is_fifo()
    if can_be_made and found.patch and found.patch.size <= MAX_MEASURED_BYTES:
        site = Site(settings, reporter)
        with suppress(UsageError), workspace(site.cache.scratch) as work:
            site.reporter.note("Measuring the patch; this can take a minute")
            size = sum(item.size for item in diff(old, new, work / "patch.sh"))
            return dataclasses.replace(found, patch=PatchSize(size, measured=True))
    return found


def _inventory(path: Path) -> Inventory:
    if path.is_fifo():  # as from <(git show ...), which can be read only once
        content = read_limited(path, MAX_MANIFEST_BYTES)
        if "blobs" in parse_json(content, FORMAT, path):
            return inventory_of_lock(parse_lock(content, path), path)
        return inventory_of_manifest(parse_manifest(content, path), path, "manifest")
    with open_artifact(path, quick=True) as artifact:
        return artifact.inventory()
