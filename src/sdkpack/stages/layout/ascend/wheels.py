"""Unpacks wheels into the overlay, as `pip install --no-deps --target` would."""

import configparser
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sdkpack.archives import members_of
from sdkpack.base.errors import errors_about, some
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import matches
from sdkpack.model import Reporter
from sdkpack.model.ascend import Unpack
from sdkpack.stages.layout.ascend.contents import Leaf
from sdkpack.stages.layout.ascend.overlay import Overlay
from sdkpack.stages.layout.reader import text_of

_PYTHON = b"#!/usr/bin/env python3"
_LAUNCHER = "\nimport sys\nfrom {module} import {first}\nsys.exit({function}())\n"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


class WheelUnpacker:
    def __init__(
        self, rules: Sequence[Unpack], overlay: Overlay, scratch: Path, reporter: Reporter
    ) -> None:
        self._rules = rules
        self._overlay = overlay
        self._scratch = scratch
        self._reporter = reporter
        self._needed: set[str] = set()
        self._unpacked: dict[str, list[Leaf]] = defaultdict(list)  # by distribution

    @property
    def needs(self) -> list[str]:
        """The distributions that the user's environment must bring."""
        return sorted(n for n in self._needed if n.replace("-", "_") not in self._unpacked)

    def unpack(self, for_pip: Sequence[Leaf], in_tree: Sequence[Leaf]) -> None:
        """Unpacks those that the vendor's scripts give to pip, and names all that stay packed."""
        done = set()
        for wheel in for_pip:
            rule = self._rule(wheel)
            if rule and not rule.why and wheel.size:
                self._unpack(wheel, rule)
                done.add(wheel.member)
        packed: dict[str, set[str]] = defaultdict(set)
        for wheel in (*for_pip, *in_tree):
            if wheel.member not in done and not wheel.target:
                rule = self._rule(wheel)
                packed[rule.why if rule else ""].add(_filename(wheel))
        for why, names in packed.items():
            listed = some(sorted(names), 40)
            if why:
                self._reporter.note(f"These wheels stay packed, because {why}: {listed}")
            else:
                self._reporter.warn(f"these wheels stay packed, and cannot be imported: {listed}")

    def _rule(self, wheel: Leaf) -> Unpack | None:
        return next((r for r in self._rules if matches(_filename(wheel), (r.wheels,))), None)

    def _unpack(self, wheel: Leaf, rule: Unpack) -> None:
        # Builds for several Pythons can share a folder if no path differs between them.
        earlier = self._unpacked[_filename(wheel).partition("-")[0].lower()]
        other_builds = tuple(f"{w.member}/" for w in earlier if _tags(w) != _tags(wheel))
        earlier.append(wheel)
        clashes = []
        for name, leaf in self._files(wheel, rule):
            path = f"{rule.to}/{name}"
            old = self._overlay.root.find(path) if other_builds else None
            if (
                isinstance(old, Leaf)
                and old.member.startswith(other_builds)
                and not self._overlay.contents.same(old, leaf)
            ):
                clashes.append(name)
            self._overlay.put(path, leaf)
        if clashes := [name for name in clashes if ".dist-info/" not in name]:
            self._reporter.warn(
                f"{_filename(wheel)} replaces {some(clashes)} of a build for another Python; "
                "with that Python, install its wheel by pip"
            )

    def _files(self, wheel: Leaf, rule: Unpack) -> Iterator[tuple[str, Leaf]]:
        contents = self._overlay.contents
        copy = self._scratch / "inner.whl"
        needs = set()
        with copy.open("wb") as stream:
            stream.writelines(contents.chunks(wheel))
        with errors_about(wheel.member), members_of(copy) as members:
            for member in members:
                if member.kind != "file":
                    continue
                name = clean_path(member.path)
                content = member.content
                leaf = replace(wheel, member=f"{wheel.member}/{name}", mode=member.mode)
                data = re.fullmatch(r"[^/]+\.data/([^/]+)/(.*)", name)
                if data and data[1] == "scripts":
                    name = f"bin/{data[2]}"
                    text, count = re.subn(rb"\A#!python\S*", _PYTHON, b"".join(content))
                    content = [text]
                    edit = "its interpreter is named" if count else ""
                    leaf = replace(leaf, mode=0o755, edit=edit)
                elif name.endswith(".dist-info/METADATA"):
                    text = text_of(member)
                    content = [text]
                    needs = _required_names(text)
                elif name.endswith(".dist-info/entry_points.txt"):
                    text = text_of(member)
                    content = [text]
                    for program, code in _launchers(text).items():
                        launcher = Leaf(wheel.component, "", "", 0o755)
                        yield f"bin/{program}", contents.keep(launcher, [code])
                if data and data[1] in rule.data:
                    name = data[2]
                yield name, contents.keep(leaf, content)
        copy.unlink()
        self._needed |= needs


def _filename(wheel: Leaf) -> str:
    return posixpath.basename(wheel.member)


def _tags(wheel: Leaf) -> list[str]:
    """For which Python, ABI and platform it was built."""
    return _filename(wheel).split("-")[-3:]


def _required_names(metadata: bytes) -> set[str]:
    """Without those that only an extra needs."""
    from packaging.metadata import parse_email  # slow to import, and most builds have no use for it
    from packaging.requirements import InvalidRequirement, Requirement

    fields, _ = parse_email(metadata)
    names = set()
    for line in fields.get("requires_dist", []):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # older tools wrote such lines, and people can still read them
            names.add(line)
            continue
        if "extra ==" not in str(requirement.marker):
            names.add(requirement.name.lower())
    return names


def _launchers(entry_points: bytes) -> dict[str, bytes]:
    """By program. A malformed entry ends the list, because pip could not install it either."""
    from installer.utils import parse_entrypoints  # slow to import

    launchers = {}
    with suppress(configparser.Error, AssertionError):
        for name, module, function, section in parse_entrypoints(
            entry_points.decode(errors="replace")
        ):
            if section == "console" and _PLAIN_NAME.fullmatch(name):
                first = function.split(".")[0]
                code = _LAUNCHER.format(module=module, first=first, function=function)
                launchers[name] = _PYTHON + code.encode()
    return launchers
