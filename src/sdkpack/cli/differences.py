"""How the difference between two builds is shown."""

from collections.abc import Iterable, Iterator, Sequence

from sdkpack.api import Difference
from sdkpack.artifacts.differences import RULES_FACT, Altered
from sdkpack.artifacts.inventory import ListedComponent
from sdkpack.base.console import say, say_fields
from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.base.text import licenses_in
from sdkpack.cli.needs import driver_text

_LINES = 6  # of each list, without -v
_NAMES = 24
_DRIVER_FACTS = ("driver", "windows_driver", "oldest_driver")

Field = tuple[str, str]


def say_difference(found: Difference, verbose: bool) -> None:
    if found.same:
        say("  There is no difference.")
        return
    come_or_gone = {item.name for item in found.components if not (item.old and item.new)}
    packages = (f"{item.name} {_arrow(item)}" for item in found.packages)
    fields = [
        *((item.name, _arrow(item)) for item in found.versions if item.name not in come_or_gone),
        *_components(found, verbose),
        *_listed("packages", packages, verbose, 2 * _LINES),
        *_listed("licences", _licenses(found), verbose),
        *_listed("driver", _driver(found), verbose),
        *_facts(found, verbose),
        *_listed("inputs", _inputs(found, verbose), verbose),
        *_sizes(found),
        *_files(found, verbose),
    ]
    say_fields(fields)


def _arrow(item: Altered[str]) -> str:
    if item.old and item.new:
        return f"{item.old} -> {item.new}"
    return f"{item.new} (added)" if item.new else f"{item.old} (removed)"


def _listed(label: str, texts: Iterable[str], verbose: bool, limit: int = _LINES) -> list[Field]:
    lines = list(texts)
    if not verbose and len(lines) > limit:
        lines[limit - 1 :] = [f"and {len(lines) - limit + 1} more, which -v shows"]
    return [("" if number else label, line) for number, line in enumerate(lines)]


def _names(names: Sequence[str], verbose: bool) -> str:
    return some(names, len(names) if verbose else _NAMES) if names else ""


def _components(found: Difference, verbose: bool) -> Iterator[Field]:
    own_releases = {item.name for item in found.versions}

    def sized(part: ListedComponent) -> str:
        name = f"{part.name} {part.version}" if part.name in own_releases else part.name
        return f"{name} ({human_size(part.size)})" if part.size else name

    items = found.components
    yield "adds", _names([sized(i.new) for i in items if i.new and not i.old], verbose)
    yield "removes", _names([sized(i.old) for i in items if i.old and not i.new], verbose)
    pairs = [(item.old, item.new) for item in items if item.old and item.new]
    pairs.sort(key=lambda pair: -abs((pair[1].size or 0) - (pair[0].size or 0)))
    yield from _listed("components", filter(None, (_component(*pair) for pair in pairs)), verbose)


def _component(old: ListedComponent, new: ListedComponent) -> str:
    """Nothing if only the release's version changed, which has a line of its own."""
    parts = []
    if old.own_version and new.own_version and old.own_version != new.own_version:
        parts.append(f"{old.own_version} -> {new.own_version}")
    if old.size is not None and new.size is not None and old.size != new.size:
        parts.append(_sizes_text(old.size, new.size))
    return f"{new.name} {', '.join(parts)}" if parts else ""


def _licenses(found: Difference) -> Iterator[str]:
    added: dict[str, list[str]] = {}
    for item in found.licenses:
        if item.old and item.new:
            yield f"{item.name}: {item.old} -> {item.new}"
        elif item.new:
            for license in licenses_in([item.new]):
                if license not in found.old.licenses:
                    added.setdefault(license, []).append(item.name)
    for license, names in added.items():
        yield f"NEW: {license}, for {some(names, 4)}"
    if not added and not any(item.old and item.new for item in found.licenses):
        yield "none is new"


def _driver(found: Difference) -> list[str]:
    old, new = found.old, found.new
    was, now = (driver_text(side.driver, side.oldest_driver) for side in (old, new))
    if was == now:
        return [f"{now} (as before)" if now else "not known"]
    return [now or "not known", f"(was {was or 'not known'})"]


def _facts(found: Difference, verbose: bool) -> Iterator[Field]:
    for item in found.facts:
        if item.name == RULES_FACT:
            # They follow the versions and the components, so alone they are news.
            if verbose or not (found.versions or found.components):
                yield "packaging", "the rules from the recipe differ"
        elif item.name not in _DRIVER_FACTS:
            text = _arrow(item)
            is_short = verbose or len(text) <= 160
            yield item.name.replace("_", " "), text if is_short else "differs, as -v shows"


def _inputs(found: Difference, verbose: bool) -> Iterator[str]:
    for item in found.inputs:
        if item.old and item.new and item.old.sha256 != item.new.sha256:
            yield f"{item.name} has ANOTHER HASH: {item.old.sha256[:12]} -> {item.new.sha256[:12]}"
        elif item.old and item.new:
            yield f"{item.name} comes from {item.new.origin}"
    removed = [f"-{item.name}" for item in found.inputs if not item.new]
    added = [f"+{item.name}" for item in found.inputs if not item.old]
    if verbose or len(found.inputs) <= _LINES:
        yield from (*removed, *added)
    elif added or removed:
        yield f"{len(added)} added and {len(removed)} removed, which -v lists"


def _sizes_text(old: int | None, new: int | None) -> str:
    if old is None or new is None:
        return ""
    if old == new:
        return f"{human_size(new)} (as before)"
    step = f"{'+' if new > old else '-'}{human_size(abs(new - old))}"
    return f"{human_size(old)} -> {human_size(new)} ({step})"


def _sizes(found: Difference) -> Iterator[Field]:
    download = _sizes_text(found.old.download_size, found.new.download_size)
    fresh = sum(item.new.size for item in found.inputs if item.new)
    if download and fresh:
        download += f", of which {human_size(fresh)} is new"
    yield "download", download
    yield "installed", _sizes_text(found.old.installed_size, found.new.installed_size)


def _files(found: Difference, verbose: bool) -> Iterator[Field]:
    if files := found.files:
        counts = (len(files.changed), len(files.added), len(files.removed))
        yield "files", "{} changed, {} added, {} removed".format(*counts)
        if verbose:
            for mark, paths in (("~", files.changed), ("+", files.added), ("-", files.removed)):
                yield from (("", mark + path) for path in paths)
