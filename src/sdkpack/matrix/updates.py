"""Locking an entry again: which of its versions stay, and which move on."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sdkpack.artifacts.inventory import inventory_of_lock
from sdkpack.base.text import words
from sdkpack.model import Lock, Request, UsageError
from sdkpack.model.application import PYTHON, minor_version
from sdkpack.model.plan import Preferences
from sdkpack.pipeline.pinning import pinned_lock
from sdkpack.pipeline.site import Site


def versions_in(lock: Lock) -> dict[str, str]:
    """Of the SDK, its companions and an application's Python."""
    found = {part.name: part.version for part in lock.components if part.companion}
    if lock.application:
        found[PYTHON] = lock.application.python
    return {lock.sdk: lock.version} | found


def packages_in(lock: Lock) -> dict[str, str]:
    packages = inventory_of_lock(lock, Path()).packages
    return {item.name: item.version for item in packages if item.filename.endswith(".whl")}


def updatable_in(lock: Lock) -> list[str]:
    return [*versions_in(lock), *packages_in(lock)]


@dataclass(frozen=True)
class Relocking:
    previous: Lock
    moving: Collection[str]  # the names whose versions go to the newest that are allowed
    is_whole: bool  # all moves, and the lock also takes today's recipe

    def lock(self, request: Request, site: Site) -> Lock:
        """For an entry that names the same release as before."""
        try:
            new = pinned_lock(self._holding_all(request), self.previous, site)
        except UsageError:  # the locked release or Python may not have what is asked for now
            new = pinned_lock(self._holding_packages(request), self.previous, site)
        if self.is_whole:
            but_for_zstd = msgspec.structs.replace(new, zstd=self.previous.zstd)
            return self.previous if but_for_zstd.to_bytes() == self.previous.to_bytes() else new
        if new.platform == self.previous.platform:
            return msgspec.structs.replace(new, runtime=self.previous.runtime)
        return new

    def lock_of_other_release(self, request: Request, site: Site) -> Lock:
        """That has its own companions and sources, so only the application stays as it is."""
        return pinned_lock(self._holding_packages(request), None, site)

    def lock_from_the_tables(self, request: Request, site: Site) -> Lock:
        """For a lock that was edited: its versions stay, but no hash is taken from it."""
        return pinned_lock(self._holding_all(request), None, site)

    def has_moved(self, new: Lock) -> bool:
        return any(part(new) != part(self.previous) for part in (versions_in, packages_in))

    def _holding_packages(self, request: Request) -> Request:
        packages = packages_in(self.previous)
        held = {name: version for name, version in packages.items() if name not in self.moving}
        return dataclasses.replace(
            request,
            # An entry that names no platform stays with its first, whoever locks it next.
            platform=request.platform or self.previous.platform,
            preferences=Preferences(
                packages=held,
                newest=self.moving,
                any_source=words(request.source) == [Request.source],
            ),
        )

    def _holding_all(self, request: Request) -> Request:
        request = self._holding_packages(request)
        versions = versions_in(self.previous)
        if self.previous.sdk in self.moving:
            del versions[self.previous.sdk]
        preferences = dataclasses.replace(request.preferences, versions=versions)
        return dataclasses.replace(request, preferences=preferences, python=self._python(request))

    def _python(self, request: Request) -> str | None:
        """An update moves it only within its minor version, for which the wheels were chosen."""
        if not (self.previous.application and (request.app or request.for_)):
            return request.python
        locked = self.previous.application.python
        if request.python and request.python != minor_version(locked):
            return request.python
        return minor_version(locked) if PYTHON in self.moving else locked
