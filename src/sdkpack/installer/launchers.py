"""The ways into a prefix: `current`, `bin/sdkctl` and the modulefiles.

Each is ours only while it is exactly what we would have written.
"""

import filecmp
import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sdkpack.base.files import draft_of, remove_drafts, replace_file, set_aside
from sdkpack.base.folders import ensure_folder, has_access, sync_folder
from sdkpack.base.streams import read_head
from sdkpack.installer.record import RUNTIME_PATTERN
from sdkpack.tree.activation.variables import modulefile_path

_OPENING = """\
#!/bin/sh
# Manages the prefix that it lies in. Written by sdkpack.
self=$0
if [ -L "$self" ]; then self=$(readlink -f -- "$self"); fi
case $self in */*) ;; *) self=./$self ;; esac
prefix=$(CDPATH= cd -P -- "${self%/*}/.." && pwd -P) || exit 1
"""
_GUARD = """\
# While this hash fits the rest, sdkpack may replace the file: @hash@
python=$prefix/.sdkpack/@runtime@/bin/python
if [ ! -s "$python" ] || ! { "$python" -I -S -B -c ''; } >/dev/null 2>&1; then
  printf 'error: the Python of %s is lost or damaged, or cannot run here\\n' "$prefix" >&2
  echo '  Run `sh BUNDLE --prefix DIR --repair`, with any whole bundle of this SDK.' >&2
  exit 3
fi
"""
_START = """\
exec "$prefix/.sdkpack/@runtime@/bin/python" -I -S -B -m sdkpack.installer prefix "$prefix" "$@"
"""
_SDKCTL = _OPENING + _GUARD + _START
_FIRST_SDKCTL = _OPENING + _START  # of sdkpack 0.1
_DEFAULT_MODULE = re.compile(rb"#%Module1\.0\nmodule-version [\w-]+/[\w.]+ default\n")
_MAX_BYTES = 4096


def linked_generation(root: Path) -> int | None:
    """The number that `current` leads to, however the link spells it."""
    with suppress(OSError):
        target = Path(os.readlink(root / "current"))
        is_inside = os.path.realpath(root / target.parent) == os.path.realpath(root / "generations")
        if is_inside and re.fullmatch(r"[1-9][0-9]*", target.name):
            return int(target.name)
    return None


def link_current(root: Path, number: int) -> list[str]:
    """Like each function here that writes, this returns what the user should hear of."""
    path = root / "current"
    notes = []
    if os.path.lexists(path) and linked_generation(root) is None:
        notes.append(f"{path} was not sdkpack's link; it is kept as {set_aside(path).name}")
    _replace_link(path, f"generations/{number}")
    return notes


def _replace_link(path: Path, target: str) -> None:
    if not path.is_symlink() or os.readlink(path) != target:
        draft = draft_of(path)
        try:
            draft.symlink_to(target)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _own_content(path: Path) -> bytes:
    return b"" if path.is_symlink() else read_head(path, _MAX_BYTES)


def runtime_of_sdkctl(root: Path) -> str:
    """The runtime that `bin/sdkctl` starts; empty if the file is not ours."""
    with suppress(OSError):
        text = _own_content(root / "bin/sdkctl").decode(errors="replace")
        found = re.search(RUNTIME_PATTERN, text)
        if found and text in (_FIRST_SDKCTL.replace("@runtime@", found[0]), _sealed(text)):
            return found[0]
    return ""


def _sealed(script: str) -> str:
    """With its own hash in it, by which any release knows that nobody has edited it."""
    blank = re.sub(r"(?m)[0-9a-f]{64}$", "@hash@", script, count=1)
    sealed = blank.replace("@hash@", hashlib.sha256(blank.encode()).hexdigest())
    return sealed if "@hash@" in blank else ""


def has_sound_sdkctl(root: Path) -> bool:
    return bool(runtime_of_sdkctl(root)) and has_access(root / "bin/sdkctl", os.X_OK)


def write_sdkctl(root: Path, runtime: str) -> list[str]:
    path = root / "bin/sdkctl"
    notes = []
    remove_drafts(path.parent)
    if has_sound_sdkctl(root) and runtime_of_sdkctl(root) == runtime:
        return []
    if os.path.lexists(path) and not runtime_of_sdkctl(root):
        notes.append(f"{path} had been changed; that file is kept as {set_aside(path).name}")
    ensure_folder(path.parent)
    replace_file(path, _sealed(_SDKCTL.replace("@runtime@", runtime)).encode(), 0o755)
    return notes


def write_modules(root: Path, sdk: str, modules: Mapping[str, int], default: str) -> list[str]:
    """`modules` has a generation for each version. What an admin put in their place stays."""
    folder = root / "modulefiles" / sdk
    theirs = []
    if modules:
        ensure_folder(folder)
    elif not folder.is_dir():
        return []
    remove_drafts(folder)
    for version in sorted({*os.listdir(folder), *modules}):
        path = folder / version
        if os.path.lexists(path) and not _is_our_module(root, path, sdk):
            theirs += [path] if version in modules else []
        elif version in modules:
            target = f"../../generations/{modules[version]}/{modulefile_path(sdk, version)}"
            _replace_link(path, target)
        else:
            path.unlink()
    path = folder / ".modulerc"
    content = f"#%Module1.0\nmodule-version {sdk}/{default} default\n".encode()
    if os.path.lexists(path) and not _DEFAULT_MODULE.fullmatch(_own_content(path)):
        theirs += [path] if default else []
    elif not default:
        path.unlink(missing_ok=True)
    elif _own_content(path) != content:
        replace_file(path, content)
    return [
        f"{path} is not sdkpack's and stays, so it may name another version; for sdkpack's own, "
        "delete it and install the bundle again"
        for path in theirs
    ]


def _is_our_module(root: Path, path: Path, sdk: str) -> bool:
    """Our link, or what a copy that followed links made of it."""
    inside = modulefile_path(sdk, path.name)
    if path.is_symlink():
        return bool(
            re.fullmatch(rf"\.\./\.\./generations/\d+/{re.escape(inside)}", os.readlink(path))
        )
    originals = (tree / inside for tree in root.glob("generations/*"))
    return path.is_file() and any(o.is_file() and filecmp.cmp(o, path, False) for o in originals)
