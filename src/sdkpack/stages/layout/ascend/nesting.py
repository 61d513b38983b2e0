"""Opens an input down to its inner installers, and keeps their files."""

import posixpath
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sdkpack import plugins
from sdkpack.archives import within_limits
from sdkpack.base.errors import errors_about
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import matches
from sdkpack.model import ChunkReader, Extractor, IntegrityError, Member, Members, SdkpackError
from sdkpack.model.ascend import AscendRules
from sdkpack.stages.layout.ascend.contents import ContentFile, Leaf
from sdkpack.stages.layout.ascend.overlay import Folder

# CANN 9.2 has five levels: two zips, the toolkit's installer, a part, and that part's own parts.
MAX_DEPTH = 8
_MAX_SCRIPT_BYTES = 1 << 20
_WRAPPERS = ("*", "*/*")  # deeper down, an archive is just a file that gets installed


class UnknownContainerError(IntegrityError):
    """A member is named as an archive, and is none that sdkpack reads."""


@dataclass
class InnerInstaller:
    """One installer's payload."""

    name: str
    member: str  # its place in the input
    is_outermost: bool
    files: Folder = field(default_factory=Folder)
    installers: list[str] = field(default_factory=list)  # the paths of those that it holds
    is_unreadable: bool = False

    @cached_property
    def listing(self) -> list[tuple[str, Leaf]]:
        return list(self.files.files())


def is_nested(member: Member, in_zip: bool) -> bool:
    """Whether `member` is named as an installer, or as a zip around one."""
    suffix = member.path[-4:].lower()
    if member.kind != "file" or not (suffix == ".run" or (suffix == ".zip" and in_zip)):
        return False
    return matches(clean_path(member.path), _WRAPPERS)


def nested_members(member: Member, payload_markers: Sequence[str] = ()) -> Members:
    reader = ChunkReader(member.content)
    is_zip = member.path.lower().endswith(".zip")
    head = reader.peek(_MAX_SCRIPT_BYTES).partition(b"\0")[0]
    extractor: Extractor = plugins.one("extractors", "zip" if is_zip else "makeself")
    is_as_named = head.startswith(b"PK") if is_zip else _is_makeself(head, extractor)
    if is_as_named:
        return within_limits(extractor.nested_members(reader.rest(), member.size or None))
    for marker in payload_markers:
        script, line, _ = head.partition(f"\n{marker}\n".encode())
        if line:
            reader.seek(len(script + line))
            tar: Extractor = plugins.one("extractors", "tar")
            return within_limits(tar.nested_members(reader.rest(), None))
    raise UnknownContainerError(
        f"{clean_path(member.path)} is not a {extractor.name} archive", "Get the file again."
    )


def _is_makeself(head: bytes, extractor: Extractor) -> bool:
    # Huawei changes makeself's header, and one of its forms has no `CRCsum`.
    has_sizes = head.startswith(b"#!") and re.search(rb"(?m)^filesizes=", head)
    return bool(has_sizes) or extractor.recognises(Path(), head)


def inner_names(members: Members, in_zip: bool, depth: int = 1) -> Generator[str, None, None]:
    """The names of the installers inside, and of their files, as they come."""
    with closing(members):
        for member in members:
            name = clean_path(member.path)
            yield name
            if depth < MAX_DEPTH and is_nested(member, in_zip):
                try:
                    inner = nested_members(member)
                except UnknownContainerError:
                    continue
                yield from inner_names(inner, name.lower().endswith(".zip"), depth + 1)


class NestedReader:
    def __init__(
        self,
        assembly: AscendRules,
        contents: ContentFile,
        blank: Leaf,
        wanted: tuple[str, ...],
        examine: Callable[[Member, str], Member],
    ) -> None:
        self._assembly = assembly
        self._contents = contents
        self._blank = blank
        self._wanted = wanted
        self._examine = examine
        self.parts: list[InnerInstaller] = []
        self.skipped: list[str] = []  # as the user asked
        self.unwanted: list[str] = []  # not among the parts of this input

    def open(self, members: Members, name: str, in_zip: bool) -> None:
        """The outermost installer is named as the input; those in it by their file names."""
        if in_zip:
            self._open_zip(members, name, ())
        else:
            self._open_installer(members, InnerInstaller(name, "", True), ())

    def _open_zip(self, members: Members, name: str, trail: tuple[str, ...]) -> None:
        with closing(members):
            _check_depth(trail)
            for member in members:
                path = clean_path(member.path)
                place = (*trail, path)
                member = self._examine(member, "/".join(place))
                if not is_nested(member, True):
                    continue
                inner = nested_members(member)
                with errors_about(posixpath.basename(path)):
                    if path.lower().endswith(".zip"):
                        self._open_zip(inner, name, place)
                    else:
                        part = InnerInstaller(name, "/".join(place), True)
                        self._open_installer(inner, part, place)

    def _open_installer(
        self, members: Members, part: InnerInstaller, trail: tuple[str, ...]
    ) -> None:
        with closing(members):
            _check_depth(trail)
            for member in members:
                path = clean_path(member.path)
                member = self._examine(member, "/".join([*trail, path]))
                if is_nested(member, False):
                    part.installers.append(path)
                    self._open_part(member, (*trail, path))
                elif path:
                    self._keep(part, member, path, trail)
        self.parts.append(part)

    def _open_part(self, member: Member, trail: tuple[str, ...]) -> None:
        name = posixpath.basename(trail[-1])
        if matches(name.lower(), self._assembly.skip):
            self.skipped.append(name)
            return
        if not matches(name, self._wanted):
            self.unwanted.append(name)
            return
        part = InnerInstaller(name, "/".join(trail), False)
        try:
            members = nested_members(member, self._assembly.payload_markers)
        except UnknownContainerError:
            part.is_unreadable = member.size > 0
            self.parts.append(part)
            return
        with errors_about(name):
            self._open_installer(members, part, trail)

    def _keep(
        self, part: InnerInstaller, member: Member, path: str, trail: tuple[str, ...]
    ) -> None:
        if member.kind == "folder":
            part.files.make(path, "")
            return
        above, _, name = path.rpartition("/")
        origin = "/".join([*trail, path])
        leaf = replace(self._blank, member=origin, mode=member.mode)
        if member.kind == "file":
            leaf = self._contents.keep(leaf, member.content)
        elif member.kind == "link" and member.target:
            leaf = replace(leaf, target=member.target)
        elif isinstance(twin := part.files.find(clean_path(member.target)), Leaf):
            leaf = replace(twin, member=origin)
        else:
            raise SdkpackError(f"unsafe member {path}: it is a device, or a link to nothing")
        part.files.make(above, "")[0][name] = leaf


def _check_depth(trail: tuple[str, ...]) -> None:
    if len(trail) >= MAX_DEPTH:
        raise SdkpackError(
            f"archives are nested more than {MAX_DEPTH} deep", "Check that it is the right file."
        )
