"""The choice of components, which lasts until the user makes another."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.paths import folders_of, follow
from sdkpack.base.text import words
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.record import Generation
from sdkpack.tree.manifest import Entry, Manifest


@dataclass(frozen=True)
class ComponentChoice:
    names: list[str]  # to remember; empty for all
    met: list[str]  # those that this bundle has
    warnings: list[str] = field(default_factory=list)


def choose(asked: Sequence[str], current: Generation | None, bundle: Bundle) -> ComponentChoice:
    names = sorted(words(asked))
    if "all" in names or not (names or current):
        return ComponentChoice([], [])
    if names or current is None:
        return ComponentChoice(names, names)
    offered = {part.name for part in bundle.manifest.components}
    names = current.components
    warnings = []
    if not current.origin and not _seems_whole(current, bundle, offered):
        names = sorted(current.versions)
        warnings.append(
            "the choice of components was lost with the record, so those that were installed are "
            f"kept: {', '.join(names)}; `--components all` brings the rest"
        )
    met = [name for name in names if name in offered]
    if absent := ", ".join(name for name in names if name not in offered):
        if not met:
            raise UsageError(
                f"{bundle.path} has none of the components that were chosen here: {absent}",
                f"Choose again with --components: {', '.join(sorted(offered))}, or all.",
            )
        warnings.append(f"this bundle lacks {absent}, chosen earlier; the choice is remembered")
    return ComponentChoice(names, met, warnings)


def _seems_whole(current: Generation, bundle: Bundle, offered: set[str]) -> bool:
    whole = (bundle.manifest_sha256, bundle.index.base)
    return current.manifest in whole or offered <= current.versions.keys()


def narrowed(manifest: Manifest, names: Sequence[str]) -> Manifest:
    """The manifest of these components and what they need."""
    parts = {part.name: part for part in manifest.components}
    chosen = list(names)
    for name in chosen:
        if name not in parts:
            raise UsageError(
                f"the bundle has no component {name!r}", suggest(name, [*parts, "all"])
            )
        chosen += [need for need in parts[name].needs if need not in chosen]
    entries = [entry for entry in manifest.files if entry.component in chosen]
    files = _without_loose_links(entries, manifest.links)
    blobs = {entry.blob for entry in files}
    return dataclasses.replace(
        manifest,
        inputs=[item for item in manifest.inputs if item.filename in blobs],
        components=[part for part in manifest.components if part.name in chosen],
        files=files,
    )


def _without_loose_links(entries: list[Entry], links: Mapping[str, str]) -> list[Entry]:
    """Leaves out each link that leads to none of these files and none of their folders."""
    ends = {entry.path: follow(entry.path, links) for entry in entries if entry.kind == "link"}
    absent = set(ends.values()) - folders_of(entry.path for entry in entries) - {""}
    absent.difference_update(entry.path for entry in entries)
    return [entry for entry in entries if entry.kind == "file" or ends[entry.path] not in absent]
