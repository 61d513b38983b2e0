"""Comparing what is on disk, or in an archive, with a manifest."""

import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sdkpack.base.files import hash_file, walk
from sdkpack.base.threads import in_parallel
from sdkpack.tree.manifest import LICENSE_FOLDER, MANIFEST_NAME, Entry, Manifest
from sdkpack.tree.writer import EPOCH


@dataclass(frozen=True, order=True)
class Problem:
    path: str
    state: Literal["changed", "missing", "extra"]
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    checked: int
    problems: list[Problem]
    only_there: list[str] = field(default_factory=list)  # what a vendor's install has besides

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True)
class FileState:
    """What stands at a path."""

    kind: str
    mode: int = 0
    sha256: str = ""
    target: str = ""


def compare(expected: Iterable[Entry], found: Mapping[str, FileState]) -> Verdict:
    wanted = {entry.path: entry for entry in expected}
    problems = [Problem(path, "extra") for path in found if path not in wanted]
    for path, entry in wanted.items():
        if path not in found:
            problems.append(Problem(path, "missing"))
        elif detail := difference(entry, found[path]):
            problems.append(Problem(path, "changed", detail))
    return Verdict(len(wanted), sorted(problems))


def difference(entry: Entry, found: FileState) -> str:
    if found.kind != entry.kind:
        return f"should be a {entry.kind}, is {found.kind}"
    if entry.kind == "link":
        return "" if found.target == entry.target else f"leads to {found.target}"
    if found.sha256 != entry.sha256:
        return "content differs"
    if os.name == "nt":  # it has no modes
        return ""
    # Read and write bits follow the umask of whoever unpacked the tree.
    if (found.mode ^ entry.mode) & stat.S_IXUSR or found.mode & (stat.S_ISUID | stat.S_ISGID):
        return f"mode is {found.mode:o}, not {entry.mode:o}"
    return ""


def file_state(path: Path) -> FileState:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return FileState("link", target=os.readlink(path))
        if stat.S_ISREG(mode):
            return FileState("file", stat.S_IMODE(mode), hash_file(path))
    except OSError as error:
        return FileState(f"unreadable ({error.strerror})")
    return FileState("something else")


def verify_tree(root: Path, manifest: Manifest) -> Verdict:
    present = set(walk(root)) - {MANIFEST_NAME}
    found = {path: FileState("file") for path in present}  # extra files need no hash
    ours = sorted(present & manifest.by_path.keys())
    found.update(zip(ours, in_parallel(lambda path: file_state(root / path), ours), strict=True))
    return compare(manifest.files, found)


def touched_files(root: Path, manifest: Manifest) -> list[str]:
    """A quick look with no hashing: files that are gone, or differ in size or time."""

    def untouched(entry: Entry) -> bool:
        try:
            seen = os.lstat(f"{root}/{entry.path}")
        except OSError:
            return False
        return entry.kind == "link" or (seen.st_size, seen.st_mtime) == (entry.size, EPOCH)

    return [entry.path for entry in manifest.files if not untouched(entry)]


def verify_against(root: Path, manifest: Manifest, other: Path) -> Verdict:
    """Whether an install made by the vendor's own installer has our unedited vendor files."""
    ours = LICENSE_FOLDER + "/"  # the vendor keeps its licences elsewhere
    files = (e for e in manifest.files if e.kind == "file" and not e.path.startswith(ours))
    entries = [entry for entry in files if entry.blob and not entry.edit]
    problems = []
    for entry in entries:
        if not (other / entry.path).is_file():
            problems.append(Problem(entry.path, "missing", f"not in {other}"))
        elif hash_file(other / entry.path) != entry.sha256:
            problems.append(Problem(entry.path, "changed", f"differs in {other}"))
    theirs = (path for path in walk(other) if "__pycache__/" not in path)
    only_there = sorted(path for path in theirs if not os.path.lexists(root / path))
    return Verdict(len(entries), problems, only_there)
