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
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):([A-Za-z_][\w.]*)", re.ASCII)


def unpack_wheel(wheel: Leaf, folder: str, overlay: Overlay, scratch: Path) -> set[str]:
    """Returns the names of the distributions that it needs."""
    copy, needs = scratch / "inner.whl", set()
    with copy.open("wb") as stream:
        stream.writelines(overlay.contents.chunks(wheel))
    with errors_about(wheel.member), members_of(copy) as members:
        for member in (member for member in members if member.kind == "file"):
            name, content = clean_path(member.path), member.content
            leaf = replace(wheel, member=f"{wheel.member}/{name}", mode=member.mode)
            if script := re.fullmatch(r"[^/]+\.data/scripts/(.*)", name):
                name, leaf = f"bin/{script[1]}", replace(leaf, mode=0o755)
                text, count = re.subn(rb"\A#!python\S*", _PYTHON, b"".join(content))
                content = [text]
                leaf = replace(leaf, edit="its interpreter is named" * count)
            elif name.endswith(".dist-info/METADATA"):
                content = [text := text_of(member)]
                lines = re.findall(rb"(?m)^Requires-Dist: *([\w.-]+)(?!.*extra *==)", text)
                needs = {line.decode().lower() for line in lines}
            elif name.endswith(".dist-info/entry_points.txt"):
                content = [text := text_of(member)]
                _add_launchers(text, Leaf(wheel.component, "", "", 0o755), folder, overlay)
            name = re.sub(r"^[^/]+\.data/data/", "", name)
            overlay.put(f"{folder}/{name}", overlay.contents.keep(leaf, content))
    copy.unlink()
    return needs


def _add_launchers(entry_points: bytes, blank: Leaf, folder: str, overlay: Overlay) -> None:
    parser = configparser.RawConfigParser(delimiters="=", strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    with suppress(configparser.Error):
        parser.read_string(entry_points.decode(errors="replace"))
        for name, value in parser.items("console_scripts"):
            if (found := _ENTRY_POINT.match(value)) and re.fullmatch(r"\w[\w.-]*", name):
                module, function = found.groups()
                code = _LAUNCHER.format(
                    module=module, first=function.split(".")[0], function=function
                )
                overlay.put(
                    f"{folder}/bin/{name}", overlay.contents.keep(blank, [_PYTHON + code.encode()])
                )
