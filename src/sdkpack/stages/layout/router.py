"""Applies layout rules to one input's member names. Pure."""

import posixpath
from dataclasses import dataclass

from sdkpack.base.paths import clean_path
from sdkpack.model import Lock
from sdkpack.model.patterns import below, matches


@dataclass(frozen=True)
class Place:
    component: str
    path: str


class Router:
    def __init__(self, lock: Lock, input_name: str) -> None:
        self._layout = lock.layout
        self._moves = sorted(lock.layout.moves.items(), key=lambda move: -len(move[0]))
        self._selected = {component.name: component for component in lock.components}
        self._rules = [rule for rule in lock.layout.rules if matches(input_name, (rule.input,))]
        self.components = {rule.component for rule in self._rules if rule.component}

    def place(self, member: str) -> Place | None:
        """Where the rules put `member`, whether or not its component is in this build."""
        for rule in self._rules:
            if (rest := below(member, rule.folder, rule.only)) is None:
                continue
            if rule.component is None:
                return None
            path = self._moved(posixpath.join(rule.to, rest), rule.component)
            return None if matches(path, self._layout.leave_out) else Place(rule.component, path)
        return None

    def wanted(self, member: str) -> Place | None:
        """Where `member` goes in this build, if anywhere."""
        place = self.place(member)
        if place is None or place.component not in self._selected:
            return None
        slim = not self._selected[place.component].development
        return None if slim and matches(place.path, self._layout.development) else place

    def link_target(self, member: str, target: str, place: Place) -> str | None:
        """A link's text in the tree, which differs when the rules move what it leads to.

        None for a link to the host that a system package may rightly have.
        """
        target = target.rstrip("/") or target
        if self._layout.from_root:
            end = posixpath.normpath(posixpath.join("/", posixpath.dirname(member), target))
            inside = self.place(end.lstrip("/"))
            return relative(inside.path, place.path) if inside else None
        if target.startswith("/"):
            return target
        pointed = self.place(posixpath.normpath(posixpath.join(posixpath.dirname(member), target)))
        if pointed is None or ".." in pointed.path.split("/"):
            return target
        return relative(pointed.path, place.path)

    def _moved(self, path: str, component: str) -> str:
        if ".." in path.split("/"):  # only a link's target; its escape is judged later
            return path
        for old, new in self._moves:
            if path == old or path.startswith(old + "/"):
                return clean_path(new.replace("{component}", component) + path[len(old) :])
        return clean_path(path)


def relative(target: str, link: str) -> str:
    """The text for a link at `link` that leads to `target`; both are paths in the tree."""
    return posixpath.relpath("/" + target, posixpath.dirname("/" + link))
