"""Unpacks a wheel into the overlay, as `pip install --no-deps --target` would."""

import configparser
import re
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sdkpack.archives import members_of
from sdkpack.base.errors import errors_about
from sdkpack.base.paths import clean_path
from sdkpack.stages.layout.ascend.contents import Leaf
from sdkpack.stages.layout.ascend.overlay import Overlay
from sdkpack.stages.layout.reader import text_of

_PYTHON = b"#!/usr/bin/env python3"
_LAUNCHER = "\nimport sys\nfrom {module} import {first}\nsys.exit({function}())\n"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def unpack_wheel(wheel: Leaf, folder: str, overlay: Overlay, scratch: Path) -> set[str]:
    """Returns the names of the distributions that it needs."""
    copy = scratch / "inner.whl"
    needs = set()
    with copy.open("wb") as stream:
        stream.writelines(overlay.contents.chunks(wheel))
    with errors_about(wheel.member), members_of(copy) as members:
        for member in members:
            if member.kind != "file":
                continue
            name = clean_path(member.path)
            content = member.content
            leaf = replace(wheel, member=f"{wheel.member}/{name}", mode=member.mode)
            if script := re.fullmatch(r"[^/]+\.data/scripts/(.*)", name):
                name = f"bin/{script[1]}"
                text, count = re.subn(rb"\A#!python\S*", _PYTHON, b"".join(content))
                content = [text]
                leaf = replace(leaf, mode=0o755, edit="its interpreter is named" if count else "")
            elif name.endswith(".dist-info/METADATA"):
                text = text_of(member)
                content = [text]
                needs = _required_names(text)
            elif name.endswith(".dist-info/entry_points.txt"):
                text = text_of(member)
                content = [text]
                for program, code in _launchers(text).items():
                    launcher = overlay.contents.keep(Leaf(wheel.component, "", "", 0o755), [code])
                    overlay.put(f"{folder}/bin/{program}", launcher)
            name = re.sub(r"^[^/]+\.data/data/", "", name)
            overlay.put(f"{folder}/{name}", overlay.contents.keep(leaf, content))
    copy.unlink()
    return needs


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
