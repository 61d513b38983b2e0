"""Layout rules: how an input's members become a tree. Recipes write them; locks keep them."""

import msgspec

from sdkpack.base.records import check_regex
from sdkpack.base.versions import has_reached
from sdkpack.model.documents import Name, StoredValue
from sdkpack.model.patterns import matches
from sdkpack.tree.manifest import Environment

# The component that every tree has: top-level links, activation and the modulefile.
BASE = "base"


class Conditional(StoredValue, frozen=True):
    """Something that holds only for some releases or platforms."""

    since: str = ""
    before: str = ""
    platform: str = "*"

    def covers(self, version: str) -> bool:
        too_late = self.before and has_reached(version, self.before)
        return has_reached(version, self.since) and not too_late

    def applies(self, version: str, platform: str) -> bool:
        return self.covers(version) and matches(platform, (self.platform,))


class Rule(Conditional, frozen=True):
    """Takes the members below a folder into a component. The first rule that fits decides."""

    folder: str = msgspec.field(name="from", default="")
    only: tuple[str, ...] = ()
    to: str = ""
    component: Name | None = None  # none: leave these members out
    input: str = "*"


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


class Text(StoredValue, frozen=True):
    """A small file that the vendor's installer would write."""

    path: str
    text: str
    component: Name = BASE


class Handler(StoredValue, frozen=True):
    """For an inner installer that has no file list, or does more than its list says."""

    name: str
    rules: tuple[Rule, ...]


class AscendInstall(StoredValue, frozen=True):
    """How one input is installed."""

    type: str = "full"
    chip: str = ""  # as file lists name it; empty for every chip
    parts: tuple[str, ...] = ("*",)  # the inner installers to take
    marker: str = ""  # an inner installer that only this input has
    arguments: tuple[str, ...] = ()  # for the vendor's installer


class Unpack(StoredValue, frozen=True):
    wheels: str
    to: str


class Sandbox(StoredValue, frozen=True):
    """How to run the vendor's installer, for those who insist."""

    root: str  # where it installs
    arguments: tuple[str, ...]
    rules: tuple[Rule, ...]  # from below `root` into the tree


class AscendRules(StoredValue, frozen=True):
    """Installers inside installers, each with a file list. Later files replace earlier ones."""

    inputs: dict[Name, AscendInstall]  # in any order; `order` decides
    order: tuple[Name, ...] = ()
    part_order: tuple[str, ...] = ()
    filelist: str = "filelist.csv"
    filelist_variables: dict[str, str] = {}
    copy_all_scripts: tuple[str, ...] = ()
    copy_all_pattern: str = ""
    handlers: tuple[Handler, ...] = ()
    unpack: tuple[Unpack, ...] = ()
    skip: tuple[str, ...] = ()
    sandbox: Sandbox | None = None
    run_installer: bool = False

    def __post_init__(self) -> None:
        check_regex(self.copy_all_pattern)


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
