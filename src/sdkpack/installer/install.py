"""Install, upgrade, patch and repair: all that puts a new generation into a prefix."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, some
from sdkpack.base.files import explain_full_disk, is_noexec, replace_file, require_space
from sdkpack.base.host import glibc_version, host_platform, known_libraries
from sdkpack.base.text import words
from sdkpack.base.versions import release_key, version_key
from sdkpack.installer.bundle import Bundle, open_bundle
from sdkpack.installer.generations import NewTree, narrowed
from sdkpack.installer.lifecycle import Outcome, edit_warnings
from sdkpack.installer.prefix import Generation, Prefix
from sdkpack.installer.signatures import check_required_signers, read_signers
from sdkpack.installer.volumes import Volume
from sdkpack.tree.manifest import Manifest
from sdkpack.tree.verify import verify_tree

_RUNTIME_GROWTH = 4  # unpacked, over packed


@dataclass(frozen=True)
class _InstallOptions:
    components: Sequence[str]
    repair: bool
    allow_older: bool
    signers: bytes | None  # to require from now on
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

    With `repair`, the file must be the one that is installed, and a damaged tree is replaced.
    """
    place = Prefix(prefix)
    signers = read_signers(Path(require_signer)) if require_signer else None
    options = _InstallOptions(components, repair, allow_older, signers, dry_run)

    def vet(volume: Volume) -> None:
        check_required_signers(volume.path, volume.stream, place.signers, signers)

    with open_bundle(Path(file), [Path(folder) for folder in volumes], vet) as bundle:
        place.refuse_foreign(bundle.manifest.sdk)
        if bundle.is_patch or repair:
            place.require_current()
        if dry_run:
            return _install(bundle, place, options)
        with place.changing():
            place.refuse_foreign(bundle.manifest.sdk)  # another installer may have come first
            return _install(bundle, place, options)


def _install(bundle: Bundle, place: Prefix, options: _InstallOptions) -> Outcome:
    current = place.current
    names = _chosen(options.components, current, bundle.manifest)
    manifest = narrowed(bundle.manifest, names) if names else bundle.manifest
    content = bundle.manifest_bytes if manifest == bundle.manifest else manifest.to_bytes()
    check_host(manifest, place.root)
    new = Generation(
        number=max((item.number for item in place.record.generations), default=0) + 1,
        title=manifest.title,
        version=manifest.version,
        versions={part.name: part.version for part in manifest.components},
        build_number=bundle.index.build_number,
        manifest=hashlib.sha256(content).hexdigest(),
        origin=hashlib.sha256(bundle.manifest_bytes).hexdigest(),
        components=names,
        previous=current.number if current else None,
    )
    action = "patch" if bundle.is_patch else "upgrade" if current else "install"
    if current and current.manifest == new.manifest:
        tree = place.folder(current.number)
        if tree.is_dir() and not (options.repair and _is_damaged(tree, current, manifest)):
            return _unchanged(bundle, place, options, manifest)
        action, new.previous = "repair", current.previous  # no rollback leads to the damaged one
    elif current:
        _check_succession(bundle, place, options, current, new)
    new_tree = NewTree(manifest, bundle, [place.folder(item.number) for item in place.kept])
    runtime_size = bundle.header.runtime_size if _brings_runtime(bundle, place) else 0
    needed = new_tree.new_bytes + _RUNTIME_GROWTH * runtime_size
    require_space(place.root, needed)
    if not options.dry_run:
        with explain_full_disk(place.root, needed):
            place.work.mkdir()
            new_tree.write(place.work / "tree", content)
            _equip(bundle, place, options)
            place.switch(action, new, place.work / "tree")
        shutil.rmtree(place.work)
    libraries = host_libraries(manifest)
    absent = [name for name, present in libraries.items() if not present]
    warnings = []
    if absent:
        warnings.append(f"this host seems to lack {some(absent, 20)}, which some files need")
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
        warnings=warnings,
    )


def _chosen(asked: Sequence[str], current: Generation | None, manifest: Manifest) -> list[str]:
    """An upgrade keeps the earlier choice of components, unless there is a new one."""
    names = sorted(words(asked))
    if names or current is None:
        return [] if "all" in names else names
    return [name for name in current.components if any(p.name == name for p in manifest.components)]


def _is_damaged(tree: Path, generation: Generation, manifest: Manifest) -> bool:
    return not generation.has_its_manifest(tree) or not verify_tree(tree, manifest).ok


def _unchanged(
    bundle: Bundle, place: Prefix, options: _InstallOptions, manifest: Manifest
) -> Outcome:
    current = place.require_current()
    tools_lost = not place.sdkctl.exists() or not (place.own / place.record.runtime).is_dir()
    if not options.dry_run and (tools_lost or options.signers):
        place.work.mkdir()
        _equip(bundle, place, options)
        place.save()
        place.refresh()
        shutil.rmtree(place.work)
    warnings = edit_warnings(place.folder(current.number), manifest)
    action = "repair" if options.repair else "install"
    changed = place.recovered is not None
    return Outcome(action, changed, place.root, current.title, current.number, warnings=warnings)


def _check_succession(
    bundle: Bundle, place: Prefix, options: _InstallOptions, current: Generation, new: Generation
) -> None:
    if options.repair:
        raise IntegrityError(
            f"{bundle.path} ({new.title}) is not what generation {current.number} was made from",
            "Repair from that bundle, or install this one.",
        )
    if bundle.is_patch and bundle.index.base not in (current.manifest, current.origin):
        raise IntegrityError(
            f"wrong base: the patch is for {bundle.index.base_title}, manifest "
            f"{bundle.index.base[:12]}; {place.root} has {current.title}, {current.origin[:12]}",
            "Apply the earlier patches first, or install the whole bundle.",
        )
    if (
        (place.signers.exists() or options.signers)
        and not options.allow_older
        and _is_older(new, current)
    ):
        raise IntegrityError(
            f"{bundle.path} is older than the installed {current.title}",
            "Pass --allow-older if that is what you want.",
        )


def _is_older(new: Generation, current: Generation) -> bool:
    """By the SDK's version, then its companions', then the build number."""
    shared = sorted(new.versions.keys() & current.versions.keys())

    def age(item: Generation) -> tuple[object, ...]:
        companions = (release_key(item.versions[name]) for name in shared)
        return (release_key(item.version), *companions, item.build_number)

    return age(new) < age(current)


def _runtime_name(bundle: Bundle) -> str:
    return f"runtime-{bundle.header.runtime_sha256[:16]}"


def _brings_runtime(bundle: Bundle, place: Prefix) -> bool:
    """An older bundle does not replace a newer sdkctl, which alone may read the record."""
    record = place.record
    if bundle.is_patch or (place.own / _runtime_name(bundle)).is_dir():
        return False
    newer = release_key(bundle.index.sdkpack) >= release_key(record.runtime_release)
    return newer or not (place.own / record.runtime).is_dir()


def _equip(bundle: Bundle, place: Prefix, options: _InstallOptions) -> None:
    """Give the prefix its runtime and its signers."""
    record = place.record
    folder = place.own / _runtime_name(bundle)
    if fresh := _brings_runtime(bundle, place):
        bundle.unpack_runtime(place.work / "runtime")
        (place.work / "runtime").rename(folder)
    if fresh or (
        folder.is_dir() and release_key(bundle.index.sdkpack) >= release_key(record.runtime_release)
    ):
        record.runtime = folder.name
        record.runtime_release = bundle.index.sdkpack
    record.sdk = bundle.manifest.sdk
    if options.signers:
        replace_file(place.signers, options.signers)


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
