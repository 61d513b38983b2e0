"""`doctor`, also for what is not installed: a lock, a manifest or a bundle."""

import os
from pathlib import Path

from sdkpack.api.examining import existing
from sdkpack.base.text import decode, read_limited
from sdkpack.installer.bundle import open_bundle
from sdkpack.installer.volumes import is_bundle
from sdkpack.model.lock import read_lock
from sdkpack.node import facts
from sdkpack.node.doctor import diagnose
from sdkpack.node.facts import HostNeeds, needs_of
from sdkpack.node.findings import Findings
from sdkpack.node.installed import InstalledTree
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES, parse_manifest
from sdkpack.tree.node_rules import NodeRules


def doctor(
    path: Path | str, host: Path | str | None = None, require_device: bool = False
) -> Findings:
    """Whether this host, or the one whose facts are saved in `host`, fits what is at `path`."""
    return diagnose(*subject_and_host(path, host, facts.PROBE_TIMEOUT_S), require_device)


def subject_and_host(
    path: Path | str, saved: Path | str | None, timeout: float
) -> tuple[HostNeeds, facts.Host]:
    host = facts.read_host(Path(saved)) if saved else None
    if existing(path).is_dir():
        tree = InstalledTree(path, timeout)
        return tree.needs, host or tree.host_after_trial()
    needs = _needs_in(Path(path))
    return needs, host or facts.gather([needs.proof.accelerator], os.environ, timeout)


def _needs_in(path: Path) -> HostNeeds:
    if is_bundle(path):
        with open_bundle(path) as bundle:
            return needs_of(bundle.manifest, None)
    content = read_limited(path, MAX_MANIFEST_BYTES)
    if '"blobs"' not in decode(content, path):
        return needs_of(parse_manifest(content, path), None)
    lock = read_lock(path)
    names = [component.name for component in lock.components]
    return HostNeeds(lock.title, lock.platform, lock.tree_facts, lock.proof or NodeRules(), names)


def save_host_facts(
    path: Path | str, settings: Settings | None = None, timeout: float = facts.PROBE_TIMEOUT_S
) -> facts.Host:
    """For every SDK that has a recipe."""
    proofs = filter(None, (recipe.proof for recipe in Site(settings).catalog.recipes.values()))
    host = facts.gather([proof.accelerator for proof in proofs], os.environ, timeout)
    facts.save_host(host, Path(path))
    return host
