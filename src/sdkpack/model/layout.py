"""Layout rules: how an input's members become a tree. Recipes write them; locks keep them."""

from typing import Literal

import msgspec

from sdkpack.base.records import check_regex
from sdkpack.model.ascend import AscendRules
from sdkpack.model.documents import Name, StoredValue
from sdkpack.model.rules import Rule
from sdkpack.tree.manifest import Environment

# The component that every tree has: top-level links, activation and the modulefile.
BASE = "base"


class Edit(StoredValue, frozen=True):
    """A change to text files. Binary files are never edited."""

    files: tuple[str, ...]
    pattern: str
    replacement: str
    why: str
    optional: bool = False  # in a recipe: some builds rightly have nothing to change
    expected: bool = False  # in a lock: it was not optional. Older locks do not tell.

    def __post_init__(self) -> None:
        check_regex(self.pattern)

    def as_locked(self) -> "Edit":
        return msgspec.structs.replace(self, optional=False, expected=not self.optional)


class Evidence(StoredValue, frozen=True):
    """Tells an input for another version or platform by a member's name or text."""

    what: str
    member: str
    expect: str
    content: str = ""
    input: str = "*"

    def __post_init__(self) -> None:
        check_regex(self.member, groups=0 if self.content else 1)
        check_regex(self.content, groups=1 if self.content else 0)


class VendorManifest(StoredValue, frozen=True):
    """Members in which the vendor says what its installer installs."""

    member: str
    syntax: Literal["nvidia-runfile", "nvidia-nvi"]
    input: str = "*"


class OwnVersions(StoredValue, frozen=True):
    """Where components' own versions are told. The first that tells counts."""

    file: str  # in the tree: JSON that maps each part to its `version`
    in_input_name: str
    in_file_name: str = ""  # of the first file that the component requires

    def __post_init__(self) -> None:
        check_regex(self.in_input_name, groups=1)
        check_regex(self.in_file_name, groups=1 if self.in_file_name else 0)


class PathFile(StoredValue, frozen=True):
    """A `NAME = value` file whose paths, all relative to its own folder, must exist."""

    path: str
    own_folder: str  # the variable that stands for the folder of the file
    variables: dict[str, str] = {}
    optional: tuple[str, ...] = ()


class PkgConfig(StoredValue, frozen=True):
    folder: str
    prefix: str  # from `folder` to the folder that holds `lib` and `include`
    suffix: str = ""


class Farm(StoredValue, frozen=True):
    """Links, in the folder `to`, to what the folder `from` holds. What is there already stays."""

    folder: str = msgspec.field(name="from")
    to: str
    only: tuple[str, ...] = ("*",)
    deep: bool = False  # link every file below it, and no folder
    with_aliases: bool = False  # link the names that sdkpack adds for libraries too


class Text(StoredValue, frozen=True):
    """A small file that the vendor's installer would write."""

    path: str
    text: str
    component: Name = BASE


class Layout(StoredValue, frozen=True):
    rules: tuple[Rule, ...] = ()
    licenses: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    moves: dict[str, str] = {}
    links: dict[str, str] = {}
    farms: tuple[Farm, ...] = ()
    texts: tuple[Text, ...] = ()
    from_root: bool = False  # members are named from /, and absolute links may lead to them
    assembly: AscendRules | None = None
    development: tuple[str, ...] = ()
    library_folders: tuple[str, ...] = ()
    program_folders: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    path_files: tuple[PathFile, ...] = ()
    pkgconfig: PkgConfig | None = None
    environment: Environment = msgspec.field(default_factory=Environment)
    leave_out_why: dict[str, str] = {}  # by the glob in `leave_out`
    manifests: tuple[VendorManifest, ...] = ()
    vital: tuple[str, ...] = ()  # a build that skips such members is degraded
    inner_archives: dict[str, Name] = {}  # the container of members that are read as folders too
    own_versions: OwnVersions | None = None

    def joined(self, other: "Layout") -> "Layout":
        """With the additions of a source or a component."""
        return msgspec.structs.replace(
            self,
            moves=self.moves | other.moves,
            links=self.links | other.links,
            farms=self.farms + other.farms,
            texts=self.texts + other.texts,
            edits=self.edits + other.edits,
            library_folders=self.library_folders + other.library_folders,
            program_folders=self.program_folders + other.program_folders,
        )

    def without(self, globs: tuple[str, ...], why: str) -> "Layout":
        return msgspec.structs.replace(
            self,
            leave_out=self.leave_out + globs,
            leave_out_why=self.leave_out_why | dict.fromkeys(globs, why),
        )
