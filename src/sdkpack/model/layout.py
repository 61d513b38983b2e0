"""Layout rules: how an input's members become a tree. Recipes write them; locks keep them."""

import msgspec

from sdkpack.installer.manifest import Environment, version_key
from sdkpack.model.documents import Name, Record, check_regex
from sdkpack.model.patterns import matches

# The component that every tree has: top-level links, activation and the modulefile.
BASE = "base"


class Limited(Record, frozen=True):
    """Something that holds only for some releases or platforms."""

    since: str = ""
    before: str = ""
    platform: str = "*"

    def covers(self, version: str) -> bool:
        key = version_key(version)
        return version_key(self.since) <= key and (
            not self.before or key < version_key(self.before)
        )

    def applies(self, version: str, platform: str) -> bool:
        return self.covers(version) and matches(platform, (self.platform,))


class Rule(Limited, frozen=True):
    """Takes the members below a folder into a component. The first rule that fits decides."""

    folder: str = msgspec.field(name="from", default="")
    only: tuple[str, ...] = ()
    to: str = ""
    component: Name | None = None  # none: leave these members out
    input: str = "*"


class Edit(Record, frozen=True):
    """A change to text files. Binary files are never edited."""

    files: tuple[str, ...]
    pattern: str
    replacement: str
    why: str

    def __post_init__(self) -> None:
        check_regex(self.pattern)


class Evidence(Record, frozen=True):
    """Tells an input for another version or platform by a member's name or text."""

    what: str
    member: str
    expect: str
    content: str = ""
    input: str = "*"

    def __post_init__(self) -> None:
        check_regex(self.member, groups=0 if self.content else 1)
        check_regex(self.content, groups=1 if self.content else 0)


class PathFile(Record, frozen=True):
    """A `NAME = value` file whose paths, all relative to its own folder, must exist."""

    path: str
    own_folder: str  # the variable that stands for the folder of the file
    variables: dict[str, str] = {}
    optional: tuple[str, ...] = ()


class PkgConfig(Record, frozen=True):
    folder: str
    prefix: str  # from `folder` to the folder that holds `lib` and `include`
    suffix: str = ""


class Layout(Record, frozen=True):
    rules: tuple[Rule, ...] = ()
    licenses: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    moves: dict[str, str] = {}
    links: dict[str, str] = {}
    development: tuple[str, ...] = ()
    library_folders: tuple[str, ...] = ()
    program_folders: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    path_files: tuple[PathFile, ...] = ()
    pkgconfig: PkgConfig | None = None
    environment: Environment = msgspec.field(default_factory=Environment)
