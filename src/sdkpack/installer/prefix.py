"""An installed prefix: its generations, its record, and the switch between generations.

    current -> generations/N     the one thing that says which tree is in use
    generations/N/               a tree; never changed once it has this name
    bin/sdkctl, modulefiles/     derived from the record
    .sdkpack/                    the record, the lock, runtimes, allowed signers, work in progress

Every link is relative, so a prefix can move. A switch is written to the record as `pending`
first; whoever next holds the lock reads `current` to learn whether it happened.
"""

import dataclasses
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError, some
from sdkpack.base.files import (
    hash_file,
    nearest_existing,
    remove_empty_folders,
    replace_file,
    sync_folder,
    tidying_new_folders,
    walk,
)
from sdkpack.base.locks import locked
from sdkpack.base.records import from_plain
from sdkpack.base.text import dump_json, parse_json, read_limited
from sdkpack.tree.activation.variables import modulefile_path
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, read_manifest

FORMAT = 1
OWN_FOLDER = ".sdkpack"
_SDKCTL = """\
#!/bin/sh
# Manages the prefix that it lies in. Written by sdkpack.
self=$0
if [ -L "$self" ]; then self=$(readlink -f -- "$self"); fi
case $self in */*) ;; *) self=./$self ;; esac
prefix=$(CDPATH= cd -P -- "${{self%/*}}/.." && pwd -P) || exit 1
exec "$prefix/.sdkpack/{runtime}/bin/python" -I -S -B -m sdkpack.installer prefix "$prefix" "$@"
"""


@dataclass
class Generation:
    number: int
    title: str
    version: str
    versions: dict[str, str]  # of each component
    build_number: int
    manifest: str  # the hash of its own manifest
    origin: str  # the hash of its bundle's manifest; another if components were chosen
    components: list[str]  # as chosen; empty for all
    previous: int | None  # where a rollback leads
    removed: bool = False

    def has_its_manifest(self, tree: Path) -> bool:
        with suppress(OSError):
            return hash_file(tree / MANIFEST_NAME) == self.manifest
        return False


@dataclass
class Event:
    action: str
    before: int | None
    after: int | None
    time: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")


@dataclass
class PrefixRecord:
    sdk: str = ""
    runtime: str = ""  # the folder that sdkctl runs from
    runtime_release: str = ""
    generations: list[Generation] = field(default_factory=list)
    history: list[Event] = field(default_factory=list)
    pending: Event | None = None


class Prefix:
    def __init__(self, root: Path | str) -> None:
        self.root = Path(os.path.abspath(root))
        self.own = self.root / OWN_FOLDER
        self.work = self.own / "work"
        self.signers = self.own / "allowed_signers"
        self.sdkctl = self.root / "bin/sdkctl"
        self.record = self._load()
        self.recovered: Event | None = None  # the interrupted switch that this run completed

    def _load(self) -> PrefixRecord:
        path = self.own / "prefix.json"
        if not path.exists():
            return PrefixRecord()
        document = parse_json(read_limited(path, MAX_MANIFEST_BYTES), FORMAT, path)
        del document["format"]
        try:
            if absent := {"generations", "history", "pending"} - document.keys():
                raise ValueError(f"it lacks {', '.join(sorted(absent))}")
            return from_plain(PrefixRecord, document)
        except ValueError as error:
            raise IntegrityError(
                f"{path} is damaged: {error}", "Install to a new prefix."
            ) from error

    def save(self) -> None:
        replace_file(
            self.own / "prefix.json",
            dump_json({"format": FORMAT, **dataclasses.asdict(self.record)}),
        )

    def folder(self, number: int) -> Path:
        return self.root / f"generations/{number}"

    def generation(self, number: int | None) -> Generation | None:
        return next((item for item in self.record.generations if item.number == number), None)

    @property
    def kept(self) -> list[Generation]:
        """The generations that can be used, newest first."""
        kept = (g for g in reversed(self.record.generations) if not g.removed)
        return [item for item in kept if self.folder(item.number).is_dir()]

    @property
    def current(self) -> Generation | None:
        with suppress(OSError, ValueError):
            return self.generation(
                int(os.path.basename(os.readlink(self.root / "current").rstrip("/")))
            )
        return None

    def require_ours(self) -> None:
        if not self.own.is_dir():
            raise UsageError(f"{self.root} is not an sdkpack prefix", "Check --prefix.")

    def require_current(self) -> Generation:
        self.require_ours()
        if (current := self.current) is None:
            raise SdkpackError(f"nothing is installed in {self.root}", "Install a bundle.")
        return current

    def refuse_foreign(self, sdk: str) -> None:
        hint = "Name a new or empty folder with --prefix."
        if self.record.sdk not in ("", sdk):
            raise SdkpackError(f"{self.root} holds {self.record.sdk}, not {sdk}", hint)
        if not nearest_existing(self.root).is_dir():
            raise SdkpackError(f"{nearest_existing(self.root)} is not a folder", hint)
        names = sorted(os.listdir(self.root)) if self.root.exists() else []
        others = [n for n in names if n != "lost+found" and not n.startswith(OWN_FOLDER)]
        if others and not self.own.is_dir():
            raise SdkpackError(
                f"{self.root} is not empty and not ours: it holds {some(others, 3)}", hint
            )

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Holds the lock, with any interrupted change put right. Makes the prefix if need be."""
        with (
            tidying_new_folders(self.own, since=self.root),
            locked(self.own / "lock", make_folder=True),
        ):
            self.record = self._load()
            self._recover()
            try:
                yield
            except BaseException:
                with suppress(OSError, SdkpackError):
                    self.record = self._load()
                    self._recover()
                raise

    def switch(self, action: str, target: Generation, tree: Path | None = None) -> None:
        """Make `target` current. `tree` is its finished folder, if it is new."""
        current = self.current
        self.record.pending = Event(action, current.number if current else None, target.number)
        if tree:
            self.record.generations.append(target)
        self.save()
        if tree:
            (self.root / "generations").mkdir(exist_ok=True)
            tree.rename(self.folder(target.number))
            sync_folder(self.root / "generations")
        self._link(self.root / "current", f"generations/{target.number}")
        sync_folder(self.root)
        self._settle(self.record.pending)

    def _recover(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)
        for draft in (*self.own.glob(".*.part"), *self.root.glob("bin/.sdkctl.*.part")):
            draft.unlink()
        if (event := self.record.pending) is not None:
            current = self.current
            target = self.generation(event.after)
            if current and current is target:
                self.recovered = event
                self._settle(event)
            else:
                if target and all(past.after != target.number for past in self.record.history):
                    shutil.rmtree(self.folder(target.number), ignore_errors=True)
                    self.record.generations.remove(target)
                self.record.pending = None
                self.save()
        self.sweep()

    def _settle(self, event: Event) -> None:
        self.refresh()
        self.record.history.append(event)
        self.record.pending = None
        self.save()

    def refresh(self) -> None:
        """Bring sdkctl and the modulefiles in line with the record."""
        current = self.current
        sdk = self.record.sdk
        script = _SDKCTL.format(runtime=self.record.runtime).encode()
        if not self.sdkctl.is_file() or self.sdkctl.read_bytes() != script:
            self.sdkctl.parent.mkdir(exist_ok=True)
            replace_file(self.sdkctl, script, 0o755)
        # One module for each version: its newest generation, or the current one.
        modules = {g.version: g for g in (*reversed(self.kept), *filter(None, [current]))}
        folder = self.root / "modulefiles" / sdk
        folder.mkdir(parents=True, exist_ok=True)
        for version, item in modules.items():
            self._link(
                folder / version, f"../../generations/{item.number}/{modulefile_path(sdk, version)}"
            )
        for version in {g.version for g in self.record.generations} - modules.keys():
            (folder / version).unlink(missing_ok=True)
        if current:
            default = f"#%Module1.0\nmodule-version {sdk}/{current.version} default\n"
            replace_file(self.own / "modulerc", default.encode())
            (self.own / "modulerc").replace(folder / ".modulerc")

    def sweep(self) -> None:
        """Delete our files from the generations that are marked as removed. Others' files stay."""
        for item in self.record.generations:
            folder = self.folder(item.number)
            if not item.removed or not folder.is_dir():
                continue
            if (folder / MANIFEST_NAME).exists():
                ours = read_manifest(folder).by_path
                # walk follows no link, so one that a user put in place of a folder leads nowhere.
                for path in [path for path in walk(folder) if path in ours]:
                    (folder / path).unlink()
                (folder / MANIFEST_NAME).unlink()
            remove_empty_folders(folder)

    def _link(self, path: Path, target: str) -> None:
        if not path.is_symlink() or os.readlink(path) != target:
            draft = self.own / ".link.part"
            draft.symlink_to(target)
            draft.replace(path)
