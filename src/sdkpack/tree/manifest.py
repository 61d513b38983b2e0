"""The manifest: every file of a tree with its hash and origin, and what the tree needs."""

import dataclasses
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from json.encoder import encode_basestring_ascii as _quoted
from pathlib import Path
from typing import Any, Literal

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError, check_format, some
from sdkpack.base.paths import clean_path, folders_of, follow
from sdkpack.base.records import from_plain
from sdkpack.base.streams import Readable, read_chunks, read_head
from sdkpack.base.text import parse_json, read_limited
from sdkpack.tree import manifest_rows
from sdkpack.tree.node_rules import FrameworkTrial, NodeRules

FORMAT = 1
MANIFEST_NAME = "sdkpack-manifest.json"
LICENSE_FOLDER = "licenses"  # holds a folder for each component
CARRIED_FOLDER = "carried"  # the user's own sources, as NAME.tar
FALLBACK_FACT = "fallback"  # the source that stood in for a vendor out of reach
LACKS_FACT = "lacks"  # what a degraded build could not package of its own inputs
VERSION_SUFFIX = "_version"  # of the fact that holds a component's own version
MAX_MANIFEST_BYTES = 512 << 20
_FAULTS = (KeyError, TypeError, ValueError, AttributeError, RecursionError, SdkpackError)

# Names that are written into scripts and file names are confined to these, so they stay text.
NAME_PATTERN = r"^[a-z0-9]+([_-][a-z0-9]+)*\Z"
VERSION_PATTERN = r"^[0-9][a-z0-9]*(\.[a-z0-9]+)*\Z"
VARIABLE_PATTERN = r"^[A-Za-z_]([A-Za-z0-9_]|\{[a-z_]+\})*\Z"
FOLDER_PATTERN = r"^([A-Za-z0-9_./+-]|\{[a-z_]+\})*\Z"  # braces: a recipe's variables


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or a symbolic link. Folders are implied."""

    path: str
    component: str
    kind: Literal["file", "link"] = "file"
    mode: int = 0o644
    size: int = 0
    sha256: str = ""
    target: str = ""
    blob: str = ""  # the input's file name; empty for what sdkpack made itself
    member: str = ""
    edit: str = ""

    def hashed(self, sha256: str) -> "Entry":
        # dataclasses.replace takes three times as long, and every file comes here.
        before = (self.path, self.component, self.kind, self.mode, self.size)
        return Entry(*before, sha256, self.target, self.blob, self.member, self.edit)


_ENTRY_TYPES = {item.name: int if item.type is int else str for item in dataclasses.fields(Entry)}
_REPEATED_FIELDS = ("component", "kind", "blob", "edit")
_USUAL_MODES = {mode: mode for mode in (0o644, 0o755, 0o777)}

# Gives what a manifest is to hold in place of a file: that file, another Entry, or nothing.
# It may be asked twice about a file.
Keep = Callable[[Entry], Entry | None]


@dataclass(frozen=True)
class Environment:
    """What activation sets. Folders are relative to the tree; "" is its root.

    A search path may also have the host's folders, such as a driver's.
    """

    variables: dict[str, str] = field(default_factory=dict)
    paths: dict[str, list[str]] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)  # plain words

    def __post_init__(self) -> None:
        for name in (*self.variables, *self.paths, *self.values):
            if not re.match(VARIABLE_PATTERN, name):
                raise ValueError(f"{name!r} is not a variable name")
        searched = (
            folder.removeprefix("/") for folders in self.paths.values() for folder in folders
        )
        for folder in (*self.variables.values(), *searched, *self.values.values()):
            if not re.match(FOLDER_PATTERN, folder) or ".." in folder or folder.startswith("/"):
                raise ValueError(f"{folder!r} is not a plain folder inside the tree")

    def joined(self, other: "Environment") -> "Environment":
        names = self.paths | other.paths
        paths = {name: other.paths.get(name, []) + self.paths.get(name, []) for name in names}
        return Environment(self.variables | other.variables, paths, self.values | other.values)


@dataclass(frozen=True)
class ManifestInput:
    """A vendor file that the tree was made from."""

    filename: str
    sha256: str
    size: int
    origin: str  # a URL, or a requirement for pip
    pinned: bool


@dataclass(frozen=True)
class PackagedComponent:
    """A component that the tree holds."""

    name: str
    package: str
    version: str
    license: str
    needs: list[str]
    glibc: str  # the highest version that its programs and libraries ask for
    host_libraries: list[str]  # what they link to and the tree lacks


@dataclass(frozen=True)
class InstalledPackage:
    """A wheel of an application, or a conda package of its Python."""

    name: str
    version: str
    license: str
    filename: str  # of its input


@dataclass(frozen=True)
class PackagedApplication:
    python: str  # the interpreter's path in the tree
    packages: list[InstalledPackage]
    trials: list[FrameworkTrial]
    libraries: list[str]  # globs for the names of the SDK's libraries


@dataclass(frozen=True)
class Manifest:
    sdk: str
    version: str
    platform: str
    source: str
    degraded: bool
    facts: dict[str, str]
    environment: Environment
    inputs: list[ManifestInput]
    components: list[PackagedComponent]
    files: list[Entry]
    proof: NodeRules = field(default_factory=NodeRules)
    application: PackagedApplication | None = None

    @property
    def title(self) -> str:
        return f"{self.sdk} {self.version} ({self.platform}, from {self.source})"

    @property
    def is_fallback(self) -> bool:
        return self.degraded or FALLBACK_FACT in self.facts

    @property
    def host_libraries(self) -> list[str]:
        return sorted({name for part in self.components for name in part.host_libraries})

    @cached_property
    def by_path(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self.files}

    @cached_property
    def links(self) -> dict[str, str]:
        return {entry.path: entry.target for entry in self.files if entry.kind == "link"}

    def to_bytes(self) -> bytes:
        """JSON with one file a line, so that two manifests compare well with diff."""
        head = dataclasses.asdict(dataclasses.replace(self, files=[]))
        del head["files"]
        if self.application is None:
            del head["application"]  # sdkpack 0.1 refuses a field that it does not know
        opening = json.dumps({"format": FORMAT, **head}, indent=1, sort_keys=True)[:-2]
        text = io.BytesIO()  # joining the rows would hold them three times
        text.write(opening.encode() + manifest_rows.FILES_OPENING)
        for number, entry in enumerate(self.files):
            if number:
                text.write(manifest_rows.ROW_SEPARATOR)
            text.write(_row(entry).encode())
        text.write(manifest_rows.FILES_CLOSING)
        return text.getvalue()


def _row(entry: Entry) -> str:
    """What json.dumps gives for the fields that are not empty, in a third of its time."""
    row = f'  {{"path": {_quoted(entry.path)}'
    if entry.component:
        row += f', "component": {_quoted(entry.component)}'
    row += f', "kind": "{entry.kind}", "mode": {entry.mode}, "size": {entry.size}'
    for name in ("sha256", "target", "blob", "member", "edit"):
        if text := getattr(entry, name):
            row += f', "{name}": {_quoted(text)}'
    return row + "}"


def parse_manifest(content: bytes, origin: object, keep: Keep | None = None) -> Manifest:
    """Every file is checked. The result has them all, unless `keep` chooses."""
    with suppress(*_FAULTS):
        return _from_pieces(io.BytesIO(content), keep)
    return _from_whole(content, origin, keep)


def load_manifest(
    reopen: Callable[[], AbstractContextManager[Readable]], origin: object, keep: Keep | None = None
) -> Manifest:
    """The same from a stream, which is opened a second time if its layout is not sdkpack's."""
    with suppress(*_FAULTS), reopen() as stream:
        return _from_pieces(stream, keep)
    with reopen() as stream:
        return _from_whole(b"".join(read_chunks(stream, MAX_MANIFEST_BYTES)), origin, keep)


def read_manifest(root: Path, keep: Keep | None = None) -> Manifest:
    return read_manifest_file(root / MANIFEST_NAME, keep)


def read_manifest_file(path: Path, keep: Keep | None = None) -> Manifest:
    with suppress(OSError, *_FAULTS):
        if _can_be_read_twice(path):
            with path.open("rb") as stream:
                return _from_pieces(stream, keep)
    return _from_whole(read_limited(path, MAX_MANIFEST_BYTES), path, keep)


def read_manifest_head(root: Path) -> Manifest:
    """The tree's manifest with no files, in a time that does not grow with their number.

    So damage among the rows may go unseen.
    """
    path = root / MANIFEST_NAME
    with suppress(OSError, *_FAULTS):
        if _can_be_read_twice(path):
            with path.open("rb") as stream:
                head, _ = manifest_rows.split_head(_pieces(stream))
                manifest_rows.require_last_row(stream)
                return _from_head(head)
    return read_manifest(root, keep_none)


def keep_none(_: Entry) -> None:
    """For a reader that wants the files checked, but has no use for them."""


def _can_be_read_twice(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MAX_MANIFEST_BYTES


def _pieces(stream: Readable) -> Iterator[bytes]:
    for _ in range(MAX_MANIFEST_BYTES // manifest_rows.PIECE_BYTES):
        piece = stream.read(manifest_rows.PIECE_BYTES)
        if not piece:
            return
        yield piece


def _from_pieces(stream: Readable, keep: Keep | None) -> Manifest:
    pieces = _pieces(stream)
    head, first_rows = manifest_rows.split_head(pieces)
    manifest = _from_head(head)
    rows = manifest_rows.rows_in(chain([first_rows], pieces))
    return dataclasses.replace(manifest, files=_checked_files(rows, keep))


def _from_whole(content: bytes, origin: object, keep: Keep | None) -> Manifest:
    """Any layout and encoding. Every error that a user sees comes from here."""
    try:
        document = parse_json(content, FORMAT, origin)
    except UsageError as error:
        raise IntegrityError(error.message, error.hint) from error
    try:
        manifest = _from_head(document)
        return dataclasses.replace(manifest, files=_checked_files(document["files"], keep))
    except _FAULTS as error:
        raise IntegrityError(f"{origin} is damaged: {error}", "Copy it again.") from error


def _from_head(head: dict[str, Any]) -> Manifest:
    check_format(head.get("format"), FORMAT, MANIFEST_NAME)
    manifest = from_plain(Manifest, head | {"files": []}, skip_unknown=True)
    names = (manifest.sdk, manifest.platform, manifest.source)
    if not all(re.match(NAME_PATTERN, name) for name in names):
        raise ValueError("its SDK, platform or source is not a plain name")
    if not re.match(VERSION_PATTERN, manifest.version):
        raise ValueError(f"{manifest.version!r} is not a version")
    return manifest


def _checked_files(rows: Iterable[Any], keep: Keep | None) -> list[Entry]:
    files = []
    paths: dict[str, None] = {}  # half the room of a set
    links = {}
    for row in rows:
        entry = _entry(row)
        if entry.path in paths:
            raise ValueError("it lists a path twice")
        paths[entry.path] = None
        if entry.kind == "link":
            links[entry.path] = entry.target
        kept = keep(entry) if keep else entry
        if kept is not None:
            files.append(kept)
    if both := [folder for folder in folders_of(paths) if folder in paths]:
        raise ValueError(f"a path lies below a file or a link, {min(both)}")
    for link in links:
        follow(link, links)
    return files


def _entry(row: dict[str, Any]) -> Entry:
    """Checked here, because from_plain is too slow for a row per file."""
    if not row.keys() <= _ENTRY_TYPES.keys():
        row = {name: value for name, value in row.items() if name in _ENTRY_TYPES}
    for name, value in row.items():
        if type(value) is not _ENTRY_TYPES[name]:
            raise ValueError(f"the {name} of a file cannot be {type(value).__name__}")
    # The decoder makes a new object of each value, however often it has seen it.
    for name in _REPEATED_FIELDS:
        if name in row:
            row[name] = sys.intern(row[name])
    if "mode" in row:
        row["mode"] = _USUAL_MODES.get(row["mode"], row["mode"])
    entry = Entry(**row)
    if not entry.path or clean_path(entry.path) != entry.path:
        raise ValueError(f"{entry.path!r} is not a plain path")
    if entry.kind not in ("file", "link") or entry.mode < 0 or entry.size < 0:
        raise ValueError(f"{entry.path} has an impossible kind, mode or size")
    return entry


def conda_folder(sdk: str) -> str:
    """Where the tree lives inside a conda environment."""
    return f"opt/sdkpack-{sdk}"


def find_tree(path: Path) -> Path:
    """The tree at `path`, or the one in use in the prefix or conda environment at `path`."""
    for root in (path, path / "current"):
        if (root / MANIFEST_NAME).is_file():
            return root.resolve()
    if (path / "generations").is_dir() and (path / "bin/sdkctl").exists():
        link = path / "current"
        raise IntegrityError(
            f"{link / MANIFEST_NAME if link.exists() else link} is lost",
            "Run `sdkctl verify --repair BUNDLE`.",
        )
    if read_head(path, 4) == b"hsqs":
        raise UsageError(
            f"{path} is a squashfs image",
            "Mount it, as with `squashfuse IMAGE FOLDER`, and name the mount point.",
        )
    found = sorted(m.parent for m in path.glob(f"{conda_folder('*')}/{MANIFEST_NAME}"))
    if len(found) == 1:
        return found[0].resolve()
    if found:
        raise UsageError(f"{path} holds several trees", f"Name one: {some(map(str, found))}.")
    raise UsageError(
        f"{path} holds no {MANIFEST_NAME}" if path.exists() else f"{path} does not exist",
        "Name a tree, a prefix, or a conda environment that has an sdkpack metapackage.",
    )
