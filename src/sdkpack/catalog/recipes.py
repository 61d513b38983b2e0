"""Recipes: what sdkpack decides about an SDK. One file each, `recipes/SDK.toml`."""

from functools import cache
from typing import Literal, get_args

import msgspec

from sdkpack.base.errors import some
from sdkpack.base.records import check_regex
from sdkpack.model.documents import Name, StoredValue, Version, read_toml
from sdkpack.model.layout import BASE, Farm, Layout, Text
from sdkpack.model.repack import Repack
from sdkpack.model.rules import Conditional, Rule
from sdkpack.shipped import shipped_folder
from sdkpack.tree.manifest import LICENSE_FOLDER, Environment
from sdkpack.tree.node_rules import NodeRules

FORMAT = 1

Profile = Literal["runtime", "devel", "all"]
PROFILES: tuple[str, ...] = get_args(Profile)


class WheelNames(StoredValue, frozen=True):
    """What to ask pip for, so that `catalog` can pin it."""

    requirement: str
    extra: str = ""  # the requirement is a metapackage, and this extra lists the wheels
    input_pattern: str = "(.*)"  # the input's name within such a wheel's

    def __post_init__(self) -> None:
        check_regex(self.input_pattern, groups=1)


class CondaNames(StoredValue, frozen=True):
    """What to look up in a channel, so that `catalog` can pin it."""

    channel: str
    roots: tuple[str, ...]  # match specs; the inputs are found among what these depend on
    inputs: dict[Name, str]  # the package for each
    line_package: str = ""  # packages depend on it to say which line of the SDK they fit


class Advice(Conditional, frozen=True, kw_only=True):
    """Said when the default version of a companion is `from_version` or later."""

    from_version: str
    text: str


class InstallerName(StoredValue, frozen=True):
    pattern: str  # its first group is the version, unless one is named so; also `input`, `chip`
    platform: Name

    def __post_init__(self) -> None:
        check_regex(self.pattern, groups=1)


class Companion(StoredValue, frozen=True):
    table: Name
    variant: str
    part: str = ""  # its name in the vendor's manifests
    rules: tuple[Rule, ...] = ()  # in place of the recipe's `companion_rules`
    newest_fact: str = ""  # the fact of a release that gives the newest major version it takes
    advice: Advice | None = None
    wheels: WheelNames | None = None
    conda: CondaNames | None = None
    archives: tuple[InstallerName, ...] = ()  # the group `line` is the SDK's release that one fits


class ExpectedFile(Conditional, frozen=True, kw_only=True):
    """A file whose absence is worth a warning. In another place, it fails the build."""

    path: str
    otherwise: str = "programs that use it will not compile"


class ComponentRecipe(Conditional, frozen=True, kw_only=True):
    summary: str
    profile: Profile = "devel"  # the smallest profile that has it
    on_request: bool = False  # in no profile
    essential: bool = False
    optional: bool = False  # its absence is not worth a word
    needs: dict[Name, str] = {}  # name: why
    development_needs: dict[Name, str] = {}
    wants: dict[Name, str] = {}  # needs, but only of a source that has them
    needs_one_of: tuple[Name, ...] = ()  # the user must choose one; the first chosen counts
    replaced_by: tuple[Name, ...] = ()  # a profile leaves it out beside any of these
    per_chip: bool = False  # a profile that has it needs --chip
    environment: Environment | None = None
    required: tuple[str, ...] = ()
    expected: tuple[ExpectedFile, ...] = ()
    pkgconfig: tuple[str, ...] = ()
    companion: Companion | None = None
    license: str | None = None
    license_texts: tuple[str, ...] = ()  # standard ones that the vendor names but leaves out
    constrains: tuple[str, ...] = ()  # conda match specs
    layout: Layout | None = None  # added to the recipe's
    elsewhere: str = ""  # what to do on a platform that does not have it


def _with_license_texts(name: str, component: ComponentRecipe) -> ComponentRecipe:
    """They become texts of its layout, so that a lock holds all that its tree is made from."""
    texts = tuple(
        Text(f"{LICENSE_FOLDER}/{name}/{license}.txt", _standard_text(license), name)
        for license in component.license_texts
    )
    layout = component.layout or Layout()
    layout = msgspec.structs.replace(layout, texts=layout.texts + texts)
    return msgspec.structs.replace(component, layout=layout, license_texts=())


@cache
def _standard_text(license: str) -> str:
    paths = {path.stem: path for path in (shipped_folder("recipes") / "licenses").glob("*.toml")}
    if license not in paths:
        raise ValueError(f"`license_texts` has {license}, but may have only {some(sorted(paths))}")
    return str(read_toml(paths[license])["text"])


class PartRule(Rule, frozen=True):
    """A rule for a part of the SDK, wherever a source keeps that part."""

    part: str = "*"


class PartPlace(Conditional, frozen=True, kw_only=True):
    """Where a source keeps each part. `{part}` is in the input's name or in the folder."""

    input: str
    folder: str = msgspec.field(name="from", default="")


class SourceRecipe(StoredValue, frozen=True):
    summary: str
    rules: tuple[Rule, ...] = ()
    parts: tuple[PartPlace, ...] = ()
    licenses: tuple[str, ...] = ()
    caveat: str = ""
    components: tuple[Name, ...] = ()  # if it is not divided as the others are
    companions_from: tuple[Name, ...] = ()  # default: this source
    # Each file is a system package and a component; those named NAME-SUFFIX belong to NAME.
    package_suffixes: tuple[str, ...] = ()
    advice: str = ""  # for when a download contradicts its pin
    runtime_only_before: str = ""  # for earlier releases it has no headers or tools
    development_inputs: tuple[str, ...] = ()  # globs; the runtime profile does without them
    may_lack: dict[str, str] = {}  # required files that it seldom has, and what is lost then
    layout: Layout | None = None  # added to the recipe's
    facts: dict[str, str] = {}


class Chip(StoredValue, frozen=True):
    aliases: tuple[str, ...] = ()
    family: str = ""  # files for this variant fit it too
    variables: dict[str, str] = {}


class ReleaseEra(StoredValue, frozen=True):
    """What differs between the lines of releases that tables name."""

    renames: dict[Name, Name] = {}  # components that go by another name
    variables: dict[str, str] = {}
    links: dict[str, str] = {}
    farms: tuple[Farm, ...] = ()


class Publishing(StoredValue, frozen=True):
    """How the vendor publishes, for `sdkpack catalog`."""

    archives_url: str = ""  # what a manifest's paths start from; may hold `{product}`
    archives_source: Name = "redist"
    platforms: dict[str, Name] = {}  # by the vendor's name
    installer_source: Name = "installer"
    installer_input: Name = "toolkit"
    installers: tuple[InstallerName, ...] = ()
    companion_archives: tuple[InstallerName, ...] = ()  # for each companion that has a `{part}`
    headers: dict[str, str] = {}
    apt_source: Name | None = None
    apt_skip: tuple[str, ...] = ()
    apt_only: tuple[str, ...] = ("*",)
    apt_via: Name | None = None  # fetched by pool path through this source, not from a URL
    apt_version: str = ""  # some package's version must hold this text
    apt_wheels: tuple[Name, ...] = ()  # inputs that the packages lack, taken from the wheels
    wheels: WheelNames | None = None
    conda: CondaNames | None = None


class Recipe(StoredValue, frozen=True):
    format: int
    name: Name
    summary: str
    license: str
    platforms: dict[Name, dict[str, str]]
    components: dict[Name, ComponentRecipe]
    sources: dict[Name, SourceRecipe]
    auto: tuple[Name, ...] = ()  # the sources that `--source auto` tries, in order; default: all
    auto_for_names: tuple[Name, ...] = ()  # the same, for a list of components
    fallback: tuple[Name, ...] = ()  # tried after those, for a degraded result
    full_fallback: tuple[Name, ...] = ()  # tried last; the result is not degraded
    other_companion_sources: tuple[Name, ...] = ()  # for a named one that the usual ones lack
    parts: tuple[PartRule, ...] = ()
    companion_rules: tuple[Rule, ...] = ()  # each applies to every companion
    companion_licenses: tuple[str, ...] = ()
    chips: dict[Name, Chip] = {}
    groups: dict[Name, tuple[Name, ...]] = {}  # one name for several components
    generations: dict[Name, ReleaseEra] = {}  # the last is for a table that names none
    facts: dict[str, str] = {}
    alias: str = ""
    constrains: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    layout: Layout = Layout()
    platform_layouts: dict[Name, Layout] = {}  # each replaces `layout`
    publishing: Publishing = Publishing()
    proof: NodeRules | None = None

    def __post_init__(self) -> None:
        if not self.sources:
            raise ValueError("`sources` is empty")
        for field in ("auto", "auto_for_names", "fallback", "full_fallback"):
            if unknown := set(getattr(self, field)) - self.sources.keys():
                raise ValueError(f"`{field}` names the unknown source {unknown.pop()}")
        if reserved := self.components.keys() & {BASE, *PROFILES}:
            raise ValueError(f"`components.{reserved.pop()}` has a reserved name")
        for name, component in self.components.items():
            for need in (*component.needs, *component.development_needs, *component.needs_one_of):
                if need not in self.components:
                    raise ValueError(f"`components.{name}` needs the unknown component {need}")
            if component.license_texts:
                self.components[name] = _with_license_texts(name, component)
        lists = {f"sources.{name}.rules": source.rules for name, source in self.sources.items()}
        for field, rules in (lists | {"parts": self.parts}).items():
            for index, rule in enumerate(rules):
                if rule.component not in (None, BASE, *self.components):
                    raise ValueError(f"`{field}[{index}].component` is unknown: {rule.component}")


class OldName(StoredValue, frozen=True):
    """A name that means something else in a repack than it does elsewhere."""

    version: Version
    companions: dict[Name, Version] = {}
    companions_from: tuple[Name, ...] = ()
    warning: str = ""


class RepackRecipe(Repack, frozen=True):
    """Another arrangement of an SDK's files. `--sdk NAME-RELEASE` asks for it."""

    format: int
    extends: Name
    before: str = ""  # later releases are refused
    platform: Name | None = None  # the default
    components: tuple[Name, ...] = ()  # in place of the default profile
    companions_before: dict[Name, str] = {}  # bounds the default version
    names: dict[Name, OldName] = {}
