"""`--for` and `--app`: from an application's file to the locks that could serve it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from sdkpack.base.errors import some
from sdkpack.base.host import host_platform
from sdkpack.base.paths import is_windows
from sdkpack.base.text import words
from sdkpack.catalog import Release
from sdkpack.catalog.frameworks import FrameworkTable
from sdkpack.model import Blob, Lock, Request, UsageError
from sdkpack.model.application import PYTHON, WHEELHOUSE, minor_version
from sdkpack.model.distributions import Distribution
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.application.targets import PYTHON_TABLE, TargetSearch, glibc_named
from sdkpack.pipeline.application.warnings import shortcomings
from sdkpack.pipeline.application.wheels import WheelSet
from sdkpack.pipeline.given import GivenFiles
from sdkpack.pipeline.releases import candidates_of, marked
from sdkpack.pipeline.site import Site
from sdkpack.stages.resolve.application import (
    ApplicationFiles,
    default_components,
    resolve_application,
)
from sdkpack.stages.resolve.availability import Candidate
from sdkpack.stages.resolve.claims import Claims
from sdkpack.stages.resolve.nearest import nearest_candidates, nearest_releases, wanted_release
from sdkpack.stages.resolve.needs import ApplicationNeeds, needs_from
from sdkpack.stages.wheels import ApplicationFile
from sdkpack.stages.wheels.target import WheelTarget

_WHEELS_SOURCE = "wheels"


class ApplicationChoice:
    """Making one resolves the application, and reads as few of its wheels as it can."""

    def __init__(self, request: Request, given: GivenFiles, site: Site, is_dry_run: bool) -> None:
        self._platform = platform_named(request.platform)
        self._request = request = dataclasses.replace(request, platform=self._platform)
        self._given = given
        self._site = site
        self._is_dry_run = is_dry_run
        formats = words(request.formats)
        self._only_wheels = formats == [WHEELHOUSE]
        self._is_carried = bool(request.app) and not self._only_wheels
        self._pins_wheels = bool(request.app) or WHEELHOUSE in formats
        self._refuse_impossible()
        self._file = ApplicationFile(Path(request.app or str(request.for_)), site.settings)
        self._target, self._packages = self._resolve()
        self._wheels = WheelSet(self._file, self._packages, self._target, site)
        self._needs = self._find_needs()

    def locks(self) -> tuple[Lock, dict[str, Callable[[], Lock]]]:
        """The nearest that the tables can give, and what each other source has in its place."""
        candidates = self._candidates()
        lock = self._lock_among(candidates)
        if self._pins_wheels and not self._is_dry_run:
            self._wheels.find_in_indexes(self._packages)
            if self._wheels.pin():
                lock = self._lock_among(candidates)
        self._tell(lock, candidates)
        by_source: dict[str, list[Candidate]] = {}
        for candidate in candidates:
            if candidate.source != lock.source:
                by_source.setdefault(candidate.source, []).append(candidate)
        return lock, {name: partial(self._lock_among, own) for name, own in by_source.items()}

    def _refuse_impossible(self) -> None:
        request = self._request
        if request.for_ and request.app:
            raise UsageError(
                "--for and --app name two applications", "--app does all that --for does."
            )
        if self._is_carried and is_windows(self._platform):
            raise UsageError(
                f"--app carries no Python for {self._platform}",
                "Use --for with --format zip,wheelhouse, and bring Python by another route.",
            )

    def _resolve(self) -> tuple[WheelTarget, Sequence[Distribution]]:
        file, request = self._file, self._request
        glibc = glibc_named(request.glibc)
        if file.installed and not self._pins_wheels:
            return WheelTarget(self._platform, file.python, glibc), file.installed
        search = TargetSearch(file, self._site.catalog, self._platform, self._is_carried)
        # Where no wheel is carried, the glibc only decides which versions are looked at.
        may_raise_glibc = not self._pins_wheels and not request.glibc
        target, wheels = search.resolve(request.python, glibc, may_raise_glibc)
        self._site.reporter.note(f"Resolved {file.path} to {len(wheels)} wheels for {target.title}")
        return target, wheels

    def _claims(self) -> Claims:
        tables = self._site.catalog.frameworks
        return Claims(self._packages, self._platform, tables, self._wheels.linkages)

    def _needs_so_far(self) -> ApplicationNeeds | None:
        needs = needs_from(self._claims(), self._site.catalog)
        request = self._request
        pinned = {word.partition("=")[0] for word in words(request.with_) if "=" in word}
        for name, conflict in needs.conflicts.items() if needs else ():
            if needs and name == needs.sdk and not request.sdk:
                raise UsageError(conflict, "Change one of them to a build for the other's version.")
            if needs and name != needs.sdk and name not in pinned:
                raise UsageError(
                    conflict, "Change one of them to a version that takes the other's."
                )
        return needs

    def _find_needs(self) -> ApplicationNeeds:
        wheels = self._wheels
        claims = self._claims()
        undecided = claims.undecided(other_feeds=True)
        unread = wheels.read_at_hand([*undecided, *claims.unknown_binaries()])
        decisive = [p for p in claims.undecided(self._file.names_indexes) if p in unread]
        wheels.read(decisive)
        needs = self._needs_so_far()
        unread = [
            p for p in unread if p not in decisive and (self._is_carried or p not in undecided)
        ]
        if not self._is_dry_run:
            wheels.read(unread)
            needs = self._needs_so_far()
            unread = []
        unread.sort(key=lambda package: package.size or 0, reverse=True)
        while unread and not (needs and needs.release):
            wheels.read([unread.pop()])
            needs = self._needs_so_far()
        if unread:
            names = some(sorted(package.name for package in unread))
            self._site.reporter.note(
                f"A build also reads what {names} link to, and may add to this"
            )
        return needs or self._without_needs()

    def _without_needs(self) -> ApplicationNeeds:
        problem = f"{self._file.path} uses no GPU or NPU toolkit on {self._platform}"
        if not self._request.sdk:
            raise UsageError(
                f"{problem}: none of its packages is a known framework's build for one, or links "
                f"to one ({some(package.title for package in self._packages)})",
                "Require a build for a device, such as jax[cuda13]. If it opens a toolkit's "
                "libraries while it runs, name that with --sdk and --components.",
            )
        sdk = self._site.catalog.matching(self._request.sdk)[0].recipe.name
        table = self._site.catalog.frameworks.get(sdk, FrameworkTable(1))
        return ApplicationNeeds(sdk, table, [], reason="--sdk", remarks=[f"{problem}, it seems"])

    def _defaults(self, release: Release) -> dict[str, str]:
        needs = self._needs
        if self._only_wheels:
            return {}
        if release.recipe.name != needs.sdk or not needs.claims:
            components = release.recipe.components.items()
            usual = [n for n, c in components if c.profile == "runtime" and c.essential]
            return dict.fromkeys(usual, "--sdk")
        found = default_components(needs, self._is_carried)
        known = release.recipe.components
        return {
            name: reason
            for name, reason in found.items()
            if name not in known or known[name].applies(release.version, self._platform)
        }

    def _candidates(self) -> list[Candidate]:
        request, needs, catalog = self._request, self._needs, self._site.catalog
        if (
            request.sdk
            or self._given.pins_of_named_files()
            or self._given.pins_by_name(self._platform)
        ):
            names = request.components or ["none"]  # so that sources are tried as for a list
            asked = dataclasses.replace(request, components=names)
            filled, candidates = candidates_of(asked, self._given, self._site)
            self._request = dataclasses.replace(filled, components=request.components)
            return candidates
        if not needs.release:
            raise UsageError(
                f"nothing tells which release of {needs.sdk} it needs: {needs.reason}",
                "Name the release with --sdk, or add the version to a table; see "
                "docs/applications.md.",
            )
        named = {*words(request.components), *words(request.with_)}
        wanted = named | set(default_components(needs, self._is_carried))
        if self._only_wheels or not wanted:
            return [Candidate(self._release_of_wheels(), _WHEELS_SOURCE)]
        compiles = not wanted.isdisjoint((*needs.table.compiler, "devel", "all"))
        source = "installer" if request.installers else request.source.strip().lower()
        if found := nearest_candidates(catalog, needs, self._platform, source, compiles):
            return found
        where = self._platform if source == "auto" else f"{self._platform} from {source}"
        raise UsageError(
            f"the tables have no {needs.sdk} {wanted_release(needs)} for {where}, and no "
            f"release that can stand in for it: {needs.reason}",
            "Add it with `sdkpack catalog`, or try another --source. `sdkpack list` shows them all.",
        )

    def _release_of_wheels(self) -> Release:
        """It gives the build its name and the driver's limits, and need not be in the tables."""
        needs, catalog = self._needs, self._site.catalog
        wanted = wanted_release(needs)
        nearest = next(nearest_releases(catalog, needs), None)
        version = wanted
        if nearest and wanted.count(".") < 2 and f"{nearest.version}.".startswith(f"{wanted}."):
            version = nearest.version
        table = catalog.table(needs.sdk, version)
        if nearest and not table.facts and minor_version(nearest.version) == minor_version(version):
            table = nearest.table
        return Release(catalog.recipes[needs.sdk], version, table)

    def _lock_among(self, candidates: Sequence[Candidate]) -> Lock:
        """Of the first that has all that is needed."""
        request = self._request
        if self._only_wheels:
            request = dataclasses.replace(request, components=(), with_=())
        failures = []
        for candidate in candidates:
            try:
                lock = resolve_application(
                    self._site.catalog,
                    candidate,
                    request,
                    self._needs,
                    self._files(),
                    self._defaults(candidate.release),
                )
                return marked(lock, candidate)
            except UsageError as error:
                failures.append(error)
        raise failures[0]

    def _files(self) -> ApplicationFiles:
        target = self._target
        wheels = self._wheels.blobs if self._pins_wheels else []
        if not self._is_carried:
            return ApplicationFiles(target.python, target.glibc, wheels)
        table = self._site.catalog.table(PYTHON_TABLE, target.python)
        interpreter = [file.blob for file in table.find("conda", self._platform)]
        others = {
            file.platform: _for_bytecode(file.blob)
            for file in table.files
            if file.input == PYTHON and file.platform != self._platform
        }
        return ApplicationFiles(target.python, target.glibc, wheels, interpreter, others)

    def _tell(self, lock: Lock, candidates: Sequence[Candidate]) -> None:
        for text in self._warnings(lock, candidates):
            self._site.reporter.warn(text)

    def _warnings(self, lock: Lock, candidates: Sequence[Candidate]) -> Iterator[str]:
        needs = self._needs
        if self._pins_wheels and (project := self._file.own_project):
            yield f"{project}'s own code is in no wheel, so only its dependencies are taken"
        if not self._only_wheels:
            release = next(c.release for c in candidates if c.release.version == lock.version)
            yield from shortcomings(lock, release, needs, {p.name for p in self._packages})
        elif needs.components:
            yield (
                f"the wheels do not bring {some(needs.components, 20)} of {needs.sdk} "
                f"{wanted_release(needs)}; for those, use --for with --format bundle,{WHEELHOUSE}"
            )


def _for_bytecode(blob: Blob) -> Blob:
    return msgspec.structs.replace(blob, input="bytecode-python")


def require_bytecode_python(lock: Lock) -> None:
    """Only the same Python writes bytecode that the application's will take."""
    hosts = [lock.platform, *lock.bytecode_pythons]
    if lock.application and lock.carries_application and host_platform() not in hosts:
        raise UsageError(
            f"no Python {lock.application.python} is pinned for {host_platform()}, so this host "
            "cannot compile the application's modules",
            f"Build on {' or '.join(hosts)}, in a container with --container, or with a --python "
            "X.Y.Z that meta/cpython has for both platforms.",
        )
