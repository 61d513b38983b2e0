"""Emit: a sink for each format, which leaves finished files in the work folder."""

from sdkpack import plugins
from sdkpack.model import Emitter, Plan
from sdkpack.model.plan import BACKENDS


def emitters_for(plan: Plan) -> dict[str, type[Emitter]]:
    """By format, each after those that it is made from."""
    found: dict[str, type[Emitter]] = {}

    def add(name: str) -> None:
        other_backend = name == "conda" and plan.backend != BACKENDS[0]
        kind = plugins.one("emitters", plan.backend if other_backend else name).for_plan(plan)
        for base in kind.made_from(plan):
            add(base)
        found[name] = kind

    for name in plan.formats:
        add(name)
    return found
