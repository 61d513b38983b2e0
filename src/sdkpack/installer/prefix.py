"""An installed prefix: its generations, and the switch between them.

    current -> generations/N     the one thing that says which tree is in use
    generations/N/               a tree; never changed once it has this name
    bin/sdkctl, modulefiles/     derived from the record
    .sdkpack/                    the record, the lock, runtimes, allowed signers, work in progress

Every link is relative, so a prefix can move. A switch is written to the record as `pending`
first; whoever next holds the lock reads `current` to learn whether it happened.
"""

import errno
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from sdkpack.base.errors import SdkpackError, UsageError, some
from sdkpack.base.files import remove_drafts, replace_file, set_aside
from sdkpack.base.folders import (
    ensure_folder,
    has_access,
    make_folder,
    nearest_existing,
    remove_if_half_made,
    remove_work,
    sync_folder,
    tidying_new_folders,
)
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.locks import locked
from sdkpack.installer.launchers import link_current, linked_generation, write_modules, write_sdkctl
from sdkpack.installer.record import (
    RECORD_NAME,
    SPARE_NAME,
    Event,
    Generation,
    load_record,
    now,
    save_record,
)
from sdkpack.installer.removal import manifest_file, remove_tree
from sdkpack.installer.signatures import Signer
from sdkpack.installer.signed import CheckedSignature, SignatureLog, install_time
from sdkpack.installer.summary import BuildSummary
from sdkpack.installer.survey import (
    OWN_FOLDER,
    SIGNERS_NAME,
    SPARE_SIGNERS_NAME,
    is_prefix,
    numbers_on_disk,
    signers_of,
    survey,
)
from sdkpack.tree.manifest import read_manifest_head

# Running again would meet these again, so they must not stop a change that is otherwise done.
_LASTING = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.ENOTDIR)


def _way_to_write(folder: Path) -> str:
    owner = folder.stat().st_uid
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        return "Its file system is read-only here. Run this on a host that can write to it."
    if owner == os.geteuid():
        return f"Run `chmod u+w {shlex.quote(str(folder))}`, then this again."
    return (
        f"Run this as its owner (user {owner}), or have it shared with a group of yours: "
        "`chgrp -R GROUP DIR; find DIR -type d -exec chmod g+ws {} +`."
    )


class Prefix:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(os.path.abspath(root))
        self.own = self.root / OWN_FOLDER
        self.root_keeper = self.own / "keep-prefix"  # the folder was there before sdkpack
        self.recovered: Event | None = None  # the interrupted switch that this run completes
        self._root_existed = self.root.exists()
        self._read()

    def _read(self) -> None:
        self.record, self.record_fault = survey(self.root)
        self.warnings = [self.record_fault] if self.record_fault else []
        if self.record_fault and not self.own.is_dir():
            self.warnings.append(
                f"{self.own} was lost; a signer must be required again, if one was"
            )
        self._is_new = not self.record.sdk

    def save(self) -> None:
        path = self.own / RECORD_NAME
        if self._is_new and self._root_existed:
            replace_file(self.root_keeper, b"")
        self._is_new = False
        # With no spare copy, a damaged record is all that tells of the history.
        is_rebuilt = self.record_fault and not (self.own / SPARE_NAME).exists()
        if is_rebuilt and path.exists() and load_record(path) is None:
            self.warnings.append(f"{path} is kept as {set_aside(path, 'damaged').name}")
        save_record(self.record, self.own)

    @property
    def signers(self) -> Path | None:
        return signers_of(self.root)

    def set_signers(self, content: bytes | None) -> None:
        for path in (self.own / SPARE_SIGNERS_NAME, self.own / SIGNERS_NAME):
            if content is None:
                path.unlink(missing_ok=True)
                sync_folder(self.own)
            elif not path.exists() or path.read_bytes() != content:
                replace_file(path, content)

    def folder(self, number: int) -> Path:
        return self.root / f"generations/{number}"

    def generation(self, number: int | None) -> Generation | None:
        return next((item for item in self.record.generations if item.number == number), None)

    def summary(self, item: Generation) -> BuildSummary:
        """The record tells most of it, even of a tree that is gone or damaged."""
        with suppress(SdkpackError):
            head = read_manifest_head(self.folder(item.number))
            return BuildSummary.of(head, item.origin or item.manifest, item.build_number)
        return BuildSummary.from_record(self.record.sdk, item)

    def describe(self, items: Iterable[Generation]) -> dict[int, str]:
        """By number, each with what tells it from the generations that are kept."""
        kept = [self.summary(item) for item in self.kept]
        return {item.number: self.summary(item).among(kept) for item in items}

    def description(self, item: Generation) -> str:
        return self.describe([item])[item.number]

    @property
    def next_number(self) -> int:
        recorded = (item.number for item in self.record.generations)
        return max((*recorded, *numbers_on_disk(self.root)), default=0) + 1

    @property
    def kept(self) -> list[Generation]:
        """The generations that can be used, newest first."""
        kept = (g for g in reversed(self.record.generations) if not g.removed)
        return [item for item in kept if self.folder(item.number).is_dir()]

    @property
    def current(self) -> Generation | None:
        """Where `current` leads. If that link is lost: where it last led, or the newest tree."""
        last = next((event.after for event in reversed(self.record.history) if event.after), None)
        unfinished = self.record.pending and self.record.pending.after
        last = last or next((g.number for g in self.kept if g.number != unfinished), None)
        item = self.generation(linked_generation(self.root) or last)
        return item if item and not item.removed else None

    def require_ours(self) -> None:
        if not is_prefix(self.root):
            raise UsageError(f"{self.root} is not an sdkpack prefix", "Check --prefix.")

    def require_current(self) -> Generation:
        self.require_ours()
        if (current := self.current) is None:
            kept = some(str(item.number) for item in self.kept)
            other = f", or choose a generation ({kept}) with `rollback --to N`" if self.kept else ""
            raise SdkpackError(f"nothing is installed in {self.root}", f"Install a bundle{other}.")
        return current

    def refuse_foreign(self, sdk: str) -> None:
        hint = "Name a new or empty folder with --prefix."
        if self.record.sdk not in ("", sdk):
            raise SdkpackError(f"{self.root} holds {self.record.sdk}, not {sdk}", hint)
        if not nearest_existing(self.root).is_dir():
            raise SdkpackError(f"{nearest_existing(self.root)} is not a folder", hint)
        names = sorted(os.listdir(self.root)) if self.root.exists() else []
        others = [n for n in names if not is_leftover(n) and not n.startswith(OWN_FOLDER)]
        # An uninstall leaves users' files where they were.
        signs = ("generations/[1-9]*", f"modulefiles/{sdk}", "bin/sdkctl*", "current.changed-*")
        was_prefix = any(any(self.root.glob(sign)) for sign in signs)
        if others and not is_prefix(self.root) and not was_prefix:
            raise SdkpackError(
                f"{self.root} is not empty and not ours: it holds {some(others, 3)}",
                "Move that away, or name a new or empty folder with --prefix.",
            )

    def require_writable(self, *folders: Path) -> None:
        for folder in dict.fromkeys(map(nearest_existing, folders)):
            if not has_access(folder, os.W_OK | os.X_OK):
                raise SdkpackError(
                    f"cannot change {self.root}: this user cannot write to {folder}",
                    _way_to_write(folder),
                )

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Holds the lock, and makes the prefix if need be. The caller ends with `commit`.

        It needs no free space, so that a full disk can be pruned.
        """
        remove_if_half_made(self.own)
        self.require_writable(self.own)
        with (
            tidying_new_folders(self.own, since=self.root),
            locked(self.own / "lock", with_folder=True),
        ):
            earlier = self.warnings
            self._read()
            if self.record_fault:  # the lock has just made `.sdkpack`, if that was lost too
                self.warnings = earlier or self.warnings
            self._clear_work()
            for name in ("generations", "bin", f"modulefiles/{self.record.sdk}", "modulefiles"):
                remove_if_half_made(self.root / name)
            self._settle()
            try:
                yield
            except BaseException:
                with suppress(OSError, SdkpackError):  # give back the room of an unused tree
                    self._read()
                    self._settle()
                raise
            finally:
                self._clear_work()

    def _clear_work(self) -> None:
        for folder in (self.root, self.own):
            remove_drafts(folder)
        for path in self.own.glob("*"):
            if re.fullmatch(r"work(-\d+)?", path.name):
                remove_work(path)
            elif path.name == ".link.part":  # of sdkpack 0.1
                with suppress(OSError):
                    path.unlink()

    def new_work_folder(self) -> Path:
        names = (self.own / ("work" if number == 1 else f"work-{number}") for number in count(1))
        work = next(name for name in names if not os.path.lexists(name))
        if work.name != "work":
            self.warnings.append(
                f"this user cannot clear {self.own}/work, which an earlier run left"
            )
        make_folder(work)
        return work

    def _settle(self) -> None:
        """Learn how an interrupted switch ended."""
        event, self.record.pending = self.record.pending, None
        if event is None or (target := self.generation(event.after)) is None:
            return
        if linked_generation(self.root) == target.number:
            self.recovered = event
            self.record.history.append(event)
        elif event.action != "rollback":
            target.removed = True
            self.sweep([target])
            if not os.path.lexists(self.folder(target.number)):
                self.record.generations.remove(target)

    def switch(
        self,
        action: str,
        target: Generation,
        tree: Path | None = None,
        signer: Signer | None = None,
    ) -> None:
        """Make `target` current. If it is new, `tree` is its finished folder."""
        current = self.current
        event = Event(action, current.number if current else None, target.number)
        self.record.pending = event
        if tree:
            self.note_signer(target, signer, event.time)
            self.record.generations.append(target)
        self.save()
        if tree:
            ensure_folder(self.root / "generations")
            tree.rename(self.folder(target.number))
            sync_folder(self.root / "generations")
        self.warnings += link_current(self.root, target.number)
        self.record.history.append(event)
        self.record.pending = None
        self.commit()

    def note_signer(self, item: Generation, signer: Signer | None, checked: str = "") -> None:
        """A generation keeps its first signer. Rows that the record does not bear out go."""
        log = SignatureLog(self.own, self.record)
        if signer:
            installed = install_time(self.record, item.number)
            row = CheckedSignature(item.number, item.manifest, installed, checked or now(), signer)
            log.by_generation.setdefault(item.number, row)
        self.warnings += log.warnings
        log.save()

    def relink(self, current: Generation) -> None:
        """Put back `current` if it is lost."""
        if linked_generation(self.root) is None:
            self.require_writable(self.root)
            notes = link_current(self.root, current.number)
            self.warnings += notes or [f"{self.root}/current was lost, and is put back"]

    def commit(self) -> None:
        """Bring sdkctl and the modulefiles into line with the record, and save it."""
        if self.record.runtime:
            with self._updating("bin/sdkctl"):
                self.warnings += write_sdkctl(self.root, self.record.runtime)
        if signers := self.signers:
            with self._updating(OWN_FOLDER):
                self.set_signers(signers.read_bytes())
        if self.record.sdk:
            self.update_modules()
            self.save()

    def update_modules(self) -> None:
        """One for each version: its newest generation, or the current one."""
        current = self.current
        modules = {g.version: g.number for g in (*reversed(self.kept), *filter(None, [current]))}
        with self._updating("modulefiles"):
            default = current.version if current else ""
            notes = write_modules(self.root, self.record.sdk, modules, default)
            self.warnings += (note for note in notes if note not in self.warnings)

    @contextmanager
    def _updating(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in _LASTING:
                raise
            self.warnings.append(
                f"{self.root / name} is out of date: {error.filename}: {error.strerror}; "
                "put that right and install the bundle again"
            )

    def sweep(self, items: Iterable[Generation]) -> bool:
        """Delete our files from these generations. False if some of them could not go."""
        is_done = True
        # One whose manifest is damaged goes first, while a twin still has a sound copy.
        for item in sorted(items, key=lambda g: bool(manifest_file(self.folder(g.number), g))):
            twins = (g.number for g in self.record.generations if g.manifest == item.manifest)
            try:
                remove_tree(self.folder(item.number), item, map(self.folder, twins))
            except OSError as error:
                self.warn_of_clean_up(self.folder(item.number), error)
                is_done = False
        return is_done

    def warn_of_clean_up(self, path: Path, error: OSError) -> None:
        self.warnings.append(
            f"{path} could not be removed: {error.filename}: {error.strerror}; "
            "have its owner make it writable, then prune or uninstall again"
        )
