"""Install, upgrade, patch, repair, roll back, prune and uninstall. Every front end calls these."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.installer.bundle import Bundle, open_bundle
from sdkpack.installer.errors import IntegrityError, SdkpackError, UsageError, some
from sdkpack.installer.files import explain_full_disk, hash_file, replace_file, require_space
from sdkpack.installer.generations import Assembly, narrowed
from sdkpack.installer.host import check_host, host_libraries
from sdkpack.installer.manifest import MANIFEST_NAME, Manifest, read_manifest
from sdkpack.installer.prefix import Event, Generation, Prefix, remove_empty_folders
from sdkpack.installer.signatures import check_signature, read_signers
from sdkpack.installer.verify import Problem, Verdict, touched_files, verify_tree, walk
from sdkpack.installer.versions import release_key
from sdkpack.installer.volumes import Volume
from sdkpack.installer.workspace import scratch_file

_RUNTIME_GROWTH = 4  # unpacked, over packed


@dataclass(frozen=True)
class Outcome:
    action: str  # install, upgrade, patch, repair, rollback, prune or uninstall
    changed: bool  # or, in a dry run, would have
    prefix: Path
    title: str = ""
    generation: int | None = None
    previous: int | None = None
    written_bytes: int = 0
    shared_files: int = 0
    host_libraries: list[str] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Status:
    prefix: Path
    sdk: str
    current: Generation | None
    generations: list[Generation]
    history: list[Event]
    requires_signer: bool


@dataclass(frozen=True)
class _Wish:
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
    wish = _Wish(components, repair, allow_older, signers, dry_run)

    def vet(volume: Volume) -> None:
        if place.signers.exists():
            check_signature(volume.path, volume.stream, place.signers)
        if signers:
            with scratch_file(signers, place.root) as path:
                check_signature(volume.path, volume.stream, path)

    with open_bundle(Path(file), [Path(folder) for folder in volumes], vet) as bundle:
        place.refuse_foreign(bundle.manifest.sdk)
        if bundle.is_patch or repair:
            place.require_current()
        if dry_run:
            return _install(bundle, place, wish)
        with place.changing():
            place.refuse_foreign(bundle.manifest.sdk)  # another installer may have come first
            return _install(bundle, place, wish)


def _install(bundle: Bundle, place: Prefix, wish: _Wish) -> Outcome:
    current = place.current
    names = _chosen(wish.components, current, bundle.manifest)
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
        if tree.is_dir() and not (wish.repair and _is_damaged(tree, current, manifest)):
            return _unchanged(bundle, place, wish, manifest)
        action, new.previous = "repair", current.previous  # no rollback leads to the damaged one
    elif current:
        _check_succession(bundle, place, wish, current, new)
    assembly = Assembly(manifest, bundle, [place.folder(item.number) for item in place.kept])
    needed = assembly.new_bytes + _RUNTIME_GROWTH * bundle.header.runtime_size * _brings_runtime(
        bundle, place
    )
    require_space(place.root, needed)
    if not wish.dry_run:
        with explain_full_disk(place.root, needed):
            place.work.mkdir()
            assembly.write(place.work / "tree", content)
            _equip(bundle, place, wish)
            place.switch(action, new, place.work / "tree")
        shutil.rmtree(place.work)
    libraries = host_libraries(manifest)
    absent = [name for name, present in libraries.items() if not present]
    return Outcome(
        *(action, True, place.root, new.title, new.number, current.number if current else None),
        written_bytes=assembly.new_bytes,
        shared_files=len(assembly.shared),
        host_libraries=list(libraries),
        warnings=[f"this host seems to lack {some(absent, 20)}, which some files need"]
        * bool(absent),
    )


def _chosen(asked: Sequence[str], current: Generation | None, manifest: Manifest) -> list[str]:
    """An upgrade keeps the earlier choice of components, unless there is a new one."""
    names = sorted(set(",".join(asked).lower().replace(",", " ").split()))
    if names or current is None:
        return [] if "all" in names else names
    return [name for name in current.components if any(p.name == name for p in manifest.components)]


def _is_damaged(tree: Path, generation: Generation, manifest: Manifest) -> bool:
    return not _has_its_manifest(tree, generation) or not verify_tree(tree, manifest).ok


def _has_its_manifest(tree: Path, generation: Generation) -> bool:
    with suppress(OSError):
        return hash_file(tree / MANIFEST_NAME) == generation.manifest
    return False


def _unchanged(bundle: Bundle, place: Prefix, wish: _Wish, manifest: Manifest) -> Outcome:
    current = place.require_current()
    tools_lost = not place.sdkctl.exists() or not (place.own / place.record.runtime).is_dir()
    if not wish.dry_run and (tools_lost or wish.signers):
        place.work.mkdir()
        _equip(bundle, place, wish)
        place.save()
        place.refresh()
        shutil.rmtree(place.work)
    warnings = _edit_warnings(place.folder(current.number), manifest)
    action = "repair" if wish.repair else "install"
    changed = place.recovered is not None
    return Outcome(action, changed, place.root, current.title, current.number, warnings=warnings)


def _edit_warnings(tree: Path, manifest: Manifest) -> list[str]:
    touched = touched_files(tree, manifest)
    advice = "`sdkctl verify --repair BUNDLE` puts them right"
    return [f"files of {tree} were changed: {some(touched, 3)}; {advice}"] if touched else []


def _check_succession(
    bundle: Bundle, place: Prefix, wish: _Wish, current: Generation, new: Generation
) -> None:
    if wish.repair:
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
        (place.signers.exists() or wish.signers)
        and not wish.allow_older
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


def _equip(bundle: Bundle, place: Prefix, wish: _Wish) -> None:
    """Give the prefix its runtime and its signers."""
    record, folder = place.record, place.own / _runtime_name(bundle)
    if fresh := _brings_runtime(bundle, place):
        bundle.unpack_runtime(place.work / "runtime")
        (place.work / "runtime").rename(folder)
    if fresh or (
        folder.is_dir() and release_key(bundle.index.sdkpack) >= release_key(record.runtime_release)
    ):
        record.runtime, record.runtime_release = folder.name, bundle.index.sdkpack
    record.sdk = bundle.manifest.sdk
    if wish.signers:
        replace_file(place.signers, wish.signers)


def rollback(
    prefix: Path | str, steps: int = 1, *, to: int | None = None, dry_run: bool = False
) -> Outcome:
    """Go back `steps` installs, or to the generation `to`, which may also be a later one."""
    place = Prefix(prefix)
    place.require_ours()
    if steps < 1:
        raise UsageError(f"cannot go back {steps} steps", "Give 1 or more.")
    with nullcontext() if dry_run else place.changing():
        current = place.current if to else place.require_current()
        done = place.recovered
        if to is None and current and done and done.action == "rollback":
            # The run that was cut off had switched already; this one must not go further back.
            return Outcome("rollback", True, place.root, current.title, done.after, done.before)
        target = _rollback_target(place, steps, to)
        tree = place.folder(target.number)
        warnings = _edit_warnings(tree, read_manifest(tree))
        if target is not current and not dry_run:
            place.switch("rollback", target)
        before = current.number if current else None
        return Outcome(
            "rollback",
            target is not current,
            place.root,
            target.title,
            target.number,
            before,
            warnings=warnings,
        )


def _earlier(place: Prefix) -> list[Generation]:
    """The kept generations that rollbacks lead through, nearest first."""
    chain, kept = [], place.kept
    item: Generation | None = place.require_current()
    while item and (item := place.generation(item.previous)):
        chain.append(item)
    return [item for item in chain if item in kept]


def _rollback_target(place: Prefix, steps: int, to: int | None) -> Generation:
    hint = f"Kept generations: {some(str(item.number) for item in place.kept)}."
    if to is not None:
        if target := next((item for item in place.kept if item.number == to), None):
            return target
        raise SdkpackError(f"{place.root} has no generation {to}", hint)
    earlier = _earlier(place)
    if steps > len(earlier):
        raise SdkpackError(
            f"cannot go back {steps}: there are {len(earlier)} earlier generations", hint
        )
    return earlier[steps - 1]


def prune(prefix: Path | str, keep: int = 1, *, dry_run: bool = False) -> Outcome:
    """Remove all generations but the current one and `keep` that a rollback would lead to."""
    place = Prefix(prefix)
    place.require_ours()
    if keep < 0:
        raise UsageError(f"cannot keep {keep} generations", "Give 0 or more.")
    with nullcontext() if dry_run else place.changing():
        current = place.require_current()
        doomed = [item for item in place.kept if item not in (current, *_earlier(place)[:keep])]
        if not dry_run:
            for item in doomed:
                item.removed = True
                place.record.history.append(Event("prune", item.number, None))
            place.save()
            place.refresh()
            place.sweep()
            for runtime in set(place.own.glob("runtime-*")) - {place.own / place.record.runtime}:
                shutil.rmtree(runtime, ignore_errors=True)
        left = [place.folder(item.number) for item in doomed if not dry_run]
        return Outcome(
            *("prune", bool(doomed), place.root, current.title, current.number),
            removed=sorted(item.number for item in doomed),
            warnings=[
                f"{folder} stays: it holds files that are not ours"
                for folder in left
                if folder.exists()
            ],
        )


def uninstall(prefix: Path | str, *, dry_run: bool = False) -> Outcome:
    """Remove what sdkpack put into the prefix, and the prefix itself if that was all."""
    place = Prefix(prefix)
    place.require_ours()
    numbers = sorted(item.number for item in place.kept)
    if dry_run:
        return Outcome("uninstall", True, place.root, removed=numbers)
    with place.changing():
        (place.root / "current").unlink(missing_ok=True)
        for item in place.record.generations:
            item.removed = True
        place.save()
        place.sweep()
        modules = place.root / "modulefiles" / place.record.sdk
        for name in (".modulerc", *(item.version for item in place.record.generations)):
            (modules / name).unlink(missing_ok=True)
        place.sdkctl.unlink(missing_ok=True)
        for name in ("generations", "modulefiles", "bin"):
            remove_empty_folders(place.root / name)
        for runtime in place.own.glob("runtime-*"):
            shutil.rmtree(runtime, ignore_errors=True)
        for name in (place.signers.name, "modulerc", "prefix.json"):
            (place.own / name).unlink(missing_ok=True)
    with suppress(OSError):
        os.rmdir(place.root)
    left = sorted(walk(place.root)) if place.root.exists() else []
    warnings = [f"left in place, as they are not ours: {some(left)}"] if left else []
    return Outcome("uninstall", True, place.root, removed=numbers, warnings=warnings)


def status(prefix: Path | str) -> Status:
    place = Prefix(prefix)
    place.require_ours()
    record = place.record
    return Status(
        place.root, record.sdk, place.current, place.kept, record.history, place.signers.exists()
    )


def trust(prefix: Path | str, signers: Path | str | None) -> None:
    """Require from now on a signature by one of these keys; None ends the requirement."""
    place = Prefix(prefix)
    place.require_ours()
    with place.changing():
        if signers is None:
            place.signers.unlink(missing_ok=True)
        else:
            replace_file(place.signers, read_signers(Path(signers)))


def verify_prefix(prefix: Path | str) -> Verdict:
    """Check the current tree, and its manifest against the hash recorded at install time."""
    place = Prefix(prefix)
    current = place.require_current()
    tree = place.folder(current.number)
    if not _has_its_manifest(tree, current):
        return Verdict(
            1, [Problem(MANIFEST_NAME, "changed", "it is not the one that was installed")]
        )
    return verify_tree(tree, read_manifest(tree))
