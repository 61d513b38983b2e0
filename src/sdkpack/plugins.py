"""Finding plugins through entry points. sdkpack's own parts are found the same way."""

import logging
import shlex
import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sdkpack.base.errors import suggest
from sdkpack.model import Emitter, Executor, Extractor, Publisher, SdkpackError, Source, UsageError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# What each group's entry points must name: a subclass of this, or else a package of TOML files.
GROUPS: dict[str, type | None] = {
    "extractors": Extractor,
    "sources": Source,
    "emitters": Emitter,
    "publishers": Publisher,
    "executors": Executor,
    "tables": None,
    "recipes": None,
}
_log = logging.getLogger("sdkpack")


@dataclass(frozen=True)
class Plugin:
    group: str
    name: str
    value: str
    package: str
    problem: str
    clashes: bool  # another has its name, which stops every command that uses the group


@cache
def _all_entry_points() -> "list[EntryPoint]":
    from importlib.metadata import entry_points  # slow to import, and some commands need none

    everything = entry_points()
    return [entry for group in GROUPS for entry in everything.select(group=f"sdkpack.{group}")]


def _entry_points(group: str) -> "list[EntryPoint]":
    """sdkpack's own first, so that others' tables and recipes are laid over them."""
    found = (entry for entry in _all_entry_points() if entry.group == f"sdkpack.{group}")
    return sorted(found, key=lambda entry: (not entry.value.startswith("sdkpack."), entry.name))


def _package(entry: "EntryPoint") -> str:
    return f"{entry.dist.name} {entry.dist.version}" if entry.dist else ""


def _clash(entry: "EntryPoint", group: str) -> str:
    twins = [other for other in _entry_points(group) if other.name == entry.name]
    owners = " and ".join(map(_package, twins)) if len(twins) > 1 else ""
    return owners and f"the name {entry.name} in sdkpack.{group} is claimed by {owners}"


@cache
def _by_name(group: str) -> "dict[str, EntryPoint]":
    for entry in _entry_points(group):
        if clash := _clash(entry, group):
            raise SdkpackError(clash, "Uninstall one of them.")
    return {entry.name: entry for entry in _entry_points(group)}


def _load(entry: "EntryPoint", group: str) -> tuple[Any, str]:
    """What the entry point gives, or why it gives nothing."""
    try:
        loaded = entry.load()
        base = GROUPS[group]
        if base is None:
            return Path(next(iter(loaded.__path__))), ""
        if not issubclass(loaded, base):
            raise TypeError(f"it is not a subclass of {base.__name__}")
        return loaded() if base in (Extractor, Source) else loaded, ""
    except (Exception, SystemExit) as error:
        return None, f"{type(error).__name__}: {error}"


def names(group: str) -> list[str]:
    return list(_by_name(group))


@cache
def one(group: str, name: str) -> Any:
    if name not in _by_name(group):
        raise UsageError(
            f"no installed plugin of sdkpack.{group} is named {name!r}", suggest(name, names(group))
        )
    entry = _by_name(group)[name]
    loaded, problem = _load(entry, group)
    if problem:
        raise SdkpackError(
            f"the plugin {name} of {_package(entry)} does not load: {problem}",
            "Reinstall or remove that package.",
        )
    return loaded


@cache
def every(group: str) -> list[Any]:
    """All of a group that load. A broken one is logged as a warning."""
    found = []
    for name in names(group):
        try:
            found.append(one(group, name))
        except SdkpackError as error:
            _log.warning("%s; going on without it", error.message)
    return found


def installed_plugins() -> list[Plugin]:
    """Every plugin, and what is wrong with it. Loads them all."""
    return [
        Plugin(group, e.name, e.value, _package(e), clash or _load(e, group)[1], bool(clash))
        for group in GROUPS
        for e in _entry_points(group)
        for clash in [_clash(e, group)]
    ]


def versions() -> list[str]:
    """The name and version of each distribution that brings a plugin."""
    one_of_each = {entry.dist: entry for entry in _all_entry_points()}
    return sorted({_package(entry) for entry in one_of_each.values()})


def import_extra(module: str, extra: str) -> Any:
    """A library that only one plugin needs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SdkpackError(
            f"this needs {module}, from sdkpack's extra `{extra}`",
            f"Run: {shlex.quote(sys.executable)} -m pip install {module}",
        ) from error
