"""`--for` and `--app`: from what an application needs to the locks that could serve it."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from sdkpack.base.errors import some
from sdkpack.base.host import host_platform
from sdkpack.base.text import words
from sdkpack.catalog import Release
from sdkpack.catalog.updates import INSTALLER_SOURCE, WHEELS_SOURCE
from sdkpack.model import Lock, Request, UsageError
from sdkpack.model.application import PYTHON, WHEELHOUSE, minor_version
from sdkpack.pipeline.application.analysis import ApplicationAnalysis
from sdkpack.pipeline.application.targets import PYTHON_TABLE
from sdkpack.pipeline.application.warnings import shortcomings
from sdkpack.pipeline.given import GivenFiles
from sdkpack.pipeline.releases import candidates_of, marked
from sdkpack.pipeline.site import Site
from sdkpack.stages.resolve.application import (
    ApplicationFiles,
    default_components,
    resolve_application,
)
from sdkpack.stages.resolve.availability import Candidate
from sdkpack.stages.resolve.nearest import nearest_candidates, nearest_releases, wanted_release


class ApplicationChoice:
    def __init__(self, request: Request, given: GivenFiles, site: Site, is_dry_run: bool) -> None:
        self._site = site
        self._given = given
        self._analysis = analysis = ApplicationAnalysis(request, site, is_dry_run)
        self._needs = analysis.needs
        self._platform = analysis.platform
        self._request = dataclasses.replace(request, platform=analysis.platform)
        self._defaults = default_components(self._needs, self._platform, analysis.is_carried)
        if analysis.only_wheels:
            self._request = dataclasses.replace(self._request, components=(), with_=())
            self._defaults = {}

    def locks(self) -> tuple[Lock, dict[str, Callable[[], Lock]]]:
        """The nearest that the tables can give, and what each other source has in its place."""
        analysis = self._analysis
        candidates = self._named_candidates() or self._nearest_candidates()
        lock = self._lock_among(candidates)
        if analysis.pins_wheels and not analysis.is_dry_run:
            analysis.wheels.find_in_indexes(analysis.packages)
            if analysis.wheels.pin():
                lock = self._lock_among(candidates)
        for text in self._warnings(lock, candidates):
            self._site.reporter.warn(text)
        by_source: dict[str, list[Candidate]] = {}
        for candidate in candidates:
            if candidate.source != lock.source:
                by_source.setdefault(candidate.source, []).append(candidate)
        return lock, {name: partial(self._lock_among, own) for name, own in by_source.items()}

    def _named_candidates(self) -> list[Candidate]:
        """Those that --sdk or the user's own files name."""
        request, given = self._request, self._given
        if not (request.sdk or given.pins_of_named_files() or given.pins_by_name(self._platform)):
            return []
        # With a list of components, the sources that have them apart come first.
        as_list = dataclasses.replace(request, components=request.components or ["listed"])
        filled, candidates = candidates_of(as_list, given, self._site)
        components = request.components
        is_for_another = candidates[0].release.recipe.name != self._needs.sdk
        if (is_for_another or not self._needs.claims) and not self._analysis.only_wheels:
            components = components or ["runtime"]
        self._request = dataclasses.replace(filled, components=components)
        return candidates

    def _nearest_candidates(self) -> list[Candidate]:
        request, needs = self._request, self._needs
        if not needs.release:
            raise UsageError(
                f"nothing tells which release of {needs.sdk} it needs: {needs.reason}",
                "Name the release with --sdk, or add the version to a table; see "
                "docs/applications.md.",
            )
        wanted = {*(words(request.components) or self._defaults), *words(request.with_)}
        if not wanted:
            return [self._candidate_of_wheels()]
        compiles = not wanted.isdisjoint((*needs.table.compiler, "devel", "all"))
        source = request.source.strip().lower()
        if request.installers and source == "auto":
            source = INSTALLER_SOURCE
        if found := nearest_candidates(self._site.catalog, needs, self._platform, source, compiles):
            locked = request.preferences.versions.get(needs.sdk, "")
            if minor_version(locked) == minor_version(found[0].release.version):
                found.sort(key=lambda candidate: candidate.release.version != locked)
            return found
        where = self._platform if source == "auto" else f"{self._platform} from {source}"
        raise UsageError(
            f"the tables have no {needs.sdk} {wanted_release(needs)} for {where}, and no "
            f"release that can stand in for it: {needs.reason}",
            "Add it with `sdkpack catalog`, or try another --source. `sdkpack list` shows them.",
        )

    def _candidate_of_wheels(self) -> Candidate:
        """The release only names the build and gives the driver's limits, so no table is needed."""
        needs, catalog = self._needs, self._site.catalog
        version = wanted_release(needs)
        table = catalog.table(needs.sdk, version)
        nearest = next(nearest_releases(catalog, needs), None)
        if nearest and minor_version(nearest.version) == minor_version(version):
            table = nearest.table
            version = nearest.version if version == minor_version(version) else version
        recipe = catalog.recipes[needs.sdk]
        source = WHEELS_SOURCE if WHEELS_SOURCE in recipe.sources else next(iter(recipe.sources))
        return Candidate(Release(recipe, version, table), source)

    def _lock_among(self, candidates: Sequence[Candidate]) -> Lock:
        """Of the first that has all that is needed."""
        failures = []
        for candidate in candidates:
            known = candidate.release.recipe.components
            where = (candidate.release.version, self._platform)
            defaults = {
                name: reason
                for name, reason in self._defaults.items()
                if name not in known or known[name].applies(*where)
            }
            try:
                lock = resolve_application(
                    self._site.catalog,
                    candidate,
                    self._request,
                    self._needs,
                    self._files(),
                    defaults,
                )
                return marked(lock, candidate)
            except UsageError as error:
                failures.append(error)
        raise failures[0]

    def _files(self) -> ApplicationFiles:
        analysis = self._analysis
        target = analysis.target
        wheels = analysis.wheels.blobs if analysis.pins_wheels else []
        if not analysis.is_carried:
            return ApplicationFiles(target.python, target.glibc, wheels)
        table = self._site.catalog.table(PYTHON_TABLE, target.python)
        interpreter = [file.blob for file in table.find("conda", self._platform)]
        for_bytecode = {
            file.platform: msgspec.structs.replace(file.blob, input="bytecode-python")
            for file in table.files
            if file.input == PYTHON and file.platform != self._platform
        }
        return ApplicationFiles(target.python, target.glibc, wheels, interpreter, for_bytecode)

    def _warnings(self, lock: Lock, candidates: Sequence[Candidate]) -> Iterator[str]:
        analysis, needs = self._analysis, self._needs
        if analysis.pins_wheels and (project := analysis.file.own_project):
            yield f"{project}'s own code is in no wheel, so only its dependencies are taken"
        if not analysis.only_wheels:
            release = next(c.release for c in candidates if c.release.version == lock.version)
            yield from shortcomings(lock, release, needs, {p.name for p in analysis.packages})
        elif needs.components:
            yield (
                f"the wheels do not bring {some(needs.components, 20)} of {needs.sdk} "
                f"{wanted_release(needs)}; for those, use --for with --format bundle,{WHEELHOUSE}"
            )


def require_bytecode_python(lock: Lock) -> None:
    """Only the same Python writes bytecode that the application's will take."""
    hosts = [lock.platform, *lock.bytecode_pythons]
    if lock.application and lock.carries_application and host_platform() not in hosts:
        raise UsageError(
            f"no Python {lock.application.python} is pinned for {host_platform()}, so this host "
            "cannot compile the application's modules",
            f"Build on {' or '.join(hosts)}, or choose a --python X.Y.Z that meta/cpython has for "
            "this platform too.",
        )
