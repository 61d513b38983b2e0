"""Resolves an application, and reads as few of its wheels as will tell what it needs."""

from collections.abc import Sequence
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.paths import is_windows
from sdkpack.base.text import words
from sdkpack.catalog.frameworks import FORMAT, FrameworkTable
from sdkpack.model import Request, UsageError
from sdkpack.model.application import WHEELHOUSE
from sdkpack.model.distributions import Distribution
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.application.targets import TargetSearch, glibc_named
from sdkpack.pipeline.application.wheels import WheelSet
from sdkpack.pipeline.site import Site
from sdkpack.stages.resolve.claims import Claims
from sdkpack.stages.resolve.needs import ApplicationNeeds, needs_from
from sdkpack.stages.wheels import ApplicationFile
from sdkpack.stages.wheels.requirements import BUILD_ITS_WHEEL
from sdkpack.stages.wheels.target import WheelTarget


class ApplicationAnalysis:
    def __init__(self, request: Request, site: Site, is_dry_run: bool) -> None:
        self._request = request
        self._site = site
        self.is_dry_run = is_dry_run
        self.platform = platform_named(request.platform)
        formats = words(request.formats)
        self.only_wheels = formats == [WHEELHOUSE]
        self.is_carried = bool(request.app) and not self.only_wheels
        self.pins_wheels = bool(request.app) or WHEELHOUSE in formats
        self._refuse_impossible()
        try:
            path = Path(request.app or str(request.for_))
            self.file = ApplicationFile(path, site.settings, request.preferences)
            self.target, self.packages = self._resolve()
        except UsageError as error:
            if self.pins_wheels or BUILD_ITS_WHEEL not in error.hint:
                raise
            way_on = "To get the toolkit that builds it, leave it out of the file for now."
            raise UsageError(error.message, f"{way_on} {error.hint}") from error
        self.wheels = WheelSet(self.file, self.packages, self.target, site)
        self.needs = self._find_needs() or self._without_needs()

    def _refuse_impossible(self) -> None:
        if self._request.for_ and self._request.app:
            raise UsageError("--for and --app are both given", "--app does all that --for does.")
        if self.is_carried and is_windows(self.platform):
            raise UsageError(
                f"--app carries no Python for {self.platform}",
                "Use --for with --format zip,wheelhouse, and bring Python by another route.",
            )

    def _resolve(self) -> tuple[WheelTarget, Sequence[Distribution]]:
        file, request = self.file, self._request
        glibc = glibc_named(request.glibc)
        if file.installed and not self.pins_wheels:
            return WheelTarget(self.platform, file.python, glibc), file.installed
        file.require_logins()
        search = TargetSearch(file, self._site.catalog, self.platform, self.is_carried)
        # Where no wheel is carried, the glibc only decides which versions are looked at.
        may_raise_glibc = not self.pins_wheels and not request.glibc
        target, wheels = search.resolve(request.python, glibc, may_raise_glibc)
        count = f"{len(wheels)} wheels" if len(wheels) != 1 else "one wheel"
        self._site.reporter.note(f"Resolved {file.path} to {count} for {target.title}")
        if not request.glibc and (older := search.passed_over(target, wheels)):
            self._site.reporter.warn(
                f"to fit glibc {target.glibc}, {some(older, 4)}. If the target has a newer one, "
                "say so with --glibc"
            )
        return target, wheels

    def _claims(self) -> Claims:
        tables = self._site.catalog.frameworks
        return Claims(self.packages, self.platform, tables, self.wheels.linkages)

    def _needs_so_far(self) -> ApplicationNeeds | None:
        """Refuses a conflict that the user has not decided."""
        if (needs := needs_from(self._claims(), self._site.catalog)) is None:
            return None
        decided = {word.partition("=")[0] for word in words(self._request.with_) if "=" in word}
        if self._request.sdk:
            decided.add(needs.sdk)
        for name, conflict in needs.conflicts.items():
            if name not in decided:
                raise UsageError(conflict, "Require another version or build of one of the two.")
        return needs

    def _find_needs(self) -> ApplicationNeeds | None:
        claims = self._claims()
        doubtful = claims.undecided(other_feeds=True)
        unread = self.wheels.read_at_hand([*doubtful, *claims.worth_reading()])
        decisive = claims.undecided(other_feeds=self.file.names_indexes)
        self.wheels.read([package for package in unread if package in decisive])
        needs = self._needs_so_far()
        # A framework's wheel is large, so a doubt alone is no reason to download it.
        skipped = decisive if self.pins_wheels else doubtful
        unread = [package for package in unread if package not in skipped]
        if not self.is_dry_run:
            self.wheels.read(unread)
            return self._needs_so_far()
        unread.sort(key=lambda package: package.size or 0, reverse=True)
        while unread and not (needs and needs.release):
            self.wheels.read([unread.pop()])
            needs = self._needs_so_far()
        if unread:
            names = some(sorted(package.name for package in unread), 4)
            self._site.reporter.note(f"A build will also read {names}, which may need more")
        return needs

    def _without_needs(self) -> ApplicationNeeds:
        problem = f"{self.file.path} uses no GPU or NPU toolkit on {self.platform}"
        if not self._request.sdk:
            if for_cpu := [package.title for package in self._claims().frameworks()]:
                raise UsageError(
                    f"{problem}: this {some(for_cpu)} is a build for the CPU",
                    "Require a build for a device, from the index that has one for this platform.",
                )
            raise UsageError(
                f"{problem}: none of its packages is a framework's build for one, or links to "
                f"one ({some(package.title for package in self.packages)})",
                "Require a build for a device, such as jax[cuda13]. If it opens a toolkit's "
                "libraries while it runs, name that with --sdk and --components.",
            )
        catalog = self._site.catalog
        sdk = catalog.matching(self._request.sdk)[0].recipe.name
        table = catalog.frameworks.get(sdk, FrameworkTable(FORMAT))
        remark = f"{problem}, as far as sdkpack can tell"
        return ApplicationNeeds(sdk, table, [], reason="--sdk", remarks=[remark])
