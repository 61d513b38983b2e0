"""Looking into installers and artifacts, and making a patch from one to another."""

import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path

from sdkpack.artifacts import open_artifact
from sdkpack.artifacts.archives import ArchiveListing, ArchiveReader
from sdkpack.artifacts.bundles import BundleReader
from sdkpack.artifacts.documents import ManifestReader
from sdkpack.artifacts.reader import ArtifactReader, Inspection, existing
from sdkpack.base.files import explain_full_disk
from sdkpack.base.workspace import workspace
from sdkpack.installer.bundle import open_bundle
from sdkpack.installer.manifest_edits import row_numbers
from sdkpack.model import Artifact, Entry, Manifest, Reporter, UsageError, chunk_index
from sdkpack.pipeline.rehearsal import identify, rehearse
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.stages.emit.bundle.patch import OldBuild, make_patch
from sdkpack.stages.emit.bundle.volumes import signatures, volume_size
from sdkpack.stages.emit.commit import move_into_place
from sdkpack.tree.manifest import find_tree, parse_manifest, read_manifest
from sdkpack.tree.verify import Verdict, verify_against


def inspect(
    path: Path | str,
    settings: Settings | None = None,
    *,
    sdk: str | None = None,
    platform: str | None = None,
) -> Inspection:
    """What a file or a folder holds. Archives are read through.

    A vendor's installer is also compared with its own manifests. `sdk` and `platform` say what it
    is, if neither its hash nor its name does.
    """
    site = Site(settings)
    with open_artifact(path) as artifact:
        if type(artifact) is ArchiveReader:
            return _inspect_archive(artifact.path, sdk, platform, site)
        if sdk or platform:
            raise UsageError(
                f"{path} is a {artifact.kind}, not an installer", "Leave out --sdk and --platform."
            )
        found = artifact.inspect()
    if sha256 := found.facts.get("sha256"):
        found.facts["pin"] = str(site.catalog.pin(sha256) or "none")
    return found


def _inspect_archive(path: Path, sdk: str | None, platform: str | None, site: Site) -> Inspection:
    listing = ArchiveListing(path)
    if pin := site.catalog.pin(listing.sha256):
        listing.take_as_pinned()
    installer = identify(path, listing.sha256, listing.extractor.name, sdk, platform, site)
    rehearsal = installer and rehearse(installer, path, listing.members, site)
    found = listing.inspection()
    found.facts["pin"] = str(pin or "none")
    if not (installer and rehearsal):
        return found
    found.facts["taken for"] = f"{installer.release.id} ({installer.file.platform})"
    return dataclasses.replace(
        found,
        vendor_manifests=[rehearsal.comparison],
        warnings=rehearsal.warnings,
        build_error=rehearsal.error,
    )


def verify(
    path: Path | str, against: Path | str | None = None, volumes: Sequence[Path | str] = ()
) -> Verdict:
    """Check a tree, prefix, conda environment, channel, or any file that a build writes.

    With `against`, compare a tree's vendor files with an install that the vendor's installer made.
    """
    if against is not None:
        root = find_tree(existing(path))
        return verify_against(root, read_manifest(root), existing(against))
    with open_artifact(path, volumes) as artifact:
        return artifact.verify()


def diff(
    old: Path | str,
    new: Path | str,
    output: Path | str,
    *,
    split: str | int | None = None,
    sign: Path | str | None = None,
    reporter: Reporter | None = None,
) -> list[Artifact]:
    """Write a patch that turns an install of `old` into one of the bundle `new`.

    `old` is a bundle, a manifest, a tree, a prefix or, unless it is an application's, the last
    patch. A bundle allows deltas, and a manifest that has its chunk index beside it lets the patch
    leave out unchanged chunks.
    """
    old = Path(old)
    new = Path(new)
    output = Path(output).absolute()
    size = volume_size(split)
    reporter = reporter or Reporter()
    is_an_input = output.exists() and any(p.exists() and output.samefile(p) for p in (old, new))
    if output.is_dir() or is_an_input:
        raise UsageError(f"{output} is a folder or one of the inputs", "Name a new file with -o.")
    # A pipe can be read only once, so nothing may look at its start.
    open_base = nullcontext(ManifestReader(old)) if old.is_fifo() else open_artifact(old)
    with open_bundle(new) as target, open_base as base, workspace(output.parent) as work:
        if target.is_patch:
            raise UsageError(f"{new} is a patch", "NEW must be a whole bundle.")
        old_build = _old_build(base, target.manifest)
        stem = output.name.removesuffix(".sh")
        with explain_full_disk(output.parent, sum(entry.size for entry in target.manifest.files)):
            staged = make_patch(old_build, target, stem, work, size)
        if index := old_build.chunk_index:
            reporter.note(f"Used the chunk index {index}; the patch needs sdkctl 0.2 or later")
        elif not old_build.bundle:
            reporter.note("With neither the old bundle nor its chunk index, changed files go whole")
        if len(staged) == 1:
            named = dataclasses.replace(staged[0].artifact, path=Path(output.name))
            staged = [dataclasses.replace(staged[0], artifact=named)]
        if sign:
            staged += signatures(staged, Path(sign))
        return move_into_place(staged, output.parent, reporter)


def _old_build(base: ArtifactReader, new: Manifest) -> OldBuild:
    """The best that there is: the bundle, else the chunk index, else the manifest alone."""
    new_files = {entry.path: entry for entry in new.files}

    def held_once(old: Entry) -> Entry:
        same = new_files.get(old.path)
        if same and (same.sha256, same.component) == (old.sha256, old.component):
            return same
        return dataclasses.replace(old, member="")

    def rows(old: Manifest, chunks: Iterable[bytes]) -> dict[bytes, int]:
        # Only a prefix that has an application is sure to keep its bundle's whole manifest.
        return row_numbers(chunks) if old.application and new.application else {}

    if isinstance(base, BundleReader) and not base.bundle.is_patch:
        bundle = base.bundle
        manifest = bundle.read_manifest(held_once)
        numbers = rows(manifest, bundle.manifest_chunks())
        return OldBuild(manifest, bundle.manifest_sha256, numbers, bundle=bundle)
    content = base.manifest_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    manifest = parse_manifest(content, base.path, held_once)
    index = chunk_index.find(base.path, sha256) if isinstance(base, ManifestReader) else None
    return OldBuild(manifest, sha256, rows(manifest, [content]), chunk_index=index)
