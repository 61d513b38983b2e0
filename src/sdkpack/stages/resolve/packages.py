"""Sources whose files are system packages: each becomes a component, with its dependencies."""

from collections.abc import Collection, Mapping, Sequence

import msgspec

from sdkpack.catalog.recipes import ComponentRecipe
from sdkpack.catalog.tables import File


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
    return file.input != (name := component_of(file.input, suffixes)) and name in packages
