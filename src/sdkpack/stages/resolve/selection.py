"""From a profile and names to the closed set of components, with the reason for each."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdkpack.base.errors import UsageError, some, suggest
from sdkpack.base.text import words
from sdkpack.catalog import Release
from sdkpack.catalog.recipes import PROFILES, ComponentRecipe
from sdkpack.model import Request
from sdkpack.stages.resolve.offer import Offer

DEFAULT_PROFILE = "devel"


@dataclass(frozen=True)
class Wishes:
    profile: str | None
    named: dict[str, str]  # component: the start of a version, or ""
    unwanted: list[str]
    default: bool  # no components were given


@dataclass(frozen=True)
class Choice:
    reason: str
    development: bool
    named: bool = False


def read_wishes(request: Request, release: Release) -> Wishes:
    def components(lists: Sequence[str]) -> list[str]:
        names = (name for word in words(lists) for name in release.recipe.groups.get(word, [word]))
        return [release.generation.renames.get(name, name) for name in names]

    asked = components(request.components)
    profiles = [profile for profile in PROFILES if profile in asked]
    names = [word for word in asked if word not in PROFILES] + components(request.with_)
    named = {name: version.lstrip("=") for name, _, version in (n.partition("=") for n in names)}
    unwanted = components(request.without)
    if both := named.keys() & set(unwanted):
        raise UsageError(f"{some(sorted(both))} is both asked for and left out", "Choose one.")
    profile = profiles[-1] if profiles else None if asked else DEFAULT_PROFILE
    return Wishes(profile, named, unwanted, not asked)


def needs_of(offer: Offer, name: str, development: bool) -> dict[str, str]:
    component = offer.components[name]
    needs = component.needs | (component.development_needs if development else {})
    known = {n: why for n, why in (needs | component.wants).items() if n in offer.components}
    return {need: why for need, why in known.items() if need in needs or offer.has(need)}


def select(offer: Offer, wishes: Wishes) -> tuple[dict[str, Choice], list[str]]:
    """The chosen components, and those of the profile that the source lacks."""
    _check_names(offer, wishes)
    slim = wishes.profile == "runtime" or offer.runtime_only
    repack = offer.release.repack
    listed = repack.components if repack and wishes.default else ()
    roots = {
        name: Choice("asked for", not slim or offer.components[name].profile != "runtime", True)
        for name in sorted(wishes.named)
    }
    lacks = []
    for name, component in offer.components.items():
        usual = name in listed if listed else _in_profile(component, wishes.profile)
        if name in roots or name in wishes.unwanted or not usual:
            continue
        if offer.has(name):
            where = repack.name if repack and listed else f"the profile {wishes.profile}"
            roots[name] = Choice(f"in {where}", not slim)
        elif component.per_chip and offer.chips_of(name):
            raise _wrong_chip(offer, name)
        elif not component.optional:
            lacks.append(name)
    for name, choice in list(roots.items()):
        if not choice.named and roots.keys() & set(offer.components[name].replaced_by):
            del roots[name]
    chosen: dict[str, Choice] = {}
    for name, choice in roots.items():
        closure = _closure(offer, name, choice)
        obstacles = [need for need in closure if need in wishes.unwanted or not offer.has(need)]
        if obstacles and choice.named:
            raise _impossible(offer, name, obstacles[0], closure[obstacles[0]], wishes)
        if obstacles:
            lacks.append(name)
            continue
        for need, found in closure.items():
            first = roots.get(need) or chosen.get(need) or found
            development = found.development or (need in chosen and chosen[need].development)
            chosen[need] = Choice(first.reason, development, first.named)
    for name in chosen:
        if (bases := offer.components[name].needs_one_of) and not chosen.keys() & set(bases):
            raise UsageError(
                f"{name} needs a base of its own version", f"Add one of {some(bases)}."
            )
    if not chosen:
        raise UsageError("no component is left to build", "Leave out fewer of them.")
    return dict(sorted(chosen.items())), lacks


def _wrong_chip(offer: Offer, name: str) -> UsageError:
    problem = (
        f"has no {name} for the chip {offer.chip}" if offer.chip else f"needs --chip for {name}"
    )
    return UsageError(
        f"{offer.release.id} {problem}", f"Its chips: {some(offer.chips_of(name), 30)}."
    )


def _in_profile(component: ComponentRecipe, profile: str | None) -> bool:
    if profile is None or component.on_request:
        return False
    return PROFILES.index(component.profile) <= PROFILES.index(profile)


def _closure(offer: Offer, root: str, choice: Choice) -> dict[str, Choice]:
    found, pending = {root: choice}, [root]
    for name in pending:
        for need, why in needs_of(offer, name, choice.development).items():
            if need not in found:
                found[need] = Choice(f"needed by {name} ({why})", choice.development)
                pending.append(need)
    return found


def _check_names(offer: Offer, wishes: Wishes) -> None:
    recipe = offer.release.recipe
    for name in (*wishes.named, *wishes.unwanted):
        if name not in recipe.components and name not in offer.components:
            raise UsageError(
                f"unknown component {name!r}", suggest(name, [*offer.components, *PROFILES])
            )
    for name, version in wishes.named.items():
        if name not in offer.components:
            raise UsageError(
                f"{offer.release.id} has no {name} for {offer.platform}",
                recipe.components[name].elsewhere or f"See `sdkpack show {offer.release.id}`.",
            )
        if version and not offer.components[name].companion:
            raise UsageError(
                f"{name} has the version of the SDK", f"Write {name}, with no version."
            )


def _impossible(offer: Offer, name: str, obstacle: str, why: Choice, wishes: Wishes) -> UsageError:
    if obstacle not in wishes.unwanted and offer.chips_of(obstacle):
        return _wrong_chip(offer, obstacle)
    if obstacle in wishes.unwanted:
        return UsageError(
            f"cannot leave out {obstacle}: it is {why.reason}", f"Keep it, or drop {name}."
        )
    if companion := offer.components[obstacle].companion:
        return UsageError(
            f"the tables have no {obstacle} that fits {offer.release.id} on {offer.platform}",
            f"Leave it out, or add one with `sdkpack catalog --sdk {companion.table}-VERSION`.",
        )
    return UsageError(
        f"the source {offer.source} has no {obstacle} for {offer.release.id} on {offer.platform}"
        + (f"; it is {why.reason}" if obstacle != name else ""),
        f"`sdkpack show {offer.release.id}` lists the sources of each component.",
    )
