"""From a profile and names to the closed set of components, with the reason for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sdkpack.base.errors import UsageError, some, suggest
from sdkpack.base.text import words
from sdkpack.catalog import Release
from sdkpack.catalog.recipes import PROFILES, ComponentRecipe
from sdkpack.model import Request
from sdkpack.stages.resolve.availability import Availability

DEFAULT_PROFILE = "devel"


@dataclass(frozen=True)
class ComponentRequest:
    profile: str | None
    named: dict[str, str]  # component: the start of a version, or ""
    unwanted: list[str]
    default: bool  # no components were given
    oldest: dict[str, str] = field(default_factory=dict)  # the versions of companions that will do
    slim: set[str] = field(default_factory=set)  # named, but without their headers


@dataclass(frozen=True)
class ChosenComponent:
    reason: str
    development: bool
    named: bool = False


def requested_components(request: Request, release: Release) -> ComponentRequest:
    def components(lists: Sequence[str]) -> list[str]:
        names = (name for word in words(lists) for name in release.recipe.groups.get(word, [word]))
        return [release.era.renames.get(name, name) for name in names]

    asked = components(request.components)
    profiles = [profile for profile in PROFILES if profile in asked]
    names = [word for word in asked if word not in PROFILES] + components(request.with_)
    named = {name: version.lstrip("=") for name, _, version in (n.partition("=") for n in names)}
    unwanted = components(request.without)
    if both := named.keys() & set(unwanted):
        raise UsageError(f"{some(sorted(both))} is both asked for and left out", "Choose one.")
    profile = profiles[-1] if profiles else None if asked else DEFAULT_PROFILE
    return ComponentRequest(profile, named, unwanted, not asked)


def needs_of(available: Availability, name: str, development: bool) -> dict[str, str]:
    component = available.components[name]
    needs = component.needs | (component.development_needs if development else {})
    known = {n: why for n, why in (needs | component.wants).items() if n in available.components}
    return {need: why for need, why in known.items() if need in needs or available.has(need)}


def select(
    available: Availability, requested: ComponentRequest
) -> tuple[dict[str, ChosenComponent], list[str]]:
    """The chosen components, and those of the profile that the source lacks."""
    _check_names(available, requested)
    slim = requested.profile == "runtime" or available.runtime_only
    repack = available.release.repack
    listed = repack.components if repack and requested.default else ()
    roots = {}
    for name in sorted(requested.named):
        is_slim = name in requested.slim or (
            slim and available.components[name].profile == "runtime"
        )
        roots[name] = ChosenComponent("asked for", not is_slim, True)
    lacks = []
    for name, component in available.components.items():
        usual = name in listed if listed else _in_profile(component, requested.profile)
        if name in roots or name in requested.unwanted or not usual:
            continue
        if available.has(name):
            where = repack.name if repack and listed else f"the profile {requested.profile}"
            roots[name] = ChosenComponent(f"in {where}", not slim)
        elif component.per_chip and available.chips_of(name):
            raise _wrong_chip(available, name)
        elif not component.optional:
            lacks.append(name)
    for name, choice in list(roots.items()):
        if not choice.named and roots.keys() & set(available.components[name].replaced_by):
            del roots[name]
    chosen: dict[str, ChosenComponent] = {}
    for name, choice in roots.items():
        closure = _closure(available, name, choice)
        obstacles = [
            need for need in closure if need in requested.unwanted or not available.has(need)
        ]
        if obstacles and choice.named:
            raise _impossible(available, name, obstacles[0], closure[obstacles[0]], requested)
        if obstacles:
            lacks.append(name)
            continue
        for need, found in closure.items():
            first = roots.get(need) or chosen.get(need) or found
            development = found.development or (need in chosen and chosen[need].development)
            chosen[need] = ChosenComponent(first.reason, development, first.named)
    for name in chosen:
        if (bases := available.components[name].needs_one_of) and not chosen.keys() & set(bases):
            raise UsageError(
                f"{name} needs a base of its own version", f"Add one of {some(bases)}."
            )
    if not chosen:
        raise UsageError("no component is left to build", "Leave out fewer of them.")
    return dict(sorted(chosen.items())), lacks


def _wrong_chip(available: Availability, name: str) -> UsageError:
    problem = (
        f"has no {name} for the chip {available.chip}"
        if available.chip
        else f"needs --chip for {name}"
    )
    return UsageError(
        f"{available.release.id} {problem}", f"Its chips: {some(available.chips_of(name), 30)}."
    )


def _in_profile(component: ComponentRecipe, profile: str | None) -> bool:
    if profile is None or component.on_request:
        return False
    return PROFILES.index(component.profile) <= PROFILES.index(profile)


def _closure(
    available: Availability, root: str, choice: ChosenComponent
) -> dict[str, ChosenComponent]:
    found = {root: choice}
    pending = [root]
    for name in pending:
        for need, why in needs_of(available, name, choice.development).items():
            if need not in found:
                found[need] = ChosenComponent(f"needed by {name} ({why})", choice.development)
                pending.append(need)
    return found


def _check_names(available: Availability, requested: ComponentRequest) -> None:
    recipe = available.release.recipe
    for name in (*requested.named, *requested.unwanted):
        if name not in recipe.components and name not in available.components:
            raise UsageError(
                f"unknown component {name!r}", suggest(name, [*available.components, *PROFILES])
            )
    for name, version in requested.named.items():
        if name not in available.components:
            raise UsageError(
                f"{available.release.id} has no {name} for {available.platform}",
                recipe.components[name].elsewhere or f"See `sdkpack show {available.release.id}`.",
            )
        if version and not available.components[name].companion:
            raise UsageError(
                f"{name} has the version of the SDK", f"Write {name}, with no version."
            )


def _impossible(
    available: Availability,
    name: str,
    obstacle: str,
    why: ChosenComponent,
    requested: ComponentRequest,
) -> UsageError:
    if obstacle not in requested.unwanted and available.chips_of(obstacle):
        return _wrong_chip(available, obstacle)
    if obstacle in requested.unwanted:
        return UsageError(
            f"cannot leave out {obstacle}: it is {why.reason}", f"Keep it, or drop {name}."
        )
    place = f"{available.release.id} on {available.platform}"
    if companion := available.components[obstacle].companion:
        return UsageError(
            f"the tables have no {obstacle} that fits {place}",
            f"Leave it out, or add one with `sdkpack catalog --sdk {companion.table}-VERSION`.",
        )
    return UsageError(
        f"the source {available.source} has no {obstacle} for {place}"
        + (f"; it is {why.reason}" if obstacle != name else ""),
        f"`sdkpack show {available.release.id}` lists the sources of each component.",
    )
