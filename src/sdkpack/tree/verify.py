"""Comparing what is on disk, or in an archive, with a manifest."""

import os
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from sdkpack.base.files import hash_file
from sdkpack.base.folders import descend, has_access, walk
from sdkpack.base.leftovers import is_leftover
from sdkpack.base.threads import in_parallel
from sdkpack.tree.manifest import LICENSE_FOLDER, MANIFEST_NAME, Entry, Manifest, parse_manifest


@dataclass(frozen=True, order=True, slots=True)
class Problem:
    path: str
    state: Literal["changed", "missing", "extra"]
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    checked: int
    problems: list[Problem]
    only_there: list[str] = field(default_factory=list)  # what a vendor's install has besides
    leftovers: list[str] = field(default_factory=list)  # such as __pycache__; no fault

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, slots=True)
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


def compare_with_manifest(
    content: bytes, origin: object, found: Mapping[str, FileState]
) -> Verdict:
    """As `compare`, holding no more of the manifest than that needs."""

    def keep(entry: Entry) -> Entry:
        state = found.get(entry.path)
        if state is None or state.sha256 != entry.sha256:
            return entry
        return Entry(entry.path, "", entry.kind, entry.mode, 0, state.sha256, entry.target)

    return compare(parse_manifest(content, origin, keep).files, found)


def difference(entry: Entry, found: FileState, has_modes: bool = True) -> str:
    if found.kind != entry.kind:
        return f"should be a {entry.kind}, is {found.kind}"
    if entry.kind == "link":
        return "" if found.target == entry.target else f"leads to {found.target}"
    if found.sha256 != entry.sha256:
        return "content differs"
    if os.name == "nt" or (not has_modes and found.mode & stat.S_IXUSR):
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


def is_unchanged(root: Path, entry: Entry) -> bool:
    """By content alone: a mode is nobody's work."""
    found = file_state(root / entry.path)
    return (found.kind, found.sha256, found.target) == (entry.kind, entry.sha256, entry.target)


def is_same(ours: Path, other: Path) -> bool:
    """Whether two files, or two folders, hold the same. What programs left does not count."""
    if not (ours.is_dir() and other.is_dir()):
        return file_state(ours) == file_state(other)
    names = set(walk(ours))
    if names != {name for name in walk(other) if name in names or not is_leftover(name)}:
        return False
    return all(in_parallel(lambda name: file_state(ours / name) == file_state(other / name), names))


def verify_tree(root: Path, manifest: Manifest) -> Verdict:
    ours = manifest.by_path
    present: list[Entry] = []
    problems: list[Problem] = []
    leftovers: list[str] = []
    # A file system that has no modes shows every file as a program.
    has_modes = not file_state(root / MANIFEST_NAME).mode & stat.S_IXUSR
    for path, is_folder in descend(root, strict=False):
        if is_folder:
            if not has_access(root / path, os.R_OK) and not is_leftover(path):
                problems.append(Problem(path, "changed", "this folder cannot be read"))
        elif path in ours:
            present.append(ours[path])
        elif is_leftover(path):
            leftovers.append(path)
        elif path != MANIFEST_NAME:
            problems.append(Problem(path, "extra"))

    def check(entry: Entry) -> None:
        if detail := difference(entry, file_state(root / entry.path), has_modes):
            problems.append(Problem(entry.path, "changed", detail))

    in_parallel(check, present)
    if len(present) < len(ours):
        problems += (Problem(path, "missing") for path in ours.keys() - {e.path for e in present})
    return Verdict(len(ours), sorted(problems), leftovers=sorted(leftovers))


def touched_files(root: Path, manifest: Manifest) -> list[str]:
    """A quick look for changes. It hashes only files that are newer than the manifest."""
    installed = (root / MANIFEST_NAME).stat().st_mtime_ns

    def untouched(entry: Entry) -> bool:
        try:
            seen = os.lstat(f"{root}/{entry.path}")
        except OSError:
            return False
        as_written = seen.st_size == entry.size and seen.st_mtime_ns <= installed
        return as_written or is_unchanged(root, entry)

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
    theirs = (path for path in walk(other) if not is_leftover(path))
    only_there = sorted(path for path in theirs if not os.path.lexists(root / path))
    return Verdict(len(entries), problems, only_there)
