"""Looking after what a prefix has: roll back, prune, trust, verify and uninstall."""

import dataclasses
import errno
import os
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError, some
from sdkpack.base.files import remove_drafts
from sdkpack.base.folders import nearest_existing, sync_folder
from sdkpack.installer.launchers import (
    has_sound_sdkctl,
    linked_generation,
    runtime_of_sdkctl,
)
from sdkpack.installer.origins import remove_unused_origins
from sdkpack.installer.prefix import Prefix
from sdkpack.installer.record import RECORD_NAME, SPARE_NAME, Event, Generation
from sdkpack.installer.removal import manifest_file, remains_of
from sdkpack.installer.runtimes import damaged_files, remove_runtime, runtimes_in
from sdkpack.installer.signatures import read_signers
from sdkpack.installer.signed import (
    SIGNATURES_NAME,
    SPARE_SIGNATURES_NAME,
    CheckedSignature,
    SignatureLog,
)
from sdkpack.installer.summary import BuildSummary, SummaryChange, changes_between
from sdkpack.installer.survey import OWN_FOLDER, SIGNERS_NAME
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
    left: list[Path] = field(default_factory=list)  # what a prune or an uninstall did not delete
    description: str = ""  # the title, with what tells this build from others
    changes: list[SummaryChange] = field(default_factory=list)  # since `previous`
    removed_descriptions: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Status:
    prefix: Path
    sdk: str
    current: Generation | None
    generations: list[Generation]
    history: list[Event]
    requires_signer: bool
    warnings: list[str] = field(default_factory=list)
    # By generation, pruned ones too: the fingerprint of the key whose signature was checked.
    signers: dict[int, str] = field(default_factory=dict)
    signatures: list[CheckedSignature] = field(default_factory=list)  # the same in full
    builds: dict[int, BuildSummary] = field(default_factory=dict)
    descriptions: dict[int, str] = field(default_factory=dict)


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
        before = current.number if current else None
        done = place.recovered
        if to is None and current and done and done.action == "rollback":
            # The run that was cut off had switched already; this one must not go further back.
            target = current
            before = done.before
        else:
            target = _rollback_target(place, steps, to)
        tree = place.folder(target.number)
        if not target.has_its_manifest(tree):
            raise IntegrityError(
                f"generation {target.number} cannot be used: its manifest is lost or changed",
                f"Install the bundle of {place.description(target)} again, or name another with "
                "--to.",
            )
        place.warnings += edit_warnings(tree, read_manifest(tree))
        if current and target.origin and current.components != target.components:
            chosen = ", ".join(target.components) or "all"
            place.warnings.append(
                f"the choice of components is that of generation {target.number} again: {chosen}"
            )
        if not dry_run and target is current:
            place.relink(current)
            place.commit()
        elif not dry_run:
            place.require_writable(place.root)
            place.switch("rollback", target)
        changed = target.number != before
        earlier = place.generation(before) or target
        return Outcome(
            "rollback",
            changed,
            place.root,
            target.title,
            target.number,
            before,
            warnings=place.warnings,
            description=place.description(target),
            changes=changes_between(place.summary(earlier), place.summary(target)),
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
        if not current.has_its_manifest(place.folder(current.number)):
            raise IntegrityError(
                f"generation {current.number} is in use, but it or its manifest is lost or "
                "changed, so the others stay",
                "Install its bundle again, or roll back; then prune.",
            )
        doomed = [item for item in place.kept if item not in (current, *_earlier(place)[:keep])]
        descriptions = place.describe([current, *doomed])
        left = []
        if not dry_run:
            place.record.history += (Event("prune", item.number, None) for item in doomed)
            _remove_generations(place, doomed)
            place.commit()
            in_use = (place.record.runtime, runtime_of_sdkctl(place.root))
            spare = [path for path in runtimes_in(place.own) if path.name not in in_use]
            _remove_runtimes(place, spare)
            remove_unused_origins(place)
            removed = (item for item in place.record.generations if item.removed)
            trees = (
                place.folder(item.number) for item in removed if not _is_unfinished(place, item)
            )
            left = _name_remains(place, (*trees, *spare))
        gone = sorted(g.number for g in doomed if dry_run or not _is_unfinished(place, g))
        return Outcome(
            action="prune",
            changed=bool(doomed),
            prefix=place.root,
            title=current.title,
            generation=current.number,
            removed=gone,
            warnings=place.warnings,
            left=left,
            description=descriptions[current.number],
            removed_descriptions={number: descriptions[number] for number in gone},
        )


def _remove_generations(place: Prefix, doomed: Iterable[Generation]) -> bool:
    """With those that an earlier run could not finish. False if some of our files remain."""
    for item in doomed:
        item.removed = True
    try:
        if place.record.sdk:
            place.save()
            place.update_modules()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # room is what the removal makes
            raise
    return place.sweep(item for item in place.record.generations if item.removed)


def _is_unfinished(place: Prefix, item: Generation) -> bool:
    tree = place.folder(item.number)
    return not tree.is_symlink() and manifest_file(tree, item) is not None


def _remove_runtimes(place: Prefix, runtimes: Iterable[Path]) -> None:
    for runtime in runtimes:
        try:
            remove_runtime(runtime)
        except OSError as error:
            place.warn_of_clean_up(runtime, error)


def _name_remains(place: Prefix, folders: Iterable[Path]) -> list[Path]:
    left = []
    for folder in folders:
        left += [folder] if folder.is_symlink() and folder != place.root else remains_of(folder)
    if left:
        names = some(str(path.relative_to(place.root)) for path in left)
        place.warnings.append(f"left in place, as they are not ours or were changed: {names}")
    return left


def uninstall(prefix: Path | str, *, dry_run: bool = False) -> Outcome:
    """Remove what sdkpack put into the prefix, and the prefix too if sdkpack made it.

    While files of a generation cannot be removed, sdkctl stays, so that it can finish later.
    """
    place = Prefix(prefix)
    place.require_ours()
    descriptions = place.describe(place.kept)
    if dry_run:
        return _uninstalled(place, descriptions)
    with place.changing():
        made_root = bool(place.record.sdk) and not place.root_keeper.exists()
        place.require_writable(place.root)
        if linked_generation(place.root):
            (place.root / "current").unlink()
            sync_folder(place.root)
        if not _remove_generations(place, place.record.generations):
            place.commit()
            for item in place.record.generations:
                if _is_unfinished(place, item):
                    descriptions.pop(item.number, None)
            return _uninstalled(place, descriptions)
        _remove_launchers(place)
        remove_unused_origins(place)
        _remove_runtimes(place, runtimes_in(place.own))
        signatures = (SPARE_SIGNATURES_NAME, SIGNATURES_NAME)
        for name in (*signatures, SPARE_NAME, RECORD_NAME, place.root_keeper.name):
            (place.own / name).unlink(missing_ok=True)
        place.set_signers(None)
    if made_root:
        with suppress(OSError):
            os.rmdir(place.root)
    sync_folder(nearest_existing(place.own))
    return _uninstalled(place, descriptions, _name_remains(place, [place.root]))


def _uninstalled(place: Prefix, removed: dict[int, str], left: Iterable[Path] = ()) -> Outcome:
    return Outcome(
        action="uninstall",
        changed=True,
        prefix=place.root,
        removed=sorted(removed),
        warnings=place.warnings,
        left=list(left),
        removed_descriptions=removed,
    )


def _remove_launchers(place: Prefix) -> None:
    root = place.root
    try:
        remove_drafts(root / "bin")
        if runtime_of_sdkctl(root):
            (root / "bin/sdkctl").unlink()
    except OSError as error:
        place.warn_of_clean_up(root / "bin/sdkctl", error)
    for name in ("generations", f"modulefiles/{place.record.sdk}", "modulefiles", "bin"):
        with suppress(OSError):
            (root / name).rmdir()


def status(prefix: Path | str) -> Status:
    place = Prefix(prefix)
    place.require_ours()
    if place.current and not (place.root / "current" / MANIFEST_NAME).exists():
        place.warnings.append(f"{place.root}/current leads to no whole tree; `verify` says more")
    log = SignatureLog(place.own, place.record)
    return Status(
        prefix=place.root,
        sdk=place.record.sdk,
        current=place.current,
        generations=place.kept,
        history=place.record.history,
        requires_signer=bool(place.signers),
        warnings=place.warnings + log.warnings,
        signers={number: row.signer.fingerprint for number, row in log.by_generation.items()},
        signatures=list(log.by_generation.values()),
        builds={item.number: place.summary(item) for item in place.record.generations},
        descriptions=place.describe(place.record.generations),
    )


def trust(prefix: Path | str, signers: Path | str | None) -> None:
    """Require from now on a signature by one of these keys; None ends the requirement."""
    place = Prefix(prefix)
    place.require_ours()
    with place.changing():
        place.set_signers(None if signers is None else read_signers(Path(signers)))


def verify_prefix(prefix: Path | str) -> Verdict:
    """Check the current tree, its manifest against the record, and the prefix's own files."""
    place = Prefix(prefix)
    current = place.require_current()
    tree = place.folder(current.number)
    if current.has_its_manifest(tree):
        verdict = verify_tree(tree, read_manifest(tree))
    elif (tree / MANIFEST_NAME).exists():
        fault = Problem(MANIFEST_NAME, "changed", "it is not the one that was installed")
        verdict = Verdict(1, [fault])
    else:
        lost = f"from {tree}" if tree.exists() else f"with all of {tree}"
        verdict = Verdict(1, [Problem(MANIFEST_NAME, "missing", lost)])
    return dataclasses.replace(verdict, problems=verdict.problems + own_problems(place))


def own_problems(place: Prefix) -> list[Problem]:
    """What is wrong outside the generations."""
    names = []
    if place.record_fault:
        names.append(f"{OWN_FOLDER}/{RECORD_NAME}")
    if place.signers and place.signers.name != SIGNERS_NAME:
        names.append(f"{OWN_FOLDER}/{SIGNERS_NAME}")
    if linked_generation(place.root) is None:
        names.append("current")
    if not has_sound_sdkctl(place.root):
        names.append("bin/sdkctl")
    runtime = f"{OWN_FOLDER}/{place.record.runtime or 'runtime'}"
    names += (f"{runtime}/{path}" for path in damaged_files(place.root / runtime))
    advice = "of the prefix; `sh BUNDLE --prefix DIR --repair` puts it right"
    return [
        Problem(name, "changed" if os.path.lexists(place.root / name) else "missing", advice)
        for name in names
    ]
