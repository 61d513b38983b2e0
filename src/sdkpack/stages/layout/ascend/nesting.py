"""Opens an input down to its inner installers, and keeps their files."""

import posixpath
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from sdkpack import plugins
from sdkpack.archives import within_limits
from sdkpack.base.errors import errors_about
from sdkpack.base.paths import clean_path
from sdkpack.model import ChunkReader, Extractor, IntegrityError, Member, Members, SdkpackError
from sdkpack.model.layout import AscendRules
from sdkpack.model.patterns import matches
from sdkpack.stages.layout.ascend.contents import ContentFile, Leaf
from sdkpack.stages.layout.ascend.overlay import Folder

MAX_DEPTH = 4  # a zip, in it a zip, in that an installer, and in that the inner ones
_NESTED = {".zip": ("zip", b"PK"), ".run": ("makeself", b"#!")}
_WRAPPERS = ("*", "*/*")  # deeper down, an archive is just a file that gets installed


@dataclass
class InnerInstaller:
    """One installer's payload."""

    name: str
    files: Folder = field(default_factory=Folder)
    holds_others: bool = False

    @cached_property
    def listing(self) -> list[tuple[str, Leaf]]:
        return list(self.files.files())


def nested_members(member: Member, in_zip: bool) -> Members | None:
    """None if `member` is not an installer, or a zip around one."""
    if member.path[-4:].lower() not in _NESTED:
        return None
    name = clean_path(member.path)
    extractor_name, magic = _NESTED.get(posixpath.splitext(name)[1].lower(), ("", b""))
    if member.kind != "file" or not extractor_name or not matches(name, _WRAPPERS):
        return None
    if extractor_name == "zip" and not in_zip:
        return None
    reader = ChunkReader(member.content)
    if not reader.peek(2).startswith(magic):
        raise IntegrityError(f"{name} is not a {extractor_name} archive", "Get the file again.")
    extractor: Extractor = plugins.one("extractors", extractor_name)
    return within_limits(extractor.nested_members(reader.rest(), member.size or None))


def inner_names(members: Members, in_zip: bool, depth: int = 1) -> Generator[str, None, None]:
    """The names of the installers inside, and of their files, as they come."""
    with closing(members):
        for member in members:
            name = clean_path(member.path)
            yield name
            if depth < MAX_DEPTH and (inner := nested_members(member, in_zip)):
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
        self.skipped: list[str] = []

    def open(self, members: Members, name: str, in_zip: bool, trail: tuple[str, ...] = ()) -> None:
        """The outermost installer is named as the input; those in it by their file names."""
        if len(trail) >= MAX_DEPTH:
            raise SdkpackError(
                f"archives are nested more than {MAX_DEPTH} deep",
                "Check that it is the right file.",
            )
        part = InnerInstaller(name)
        with closing(members):
            for member in members:
                path = clean_path(member.path)
                member = self._examine(member, "/".join([*trail, path]))
                if inner := nested_members(member, in_zip):
                    part.holds_others = True
                    self._open_inner(inner, path, name if in_zip else "", trail)
                elif path and not in_zip:
                    self._keep(part, member, path, trail)
        if not in_zip:
            self.parts.append(part)

    def _open_inner(self, members: Members, path: str, name: str, trail: tuple[str, ...]) -> None:
        own = posixpath.basename(path)
        if not name and matches(own.lower(), self._assembly.skip):
            self.skipped.append(own)
        elif name or matches(own, self._wanted):
            with errors_about(own):
                self.open(members, name or own, own.lower().endswith(".zip"), (*trail, path))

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
