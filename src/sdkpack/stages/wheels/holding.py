"""Resolving again with as many packages as possible at their locked versions.

They go in as constraints. uv's own preferences take a version from the first index that has it,
and then fail or move on if that one has no wheel for the target.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sdkpack.model.plan import Preferences
from sdkpack.stages.wheels.target import NoWheelsError

Pylock = dict[str, Any]


def resolve_holding(resolve: Callable[[Sequence[str]], Pylock], wishes: Preferences) -> Pylock:
    """`resolve` takes further constraints."""
    document = resolve([])
    newest = {item["name"]: item.get("version") for item in document["packages"]}
    # What is to be updated comes first, even if others must move with it.
    accepted = _pins({name: newest[name] for name in wishes.newest if newest.get(name)})
    moved = {name: held for name, held in wishes.packages.items() if newest.get(name) != held}
    pending = [_pins(moved)] if moved else []
    while pending:
        group = pending.pop()
        try:
            document = resolve([*accepted, *group])
            accepted += group
        except NoWheelsError:
            if half := len(group) // 2:
                pending += (group[half:], group[:half])
    return document


def _pins(versions: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in versions.items()]
