"""What each package of an application asks of an SDK, or brings of it.

The resolved versions count first, then names and tables, and what the files link to last.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from packaging.specifiers import SpecifierSet

from sdkpack.base.errors import some
from sdkpack.base.patterns import matches
from sdkpack.base.versions import version_key
from sdkpack.catalog.frameworks import Framework, FrameworkBuild, FrameworkTable, Provider
from sdkpack.model.distributions import Distribution, Linkage

Tables = Mapping[str, FrameworkTable]  # by SDK
Linkages = Mapping[str, Linkage]  # by package; only of those that have been read


@dataclass(frozen=True)
class Claim:
    package: Distribution
    sdk: str
    release: str  # or its start; empty if it is not known
    why: str  # goes on from the package's name
    needs: tuple[str, ...] = ()
    brings: tuple[str, ...] = ()
    companions: Mapping[str, str] = field(default_factory=dict)  # the oldest that will do
    framework: Framework | None = None
    is_provider: bool = False
    is_hint: bool = False  # from its metadata; it counts only where nothing else does
    module: str = ""  # that links to the SDK

    @property
    def major(self) -> str:
        return _major(self.release)

    def __str__(self) -> str:
        return f"{self.package.title} {self.why}"


def _release_in(pattern: str, text: str) -> str:
    found = re.search(pattern, text) if pattern else None
    return ".".join(filter(None, found.groups())) if found else ""


def _major(version: str) -> str:
    return version.partition(".")[0]


class Claims:
    def __init__(
        self, packages: Sequence[Distribution], platform: str, tables: Tables, linkages: Linkages
    ) -> None:
        self._packages = packages
        self._platform = platform
        self._tables = tables
        self._linkages = linkages
        self._providers = [
            _provided(package, sdk, table, provider)
            for sdk, table in tables.items()
            for package in packages
            if (provider := _provider_of(package.name, table))
        ]

    def known(self) -> list[Claim]:
        """Those of frameworks, in the tables' order, and then those of the SDKs' own wheels."""
        found = [
            claim
            for sdk, framework, package in self._frameworks()
            if (claim := self._of_framework(package, sdk, framework))
        ]
        leaders = {(claim.sdk, claim.package.name) for claim in found}
        found += [
            Claim(package, sdk, "", f"follows {framework.follows}", framework=framework)
            for sdk, framework, package in self._frameworks()
            if (sdk, framework.follows) in leaders
        ]
        return found + self._providers

    def of_others(self) -> list[list[Claim]]:
        """For each package that no table knows, the builds that it holds. One will do."""
        found = (self._of_unknown(package) for package in self._unknown())
        return [claims for claims in found if claims]

    def frameworks(self) -> list[Distribution]:
        return list({package.name: package for _, _, package in self._frameworks()}.values())

    def worth_reading(self) -> list[Distribution]:
        """The unknown packages that may hold libraries, and those that the user has named."""
        return [package for package in self._unknown() if package.is_direct or not package.is_pure]

    def undecided(self, other_feeds: bool) -> list[Distribution]:
        """The frameworks whose own files would tell more than the tables do.

        With `other_feeds`, a version may be another build than the one that PyPI has.
        """
        found = []
        for sdk, framework, package in self._frameworks():
            if framework.follows or not matches(self._platform, (framework.platform,)):
                continue
            if self._stated(package, sdk, framework) or "+" in package.version:
                continue
            majors = {_major(build.release) for build in _builds_of(package, framework)}
            is_ambiguous = len(majors) > 1 and (other_feeds or package.is_direct)
            if framework.builds and (is_ambiguous or not majors):
                found.append(package)
        return found

    def _frameworks(self) -> Iterator[tuple[str, Framework, Distribution]]:
        for sdk, table in self._tables.items():
            for framework in table.frameworks:
                for package in self._packages:
                    if re.fullmatch(framework.package, package.name):
                        yield sdk, framework, package

    def _unknown(self) -> list[Distribution]:
        known = {package.name for _, _, package in self._frameworks()}
        known |= {claim.package.name for claim in self._providers}
        return [package for package in self._packages if package.name not in known]

    def _stated(self, package: Distribution, sdk: str, framework: Framework) -> str:
        """The release that the resolved names and versions give."""
        table = self._tables[sdk]
        if local := package.version.partition("+")[2]:
            return _release_in(table.in_local_version, local)
        if framework.brings_all:
            brought = [c.release for c in self._providers if c.sdk == sdk and "." in c.release]
            brought.sort(key=lambda release: len(version_key(release)), reverse=True)
            built_for = {version_key(build.release)[:2] for build in _builds_of(package, framework)}
            fitting = [release for release in brought if version_key(release)[:2] in built_for]
            return next(iter(fitting + brought), "")
        return _release_in(table.in_name, package.name)

    def _of_framework(self, package: Distribution, sdk: str, framework: Framework) -> Claim | None:
        if framework.follows:
            return None
        release = self._stated(package, sdk, framework)
        builds = _builds_of(package, framework)
        linked = [claim for claim in self._linked(package) if claim.sdk == sdk]
        if not release:
            is_another_build = framework.brings_all and (
                "+" in package.version or not framework.builds or self._is_for_cpu(package, linked)
            )
            if is_another_build or not matches(self._platform, (framework.platform,)):
                return None
            release = linked[0].release if linked else ""
        companions = dict(framework.companions)
        if fitting := [b for b in builds if _major(release) in ("", _major(b.release))]:
            companions |= fitting[0].companions
            release = release if "." in release else fitting[0].release
        elif linked:
            companions |= linked[0].companions
        why = f"is built for {sdk} {release}"
        if not release:
            latest = some((build.versions for build in framework.builds[::-1]), 4)
            why = f"is of a version that no table has (they have {latest})"
        return Claim(
            package,
            sdk,
            release,
            why,
            needs=framework.needs,
            brings=self._held_by(sdk, framework),
            companions={name: companions[name] for name in framework.needs if name in companions},
            framework=framework,
        )

    def _is_for_cpu(self, package: Distribution, linked: Sequence[Claim]) -> bool:
        linkage = self._linkages.get(package.name)
        return bool(linkage and linkage.needed and not linked)

    def _held_by(self, sdk: str, framework: Framework) -> tuple[str, ...]:
        """Some builds have the libraries inside their own wheel."""
        has_providers = any(claim.sdk == sdk for claim in self._providers)
        is_whole = framework.brings_all and not has_providers
        return tuple(self._tables[sdk].libraries) if is_whole else ()

    def _linked(self, package: Distribution) -> list[Claim]:
        """One for each major version of each SDK that its files link to."""
        linkage = self._linkages.get(package.name, Linkage())
        return [
            claim
            for sdk, table in self._tables.items()
            for claim in _linked_to(package, sdk, table, linkage)
        ]

    def _of_unknown(self, package: Distribution) -> list[Claim]:
        linked = self._linked(package)
        for sdk, table in self._tables.items():
            release = _release_in(table.in_local_version, package.version.partition("+")[2])
            if release:
                same = (c for c in linked if c.sdk == sdk and c.major in ("", _major(release)))
                needs = tuple(need for claim in same for need in claim.needs)
                return [Claim(package, sdk, release, f"is built for {sdk} {release}", needs)]
        return linked or self._hints(package)

    def _hints(self, package: Distribution) -> list[Claim]:
        linkage = self._linkages.get(package.name, Linkage())
        found = []
        for sdk, table in self._tables.items():
            offered = [n for n in linkage.optional if _provider_of(n, table)]
            told = [_release_in(table.in_name, package.name)]
            told += [_release_in(table.in_classifier, text) for text in linkage.classifiers]
            told += [_release_in(table.in_name, name) for name in offered]
            releases = sorted(filter(None, told[:1] if told[0] else told), key=version_key)
            if not releases and not any(matches(n, table.driver_libraries) for n in linkage.needed):
                continue
            release = "".join(releases[-1:])
            providers = filter(None, (_provider_of(name, table) for name in offered))
            needs = tuple(dict.fromkeys(c for provider in providers for c in provider.components))
            why = f"names {sdk} {release} in its metadata" if release else "links to the driver"
            found.append(Claim(package, sdk, release, why, needs, is_hint=True))
        return found


def _builds_of(package: Distribution, framework: Framework) -> list[FrameworkBuild]:
    return [
        build
        for build in framework.builds
        if SpecifierSet(build.versions).contains(package.version, prereleases=True)
    ]


def _provider_of(name: str, table: FrameworkTable) -> Provider | None:
    return next((item for item in table.providers if re.fullmatch(item.package, name)), None)


def _provided(package: Distribution, sdk: str, table: FrameworkTable, provider: Provider) -> Claim:
    numbers = version_key(package.version)[: provider.release_parts]
    release = ".".join(map(str, numbers)) or _release_in(table.in_name, package.name)
    return Claim(
        package,
        sdk,
        release,
        f"is part of {sdk} {release}".rstrip(),
        brings=provider.components,
        companions=dict.fromkeys(provider.components, package.version),
        is_provider=True,
    )


def _release_of(soname: str, table: FrameworkTable) -> str:
    for mark in table.sonames:
        if found := re.search(mark.pattern, soname):
            return mark.release or found[1]
    return ""


def _linked_to(
    package: Distribution, sdk: str, table: FrameworkTable, linkage: Linkage
) -> Iterator[Claim]:
    owners = {
        soname: component
        for soname in sorted(linkage.needed)
        for component, glob in table.libraries.items()
        if matches(soname, (glob,))
    }
    releases = {soname: _release_of(soname, table) for soname in owners}
    told = sorted(set(filter(None, releases.values())), key=version_key, reverse=True)
    for release in told or ([""] if owners else []):
        sonames = [soname for soname in owners if releases[soname] in ("", release)]
        lacking = [soname for soname in sonames if soname not in linkage.held]
        telling = next(soname for soname in sonames if releases[soname] == release)
        majors = {owners[name]: "".join(re.findall(r"\.so\.(\d+)", name)) for name in lacking}
        yield Claim(
            package,
            sdk,
            release,
            f"links to {telling}",
            needs=tuple(majors),
            companions={name: major for name, major in majors.items() if major},
            module=linkage.needed[telling].partition("/")[0].partition(".")[0],
        )
