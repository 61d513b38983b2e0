"""What an SDK needs of a host."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.versions import version_key
from sdkpack.tree.manifest import Manifest
from sdkpack.tree.node_rules import NodeRules


@dataclass(frozen=True)
class Needs:
    title: str
    platform: str
    facts: Mapping[str, str]
    proof: NodeRules
    components: list[str]
    glibc: str | None = None  # None: not known before a build
    host_libraries: list[str] | None = None
    root: Path | None = None


def needs_of(manifest: Manifest, root: Path | None) -> Needs:
    parts = manifest.components
    return Needs(
        *(manifest.title, manifest.platform, manifest.facts, manifest.proof),
        components=[part.name for part in parts],
        glibc=max((part.glibc for part in parts), key=version_key),
        host_libraries=manifest.host_libraries,
        root=root,
    )
