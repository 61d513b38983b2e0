"""Install, upgrade, patch and repair: all that puts a new generation into a prefix."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, some
from sdkpack.base.files import explain_full_disk, is_noexec, require_space
from sdkpack.base.folders import nearest_existing
from sdkpack.base.host import glibc_version, host_platform, known_libraries
from sdkpack.base.streams import hash_chunks
from sdkpack.base.text import printable, words
from sdkpack.base.versions import release_key, version_key
from sdkpack.installer.bundle import Bundle, open_bundle
from sdkpack.installer.choice import choose, narrowed
from sdkpack.installer.equip import equip, room_for_runtime
from sdkpack.installer.generations import NewTree
from sdkpack.installer.launchers import linked_generation
from sdkpack.installer.lifecycle import Outcome, edit_warnings, own_problems
from sdkpack.installer.origins import complete_manifest, keep_origin, room_for_origin
from sdkpack.installer.prefix import Prefix
from sdkpack.installer.record import Generation
from sdkpack.installer.signatures import RequiredSigners, Signer, read_signers
from sdkpack.installer.summary import BuildSummary, changes_between
from sdkpack.tree.manifest import Manifest, read_manifest
from sdkpack.tree.node_rules import is_among
from sdkpack.tree.verify import verify_tree
from sdkpack.tree.writer import make_link


@dataclass(frozen=True)
class _InstallOptions:
    components: Sequence[str]
    repair: bool
    allow_older: bool
    signers: bytes | None  # to require from now on
    signer: Signer | None  # of this file, if its signature was checked
    dry_run: bool


def install(
    file: Path | str,
    prefix: Path | str,
    *,
    components: Sequence[str] = (),
    volumes: Sequence[Path | str] = (),
    require_signer: Path | str | None = None,
    allow_older: bool = False,
    repair: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Install a bundle or apply a patch. No code from the file is run.

    `repair` changes no version. It replaces a damaged tree that came from this file, and mends
    sdkctl from any bundle.
    """
    place = Prefix(prefix)
    signers = read_signers(Path(require_signer)) if require_signer else None
    vet = RequiredSigners(place.signers, signers)
    with open_bundle(Path(file), [Path(folder) for folder in volumes], vet) as bundle:
        options = _InstallOptions(components, repair, allow_older, signers, vet.signer, dry_run)
        place.refuse_foreign(bundle.manifest.sdk)
        if bundle.is_patch or repair:
            place.require_current()
        if dry_run:
            return _install(bundle, place, options)
        with place.changing():
            place.refuse_foreign(bundle.manifest.sdk)  # another installer may have come first
            outcome = _install(bundle, place, options)
    if repair and (left := own_problems(Prefix(prefix))):
        raise IntegrityError(
            f"the tree is sound, but {file} cannot put right {some((p.path for p in left), 3)}",
            " ".join(f"{warning[0].upper()}{warning[1:]}." for warning in outcome.warnings),
        )
    return outcome


def _install(bundle: Bundle, place: Prefix, options: _InstallOptions) -> Outcome:
    if bundle.has_excerpt and not complete_manifest(bundle, place):
        return _without_its_manifest(bundle, place, options)
    current = place.current
    choice = choose(options.components, current, bundle)
    place.warnings += choice.warnings
    if current is None and linked_generation(place.root) and not words(options.components):
        place.warnings.append("nothing tells which components were chosen before, so all are taken")
    manifest = narrowed(bundle.manifest, choice.met) if choice.met else bundle.manifest

    def manifest_chunks() -> Iterable[bytes]:
        return bundle.manifest_chunks() if manifest == bundle.manifest else [manifest.to_bytes()]

    check_host(manifest, place.root)
    new = dataclasses.replace(
        Generation.of(place.next_number, manifest, hash_chunks(manifest_chunks())),
        build_number=bundle.index.build_number,
        origin=bundle.manifest_sha256,
        components=choice.names,
        previous=current.number if current else None,
    )
    action = "patch" if bundle.is_patch else "upgrade" if current else "install"
    if current and _is_made_from(place, current, new):
        tree = place.folder(current.number)
        if new.has_its_manifest(tree) and (not options.repair or verify_tree(tree, manifest).ok):
            return _unchanged(bundle, place, options, new, manifest)
        action, new.previous = "repair", current.previous  # no rollback leads to the damaged one
    elif current and options.repair:
        return _repair_from_another(bundle, place, options, current)
    elif current:
        _check_succession(bundle, place, options, current, new)
    summary = BuildSummary.of(manifest, new.origin, new.build_number)
    description = summary.among([place.summary(item) for item in place.kept])
    changes = changes_between(place.summary(current), summary) if current else []
    old_trees = [place.folder(item.number) for item in place.kept]
    new_tree = NewTree(manifest, bundle, old_trees, current.versions if current else ())
    needed = new_tree.needed_bytes + room_for_runtime(bundle, place) + room_for_origin(bundle)
    require_space(place.root, needed)
    _require_one_disk(place)
    if not options.dry_run:
        place.require_writable(place.root, place.root / "generations")
        with explain_full_disk(place.root, needed):
            work = place.new_work_folder()
            make_link(work / "trial", "tree")  # to refuse a disk with no links at once
            new_tree.write(work / "tree", manifest_chunks(), work / "scratch")
            _equip(bundle, place, options, work)
            keep_origin(bundle, place)
            place.switch(action, new, work / "tree", options.signer)
    libraries = host_libraries(manifest)
    if absent := [name for name, present in libraries.items() if not present]:
        optional = manifest.proof.accelerator.optional_libraries
        are_optional = all(is_among(name, optional) for name in absent)
        needed_by = "only optional features" if are_optional else "some files"
        place.warnings.append(f"this host seems to lack {some(absent, 20)}, which {needed_by} need")
    return Outcome(
        action=action,
        changed=True,
        prefix=place.root,
        title=new.title,
        generation=new.number,
        previous=current.number if current else None,
        written_bytes=new_tree.new_bytes,
        shared_files=len(new_tree.shared),
        host_libraries=list(libraries),
        warnings=place.warnings,
        description=description,
        changes=changes,
    )


def _staying(action: str, changed: bool, place: Prefix, current: Generation) -> Outcome:
    return Outcome(
        action=action,
        changed=changed,
        prefix=place.root,
        title=current.title,
        generation=current.number,
        warnings=place.warnings,
        description=place.description(current),
    )


def _both_described(bundle: Bundle, place: Prefix, current: Generation) -> tuple[str, str]:
    """What the file leads to and what the prefix has, each told from the other."""
    offered = BuildSummary.of(bundle.manifest, bundle.manifest_sha256, bundle.index.build_number)
    installed = place.summary(current)
    return offered.among([installed]), installed.among([offered])


def _without_its_manifest(patch: Bundle, place: Prefix, options: _InstallOptions) -> Outcome:
    """The prefix has nothing from which to complete the patch's excerpt. This says why."""
    current = place.require_current()
    if patch.manifest_sha256 not in (current.manifest, current.origin):
        if options.repair:
            return _repair_from_another(patch, place, options, current)
        _require_base(patch, place, current)
    _require_its_manifest(place, current)
    raise IntegrityError(
        f"the patch relies on the whole manifest of the bundle behind generation {current.number}, "
        f"whose copy in {place.own} is lost or changed",
        "Install a whole bundle, and then the patches that follow it.",
    )


def _is_made_from(place: Prefix, current: Generation, new: Generation) -> bool:
    """By the record or by the tree, as either may be the damaged one."""
    return current.manifest == new.manifest or new.has_its_manifest(place.folder(current.number))


def _equip(bundle: Bundle, place: Prefix, options: _InstallOptions, work: Path) -> None:
    """Give the prefix its runtime and its signers."""
    equip(bundle, place, work)
    place.record.sdk = bundle.manifest.sdk
    if options.signers:
        place.set_signers(options.signers)


def _unchanged(
    bundle: Bundle, place: Prefix, options: _InstallOptions, new: Generation, manifest: Manifest
) -> Outcome:
    """The tree stays. What it now stands for is recorded, and the rest of the prefix is mended."""
    current = place.require_current()
    changed = bool(place.recovered or own_problems(place))
    if not options.dry_run:
        current.manifest = new.manifest
        current.components = new.components
        current.build_number = max(current.build_number, new.build_number)
        # A patch that is applied a second time must not set the chain back.
        if not bundle.is_patch or _is_base(current, bundle) or not current.origin:
            current.origin = new.origin
            with explain_full_disk(place.root, room_for_origin(bundle)):
                keep_origin(bundle, place)
        _mend(bundle, place, options)
        place.note_signer(current, options.signer)
    place.warnings += edit_warnings(place.folder(current.number), manifest)
    return _staying("repair" if options.repair else "install", changed, place, current)


def _mend(bundle: Bundle, place: Prefix, options: _InstallOptions) -> None:
    """Put right all but the tree."""
    with explain_full_disk(place.root, room_for_runtime(bundle, place)):
        _equip(bundle, place, options, place.new_work_folder())
        place.relink(place.require_current())
        place.commit()


def _repair_from_another(
    bundle: Bundle, place: Prefix, options: _InstallOptions, current: Generation
) -> Outcome:
    """A prefix that patches have brought forward may have only its first bundle at hand."""
    tree = place.folder(current.number)
    changed = bool(own_problems(place))
    if changed and not options.dry_run:
        _mend(bundle, place, options)
    if not (
        changed and current.has_its_manifest(tree) and verify_tree(tree, read_manifest(tree)).ok
    ):
        offered, installed = _both_described(bundle, place, current)
        raise IntegrityError(
            f"{bundle.path} is not what generation {current.number} was made from"
            f"{', so it mends only sdkctl and the record' if changed else ''}\n"
            f"  the file has    {offered}\n"
            f"  the prefix has  {installed}",
            "Repair from that bundle or patch, or install this one and the patches that follow it.",
        )
    return _staying("repair", True, place, current)


def _is_base(current: Generation, patch: Bundle) -> bool:
    return patch.index.base in (current.manifest, current.origin)


def _require_one_disk(place: Prefix) -> None:
    generations = place.root / "generations"
    if len({nearest_existing(path).stat().st_dev for path in (generations, place.own)}) > 1:
        raise SdkpackError(
            f"{generations} is on another file system than the rest of the prefix",
            "Move the whole prefix there, and link to it; a prefix works wherever it lies.",
        )


def _require_base(patch: Bundle, place: Prefix, current: Generation) -> None:
    if not _is_base(current, patch):
        _, installed = _both_described(patch, place, current)
        sha256 = current.origin or current.manifest
        base = printable(f"{patch.index.base_title}, manifest {patch.index.base[:12]}")
        raise IntegrityError(
            f"wrong base: the patch does not apply to {place.root}\n"
            f"  the patch is for  {base}\n"
            f"  the prefix has    {installed}, manifest {sha256[:12]}",
            "Apply the earlier patches first, or install the whole bundle.",
        )


def _require_its_manifest(place: Prefix, current: Generation) -> None:
    if not current.has_its_manifest(place.folder(current.number)):
        raise IntegrityError(
            f"the patch relies on files of generation {current.number}, whose manifest is lost or "
            "changed",
            "Install a whole bundle, and then the patches that follow it.",
        )


def _check_succession(
    bundle: Bundle, place: Prefix, options: _InstallOptions, current: Generation, new: Generation
) -> None:
    if bundle.is_patch:
        _require_base(bundle, place, current)
        _require_its_manifest(place, current)
    if (place.signers or options.signers) and not options.allow_older and _is_older(new, current):
        offered, installed = _both_described(bundle, place, current)
        raise IntegrityError(
            f"{bundle.path} is older than the installed generation\n"
            f"  the file has    {offered}\n"
            f"  the prefix has  {installed}",
            "Pass --allow-older if that is what you want.",
        )


def _is_older(new: Generation, current: Generation) -> bool:
    """By the SDK's version, then its companions', then the build number."""
    shared = sorted(new.versions.keys() & current.versions.keys())

    def age(item: Generation) -> tuple[object, ...]:
        companions = (release_key(item.versions[name]) for name in shared)
        return (release_key(item.version), *companions, item.build_number)

    return age(new) < age(current)


def check_host(manifest: Manifest, prefix: Path) -> None:
    if manifest.platform != host_platform():
        raise SdkpackError(
            f"this is for {manifest.platform}, but the host is {host_platform()}",
            "Build with the --platform of the host.",
        )
    neediest = max(manifest.components, key=lambda part: version_key(part.glibc))
    if version_key(glibc := glibc_version()) < version_key(neediest.glibc):
        raise SdkpackError(
            f"{neediest.name} needs glibc {neediest.glibc}, but the host has {glibc or 'none'}",
            "Use an older SDK, or leave that component out with --components.",
        )
    if is_noexec(prefix):
        raise SdkpackError(
            f"{prefix} is on a file system mounted noexec, so nothing could run from it",
            "Choose another --prefix.",
        )


def host_libraries(manifest: Manifest) -> dict[str, bool]:
    """The libraries that the host must supply, and whether each seems to be there."""
    known = known_libraries(os.environ)
    return {name: name in known for name in manifest.host_libraries}
