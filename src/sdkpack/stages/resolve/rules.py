"""A recipe's rules for one source, as plain rules about the files that the source has.

Where those files are system packages, each becomes a component, with its dependencies.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from sdkpack.base.patterns import matches
from sdkpack.catalog import Release
from sdkpack.catalog.recipes import ComponentRecipe, PartPlace, PartRule
from sdkpack.catalog.tables import File
from sdkpack.model.rules import Rule


def rules_for(
    release: Release, platform: str, source: str, inputs: Sequence[str], companions: Sequence[str]
) -> list[Rule]:
    """In order: the companions' rules, the source's own, and those of the parts that it holds."""
    recipe = release.recipe
    version = release.version
    rules = []
    for name in companions:
        companion = recipe.components[name].companion
        for rule in (companion and companion.rules) or recipe.companion_rules:
            inputs_meant = f"{name}{{,-*}}" if rule.input == "*" else rule.input
            if rule.applies(version, platform):
                rules.append(_plain(rule, inputs_meant, rule.folder, rule.component and name))
    suffixes = recipe.sources[source].package_suffixes
    for rule in recipe.sources[source].rules:
        if not rule.applies(version, platform):
            continue
        if suffixes and rule.component:  # it means each package's own
            rules += [_plain(rule, n, rule.folder, component_of(n, suffixes)) for n in inputs]
        else:
            rules.append(_plain(rule, rule.input, rule.folder, rule.component))
    # A part that turns up before or after its component's time is left to the later rules.
    untimely = {name for name, item in recipe.components.items() if not item.covers(version)}
    parts = [
        r for r in recipe.parts if r.applies(version, platform) and r.component not in untimely
    ]
    for place in recipe.sources[source].parts:
        if place.applies(version, platform):
            rules += _placed(place, parts, inputs)
    return rules


def _plain(rule: Rule, input_name: str, folder: str, component: str | None) -> Rule:
    return Rule(
        input=input_name,
        folder=folder,
        only=rule.only,
        to=rule.to,
        component=component,
        why=rule.why,
        general=rule.general,
    )


def unknown_inputs(inputs: Iterable[str], rules: Sequence[Rule]) -> list[str]:
    """Those that no rule takes anything from, and that none leaves out for a reason."""
    known = tuple(r.input for r in rules if r.component or (r.why and not r.only))
    return sorted({name for name in inputs if not matches(name, known)})


def _placed(place: PartPlace, parts: Sequence[PartRule], inputs: Sequence[str]) -> Iterator[Rule]:
    for name in inputs:
        for rule in parts:
            if not matches(name, (place.input.replace("{part}", rule.part),)):
                continue
            top = place.folder.replace("{part}", rule.part)
            yield _plain(rule, name, f"{top}/{rule.folder}".strip("/"), rule.component)
            # Later rules could never fit, and would have this file fetched for their components.
            if "{part}" in place.input and not (rule.only or rule.folder):
                break


def component_of(package: str, suffixes: Sequence[str]) -> str:
    return next((package.removesuffix(s) for s in suffixes if package.endswith(s)), package)


def package_components(
    files: Sequence[File], described: Mapping[str, ComponentRecipe], suffixes: Sequence[str]
) -> dict[str, ComponentRecipe]:
    """`described` is what the recipe says of some. The others are in no profile."""
    found: dict[str, ComponentRecipe] = {}
    packages = {file.input for file in files}
    for file in files:
        name = component_of(file.input, suffixes)
        plain = ComponentRecipe(summary=f"the package {name}", on_request=True)
        component = found.get(name) or described.get(name, plain)
        others = {component_of(need, suffixes) for need in file.needs if need in packages} - {name}
        field = "development_needs" if is_for_development(file, packages, suffixes) else "needs"
        needs = dict.fromkeys(sorted(others), "its package depends on it")
        found[name] = msgspec.structs.replace(
            component, **{field: needs | getattr(component, field)}
        )
    return found


def is_for_development(file: File, packages: Collection[str], suffixes: Sequence[str]) -> bool:
    """Whether it has the headers of another package."""
    name = component_of(file.input, suffixes)
    return file.input != name and name in packages
