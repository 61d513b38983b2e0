"""Looking after what a prefix has: roll back, prune, trust, verify and uninstall."""

import os
import shutil
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.base.errors import SdkpackError, UsageError, some
from sdkpack.base.files import remove_empty_folders, replace_file, walk
from sdkpack.installer.prefix import Event, Generation, Prefix
from sdkpack.installer.signatures import read_signers
from sdkpack.tree.manifest import MANIFEST_NAME, Manifest, read_manifest
from sdkpack.tree.verify import Problem, Verdict, touched_files, verify_tree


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


def edit_warnings(tree: Path, manifest: Manifest) -> list[str]:
    touched = touched_files(tree, manifest)
    advice = "`sdkctl verify --repair BUNDLE` puts them right"
    return [f"files of {tree} were changed: {some(touched, 3)}; {advice}"] if touched else []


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
        warnings = edit_warnings(tree, read_manifest(tree))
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
    chain = []
    kept = place.kept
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
            action="prune",
            changed=bool(doomed),
            prefix=place.root,
            title=current.title,
            generation=current.number,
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
    if not current.has_its_manifest(tree):
        return Verdict(
            1, [Problem(MANIFEST_NAME, "changed", "it is not the one that was installed")]
        )
    return verify_tree(tree, read_manifest(tree))
