"""A settings file's matrix and its locks/ folder: which lock is whose, and which are stale."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.text import words
from sdkpack.matrix.lock_files import (
    FOLDER,
    SUFFIX,
    Asked,
    ProjectLock,
    is_project_lock,
    read_project_lock,
)
from sdkpack.matrix.requests import Combination, combinations_of
from sdkpack.model import Request, UsageError
from sdkpack.model.application import WHEELHOUSE
from sdkpack.model.platforms import platform_named
from sdkpack.model.settings import listed
from sdkpack.settings import FILE_NAME, Settings

REQUIREMENTS = "requirements"  # among what an entry asks


@dataclass(frozen=True)
class Slot:
    """The place of one lock."""

    name: str
    path: Path
    combination: Combination
    asks: Asked
    found: ProjectLock | None

    @property
    def names(self) -> set[str]:
        """The words that choose it for an update."""
        item = self.combination
        paths = (self.path.name, f"{FOLDER}/{self.path.name}")
        return {self.name, *paths, item.entry.name.lower(), item.request.sdk or ""} - {""}

    @property
    def staleness(self) -> list[str]:
        """Why it must be locked again; empty if it need not."""
        if self.found is None:
            return ["it has not been written yet"]
        if self.found.is_edited:
            return ["it was edited after `sdkpack lock` wrote it"]
        if self.found.entry.file != self.path.name:
            return [f"it was written as {self.found.entry.file}"]
        locked = self.found.entry.asks
        keys = (key for key in {**self.asks, **locked} if locked.get(key) != self.asks.get(key))
        return [_change(key, locked.get(key, []), self.asks.get(key, [])) for key in keys]


def _change(key: str, locked: list[str], now: list[str]) -> str:
    if key == REQUIREMENTS:
        lists = {"now has": set(now) - set(locked), "no longer has": set(locked) - set(now)}
        parts = (f"{verb} {some(sorted(lines))}" for verb, lines in lists.items() if lines)
        return f"the application {', and '.join(parts)}"
    was, is_now = (f'"{",".join(values)}"' if values else "not set" for values in (locked, now))
    return f"`{key}` is {is_now}, but was {was} when it was locked"


class Project:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.file = settings.file or Path(FILE_NAME).absolute()
        self.folder = self.file.parent / FOLDER
        self.combinations = combinations_of(settings.matrix, Request())

    def name_of(self, item: Combination) -> str:
        """From the entry's own words, so that no update changes it."""
        entry, request = item.entry, item.request
        parts = [entry.name or self._application_name(request)]
        if not entry.name or len(words(listed(entry.sdk))) > 1:
            parts.append(request.sdk or "")
        if len(words(listed(entry.python))) > 1:
            parts.append(f"py{request.python}")
        if request.platform:
            parts.append(platform_named(request.platform))
        parts.append(request.chip or "")
        name = re.sub(r"[^a-z0-9_.]+", "-", " ".join(parts).lower()).strip("-.")
        return re.sub(r"\.lock$", "-lock", name)

    def _application_name(self, request: Request) -> str:
        if not (path := self._relative(request.app or request.for_)):
            return ""
        if path.lower().endswith(".whl"):
            return Path(path).name.partition("-")[0]
        return re.sub(r"\.(txt|in|toml|lock)$", "", path).strip("./") or "app"

    def _relative(self, path: Path | str | None) -> str:
        return Path(os.path.relpath(path, self.file.parent)).as_posix() if path else ""

    def path_of(self, item: Combination) -> Path:
        return self.folder / (self.name_of(item) + SUFFIX)

    @cached_property
    def locks(self) -> list[ProjectLock]:
        """Those that were written for this settings file."""
        paths = filter(is_project_lock, sorted(self.folder.glob(f"*{SUFFIX}")))
        found = filter(None, map(read_project_lock, paths))
        return list(filter(self._is_own, found))

    @property
    def has_locks(self) -> bool:
        """A damaged file in a lock's place is refused here, so that no build goes round it."""
        unlocked = [item for item in self.combinations if not item.request.lock]
        paths = filter(Path.exists, map(self.path_of, unlocked))
        in_place = [item for path in paths if (item := read_project_lock(path))]
        return bool(unlocked) and any(map(self._is_own, (*in_place, *self.locks)))

    def _is_own(self, item: ProjectLock) -> bool:
        return item.entry.settings == self.file.name

    @cached_property
    def slots(self) -> list[Slot]:
        slots: dict[str, Slot] = {}
        for item in self.combinations:
            if item.request.lock:
                continue
            name, path = self.name_of(item), self.path_of(item)
            slot = Slot(name, path, item, self._asks(item.request), self._found_at(path))
            first = slots.setdefault(name, slot)
            if first.asks != slot.asks:
                raise UsageError(
                    f"{self.file}: matrix entries {first.combination.number} and {item.number} "
                    f"differ, but would share the lock {FOLDER}/{path.name}",
                    'Give each a name of its own, as with name = "training". Nothing was written.',
                )
        return list(slots.values())

    @property
    def unused(self) -> list[ProjectLock]:
        taken = {slot.path for slot in self.slots}
        return [item for item in self.locks if item.path not in taken]

    def _found_at(self, path: Path) -> ProjectLock | None:
        if not path.exists():
            return None
        found = read_project_lock(path)
        if found and self._is_own(found):
            return found
        owner = (
            f"belongs to {found.entry.settings}" if found else "was not written by `sdkpack lock`"
        )
        raise UsageError(
            f"{path} {owner}, but an entry of {self.file.name} would have its lock there",
            "Give the entry another `name`, or move that file. Nothing was written.",
        )

    def _asks(self, request: Request) -> Asked:
        """What decides the lock, so spelt that another order or letter case is no change."""
        source = words(request.source)
        asks = {
            "sdk": words(request.sdk or ""),
            "platform": [platform_named(request.platform)] if request.platform else [],
            "chip": words(request.chip or ""),
            "components": sorted(words(request.components)),
            "with": sorted(words(request.with_)),
            "without": sorted(words(request.without)),
            "source": [] if source == [Request.source] else source,
            "compression": words(request.compression or ""),
            "build_number": [str(request.build_number)] if request.build_number else [],
            "for": [self._relative(request.for_)] if request.for_ else [],
            "app": [self._relative(request.app)] if request.app else [],
            "python": words(request.python or ""),
            "glibc": words(request.glibc or ""),
        }
        if path := request.app or request.for_:
            from sdkpack.stages.wheels import ApplicationFile  # slow to import

            asks[REQUIREMENTS] = ApplicationFile(Path(path), self._settings).demands()
            formats = sorted(words(request.formats))
            asks["format"] = formats if WHEELHOUSE in formats else []  # it pins the wheels
        return {key: values for key, values in asks.items() if values}
