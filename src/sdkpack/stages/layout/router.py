"""Applies layout rules to one input's member names. Pure."""

import posixpath
from dataclasses import dataclass

from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import below, matches
from sdkpack.model import Lock
from sdkpack.model.rules import Rule

NO_REASON = "the recipe leaves it out"


@dataclass(frozen=True)
class Place:
    component: str
    path: str
    unknown_part: str = ""  # the part's folder, if only a general rule takes it


class Router:
    def __init__(self, lock: Lock, input_name: str) -> None:
        self._layout = lock.layout
        self._moves = sorted(lock.layout.moves.items(), key=lambda move: -len(move[0]))
        self._selected = {component.name: component for component in lock.components}
        self._rules = [rule for rule in lock.layout.rules if matches(input_name, (rule.input,))]
        self.components = {rule.component for rule in self._rules if rule.component}

    def place(self, member: str) -> Place | None:
        """Where the rules put `member`, whether or not its component is in this build."""
        _, place = self._first_fit(member)
        return None if place is None or matches(place.path, self._layout.leave_out) else place

    def _first_fit(self, member: str) -> tuple[Rule | None, Place | None]:
        for rule in self._rules:
            if (rest := below(member, rule.folder, rule.only)) is None:
                continue
            if rule.component is None:
                return rule, None
            path = self.moved(posixpath.join(rule.to, rest), rule.component)
            part = (member.removesuffix(rest).rstrip("/") or member) if rule.general else ""
            return rule, Place(rule.component, path, part)
        return None, None

    def why_left_out(self, member: str) -> str:
        """For a member that is not wanted. Empty if no rule fits it."""
        rule, place = self._first_fit(member)
        if rule is None:
            return ""
        if place is None:
            return rule.why or NO_REASON
        for glob in self._layout.leave_out:
            if matches(place.path, (glob,)):
                return self._layout.leave_out_why.get(glob, NO_REASON)
        if place.component not in self._selected:
            return f"the component {place.component} is not in this build"
        return "a runtime build has no headers, static libraries or samples"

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

    def moved(self, path: str, component: str) -> str:
        if ".." in path.split("/"):  # only a link's target; its escape is judged later
            return path
        for old, new in self._moves:
            if "*" in old and matches(path, (old,)):
                return clean_path(f"{new}/{posixpath.basename(path)}")
            if path == old or path.startswith(old + "/"):
                return clean_path(new.replace("{component}", component) + path[len(old) :])
        return clean_path(path)


def relative(target: str, link: str) -> str:
    """The text for a link at `link` that leads to `target`; both are paths in the tree."""
    return posixpath.relpath("/" + target, posixpath.dirname("/" + link))
