"""Recipes: what sdkpack decides about an SDK. One file each, `recipes/SDK.toml`."""

from typing import Literal, get_args

from sdkpack.model.documents import Name, Record
from sdkpack.model.layout import BASE, Layout, Rule

FORMAT = 1

Profile = Literal["runtime", "devel", "all"]
PROFILES: tuple[str, ...] = get_args(Profile)


class Companion(Record, frozen=True):
    table: Name
    variant: str


class ComponentRecipe(Record, frozen=True):
    summary: str
    profile: Profile = "devel"  # the smallest profile that has it
    since: str = ""
    before: str = ""
    essential: bool = False
    optional: bool = False  # its absence is not worth a word
    needs: dict[Name, str] = {}  # name: why
    development_needs: dict[Name, str] = {}
    required: tuple[str, ...] = ()
    pkgconfig: tuple[str, ...] = ()
    companion: Companion | None = None
    license: str | None = None


class Source(Record, frozen=True):
    summary: str
    rules: tuple[Rule, ...]
    licenses: tuple[str, ...] = ()
    caveat: str = ""


class Recipe(Record, frozen=True):
    format: int
    name: Name
    summary: str
    license: str
    auto: tuple[Name, ...]  # the sources that `--source auto` tries, in order
    platforms: dict[Name, dict[str, str]]
    components: dict[Name, ComponentRecipe]
    sources: dict[Name, Source]
    alias: str = ""
    constrains: tuple[str, ...] = ()
    variables: dict[str, str] = {}
    layout: Layout = Layout()

    def __post_init__(self) -> None:
        if not self.auto or set(self.auto) - self.sources.keys():
            raise ValueError("`auto` must name at least one of `sources`, and nothing else")
        if reserved := self.components.keys() & {BASE, *PROFILES}:
            raise ValueError(f"`components.{reserved.pop()}` has a reserved name")
        for name, component in self.components.items():
            for need in (*component.needs, *component.development_needs):
                if need not in self.components:
                    raise ValueError(f"`components.{name}` needs the unknown component {need}")
        for name, source in self.sources.items():
            for index, rule in enumerate(source.rules):
                if rule.component not in (None, BASE, *self.components):
                    raise ValueError(
                        f"`sources.{name}.rules[{index}].component` is unknown: {rule.component}"
                    )
