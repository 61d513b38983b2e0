"""The rule that places an input's members, and the conditions under which it holds."""

import msgspec

from sdkpack.base.patterns import matches
from sdkpack.base.versions import is_within
from sdkpack.model.documents import Name, StoredValue


class Conditional(StoredValue, frozen=True):
    """Something that holds only for some releases or platforms."""

    since: str = ""
    before: str = ""
    platform: str = "*"

    def covers(self, version: str) -> bool:
        return is_within(version, self.since, self.before)

    def applies(self, version: str, platform: str) -> bool:
        return self.covers(version) and matches(platform, (self.platform,))


class Rule(Conditional, frozen=True):
    """Takes the members below a folder into a component. The first rule that fits decides."""

    folder: str = msgspec.field(name="from", default="")
    only: tuple[str, ...] = ()
    to: str = ""
    component: Name | None = None  # none: leave these members out
    input: str = "*"
    why: str = ""  # they are left out
    general: bool = False  # for parts that nobody has seen, which must never stop a build
