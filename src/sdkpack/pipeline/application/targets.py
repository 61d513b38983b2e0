"""Which Python and glibc an application is resolved for, and what to say if none will do."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from sdkpack.base.errors import errors_about, some
from sdkpack.base.paths import is_windows
from sdkpack.base.versions import version_key
from sdkpack.catalog import Catalog
from sdkpack.model import UsageError
from sdkpack.model.application import minor_version
from sdkpack.model.distributions import Distribution
from sdkpack.stages.wheels import ApplicationFile
from sdkpack.stages.wheels.target import GLIBCS, NoWheelsError, WheelTarget

PYTHON_TABLE = "cpython"
DEFAULT_GLIBC = "2.28"
_WRONG_PYTHON = re.compile(r"Python (ABI|implementation|version)|requested Python")
# Those for which most projects have wheels come first.
_USUAL_PYTHONS = ("3.12", "3.11", "3.13", "3.10")


def glibc_named(text: str | None) -> str:
    glibc = (text or DEFAULT_GLIBC).strip()
    if not re.fullmatch(r"2\.\d\d", glibc) or version_key(glibc) < version_key(GLIBCS[0]):
        raise UsageError(
            f"impossible glibc {text!r}",
            f"Give the version that `ldd --version` prints on the target, from {GLIBCS[0]} up.",
        )
    return glibc


def carried_pythons(catalog: Catalog, platform: str, start: str) -> Iterator[str]:
    """The full versions in the tables that start so, the newest first."""
    for version in reversed(catalog.versions(PYTHON_TABLE)):
        is_meant = not start or f"{version}.".startswith(f"{start}.")
        if is_meant and catalog.table(PYTHON_TABLE, version).find("conda", platform):
            yield version


class TargetSearch:
    def __init__(
        self, file: ApplicationFile, catalog: Catalog, platform: str, is_carried: bool
    ) -> None:
        self._file = file
        self._catalog = catalog
        self._platform = platform
        self._is_carried = is_carried

    def resolve(
        self, python: str | None, glibc: str, may_raise_glibc: bool
    ) -> tuple[WheelTarget, list[Distribution]]:
        named = self._named(python) or self._file.python
        minors = [named] if named else self._fitting_minors()
        failures = []
        for minor in minors:
            target = WheelTarget(self._platform, self._full_version(minor), glibc)
            try:
                return target, self._file.wheels(target)
            except NoWheelsError as error:
                failures.append((target, error))
        newer = (self._with_newer_glibc(target) for target, _ in failures)
        if (found := next(filter(None, newer), None)) and may_raise_glibc:
            return found
        # A Python that it has no wheels for at all says least about the cause.
        target, failure = min(
            failures, key=lambda item: bool(_WRONG_PYTHON.search(item[1].message))
        )
        hint = failure.hint
        if found:
            glibc = found[0].glibc
            hint = f"It has them for glibc {glibc}. If the target has that, pass --glibc {glibc}."
        elif named and (other := self._other_python(target)):
            hint = f"It has them for Python {other}: pass --python {other}."
        raise UsageError(
            f"{self._file.path} has no set of wheels for {target.title}: {failure.message}", hint
        )

    def passed_over(self, target: WheelTarget, wheels: Sequence[Distribution]) -> list[str]:
        """The required packages that would be newer on the newest glibc."""
        if not self._file.has_loose_requirements or is_windows(self._platform):
            return []
        _, others = self._attempt(replace(target, glibc=GLIBCS[-1])) or (target, [])
        ours = {wheel.name: wheel.version for wheel in wheels if wheel.name in self._file.required}
        return [
            f"{other.name} is {ours[other.name]}, not {other.version}"
            for other in others
            if other.name in ours and Version(other.version) > Version(ours[other.name])
        ]

    def _named(self, python: str | None) -> str:
        if python is not None and not re.fullmatch(r"3\.([89]|\d\d)(\.\d+)?", python.strip()):
            raise UsageError(f"impossible Python {python!r}", "Write it as 3.12, from 3.8 up.")
        return (python or "").strip()

    def _full_version(self, start: str) -> str:
        if version := next(carried_pythons(self._catalog, self._platform, start), None):
            return version
        if self._is_carried:
            known = some(carried_pythons(self._catalog, self._platform, ""), 20)
            raise UsageError(
                f"no table pins a Python {start} for {self._platform}",
                f"The tables have {known}. With --for, any will do.",
            )
        newest = next(carried_pythons(self._catalog, "linux-64", start), None)
        return newest or ".".join([*start.split("."), "0"][:3])

    def _fitting_minors(self) -> list[str]:
        known = map(minor_version, reversed(self._catalog.versions(PYTHON_TABLE)))
        own_first = filter(None, (self._file.usual_python, *_USUAL_PYTHONS, *known))
        minors = list(dict.fromkeys(own_first))
        if self._is_carried:
            minors = [m for m in minors if any(carried_pythons(self._catalog, self._platform, m))]
        with suppress(InvalidWheelFilename):
            tags = parse_wheel_filename(self._file.path.name)[3]
            own = {f"3.{tag.abi[3:]}" for tag in tags if re.fullmatch(r"cp3\d+", tag.abi)}
            minors = sorted(own) or minors
        with errors_about(self._file.path):
            try:
                allowed = SpecifierSet(self._file.requires_python)
            except InvalidSpecifier as error:
                raise UsageError(f"requires-python: {error}", "Correct it.") from None
        fitting = [minor for minor in minors if self._full_version(minor) in allowed]
        return fitting or minors[:1] or list(_USUAL_PYTHONS[:1])

    def _attempt(self, target: WheelTarget) -> tuple[WheelTarget, list[Distribution]] | None:
        with suppress(NoWheelsError):
            return target, self._file.wheels(target)
        return None

    def _with_newer_glibc(
        self, target: WheelTarget
    ) -> tuple[WheelTarget, list[Distribution]] | None:
        newer = [glibc for glibc in GLIBCS if version_key(glibc) > version_key(target.glibc)]
        if is_windows(self._platform) or not newer:
            return None
        if not self._attempt(replace(target, glibc=newer[-1])):
            return None
        return next(filter(None, (self._attempt(replace(target, glibc=g)) for g in newer)), None)

    def _other_python(self, target: WheelTarget) -> str | None:
        for minor in self._fitting_minors():
            if self._attempt(replace(target, python=self._full_version(minor))):
                return minor
        return None
