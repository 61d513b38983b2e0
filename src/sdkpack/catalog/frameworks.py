"""What Python packages need of an SDK. One file an SDK, `meta/frameworks/SDK.toml`."""

from typing import Annotated, TypeVar

import msgspec

from sdkpack.base.records import check_regex
from sdkpack.model.application import Loan
from sdkpack.model.documents import Name, StoredValue, Version

FORMAT = 1
FOLDER = "frameworks"

Overlaid = TypeVar("Overlaid", bound=StoredValue)


class FrameworkBuild(StoredValue, frozen=True):
    versions: str  # of the framework, as a version specifier
    release: Version  # of the SDK, or its start
    companions: dict[Name, Version] = {}  # the oldest that will do, within its major version

    def __post_init__(self) -> None:
        from packaging.specifiers import InvalidSpecifier, SpecifierSet  # slow to import

        try:
            SpecifierSet(self.versions)
        except InvalidSpecifier:
            raise ValueError("`versions` must be a version specifier, such as ==2.13.*") from None


class TrialCode(StoredValue, frozen=True):
    load: str
    compute: str = ""


class Framework(StoredValue, frozen=True):
    package: str  # a pattern for its name
    builds: tuple[FrameworkBuild, ...] = ()
    platform: str = "*"  # elsewhere, its usual build uses no device
    brings_all: bool = False  # it has its libraries, in its own wheel or in those that it requires
    needs: tuple[Name, ...] = ()
    needs_headers: tuple[Name, ...] = ()  # it compiles with them while it runs
    companions: dict[Name, Version] = {}  # for a build that does not say
    follows: str = ""  # this package decides its release
    replaces: tuple[str, ...] = ()  # beside it, these packages' needs of other SDKs do not count
    compiles: dict[Name, str] = {}  # compilers that it runs, and when
    extension_needs: tuple[str, ...] = ()  # the packages with which it builds extensions
    flags: dict[str, str] = {}
    trial: TrialCode | None = None

    def __post_init__(self) -> None:
        check_regex(self.package)


class Provider(StoredValue, frozen=True):
    """A wheel that holds part of the SDK."""

    package: str  # a pattern for its name
    components: tuple[Name, ...] = ()
    # So many numbers of its version are the release's.
    release_parts: Annotated[int, msgspec.Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        check_regex(self.package)


class SonameMark(StoredValue, frozen=True):
    """A library's name that tells the release, by the pattern's group or by `release`."""

    pattern: str
    release: str = ""

    def __post_init__(self) -> None:
        check_regex(self.pattern, groups=0 if self.release else 1)


class FrameworkTable(StoredValue, frozen=True):
    format: int
    exact: bool = False  # no other release stands in for the one that was built for
    compiler: tuple[Name, ...] = ()
    extension_headers: tuple[Name, ...] = ()
    usual: dict[str, Version] = {}  # by major version
    # The groups of each pattern are the release's numbers.
    in_local_version: str = ""
    in_name: str = ""
    in_classifier: str = ""
    driver_libraries: tuple[str, ...] = ()
    sonames: tuple[SonameMark, ...] = ()
    libraries: dict[Name, str] = {}  # a glob for each component
    providers: tuple[Provider, ...] = ()
    loans: tuple[Loan, ...] = ()
    frameworks: tuple[Framework, ...] = ()

    def __post_init__(self) -> None:
        for pattern in filter(None, (self.in_local_version, self.in_name, self.in_classifier)):
            check_regex(pattern, groups=1)

    def overlaid(self, other: "FrameworkTable") -> "FrameworkTable":
        """With a site's rows first. Its builds of a known framework join the known ones."""
        known = {framework.package: framework for framework in self.frameworks}
        for framework in other.frameworks:
            first = known.get(framework.package)
            known[framework.package] = _overlaid(first, framework) if first else framework
        return msgspec.structs.replace(_overlaid(self, other), frameworks=tuple(known.values()))


def _overlaid(first: Overlaid, later: Overlaid) -> Overlaid:
    changes = {}
    for field in msgspec.structs.fields(later):
        old, new = getattr(first, field.name), getattr(later, field.name)
        if isinstance(new, tuple):
            changes[field.name] = new + old
        elif isinstance(new, dict):
            changes[field.name] = old | new
        elif new != field.default:
            changes[field.name] = new
    return msgspec.structs.replace(first, **changes)
