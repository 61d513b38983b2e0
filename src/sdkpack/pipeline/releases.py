"""Which release and sources a request means, by its words and by the files that come with it."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sdkpack.base.errors import some
from sdkpack.base.text import words
from sdkpack.base.versions import is_prerelease
from sdkpack.catalog import Pin, Release
from sdkpack.catalog.updates import INSTALLER_SOURCE
from sdkpack.model import Lock, Request, UsageError
from sdkpack.model.platforms import platform_named
from sdkpack.pipeline.given import GivenFiles
from sdkpack.pipeline.site import Site
from sdkpack.stages.resolve.availability import Candidate, candidates_for
from sdkpack.stages.resolve.selection import requested_components
from sdkpack.tree.manifest import FALLBACK_FACT


def candidates_of(
    request: Request, given: GivenFiles, site: Site
) -> tuple[Request, list[Candidate]]:
    """The request with what the user's files tell filled in, and what to try, in order."""
    releases = site.catalog.matching(request.sdk, request.repack) if request.sdk else []
    usual_platform = releases[0].repack.platform if releases and releases[0].repack else None
    platform = platform_named(request.platform or usual_platform)
    named_pins = given.pins_of_named_files()
    by_name = sorted(given.pins_by_name(platform), key=lambda pin: is_prerelease(pin.version))
    pins = [*named_pins, *by_name]
    releases = _narrowed(releases, pins, request, site)
    locked = request.preferences.versions.get(releases[0].recipe.name)
    releases = [release for release in releases if release.version == locked] or releases
    release = releases[0]
    if release.old_name and release.old_name.warning:
        site.reporter.warn(release.old_name.warning)
    source = _source(request, release)
    request = dataclasses.replace(
        _with_given_companions(request, release, named_pins),
        platform=platform,
        chip=request.chip or _only_chip(release, pins),
    )
    names_components = requested_components(request, release).profile is None
    candidates = candidates_for(releases, platform, source, names_components)
    return request, _at_hand(candidates, platform, request.look_in)


def marked(lock: Lock, candidate: Candidate) -> Lock:
    """With the marks by which `publish` knows a fallback."""
    facts = lock.facts | ({FALLBACK_FACT: candidate.source} if candidate.is_fallback else {})
    return msgspec.structs.replace(lock, degraded=candidate.degraded, facts=facts)


def _source(request: Request, release: Release) -> str:
    source = request.source.strip().lower()
    if not request.installers or INSTALLER_SOURCE not in release.recipe.sources:
        return source
    if source not in ("auto", INSTALLER_SOURCE):
        raise UsageError(
            f"--installer cannot be used with --source {source}", "Leave out --source."
        )
    return INSTALLER_SOURCE


def _only_chip(release: Release, pins: Sequence[Pin]) -> str | None:
    variants = {pin.file.variant for pin in pins if f"{pin.product}-{pin.version}" == release.id}
    chips = variants & release.recipe.chips.keys()
    return chips.pop() if len(chips) == 1 else None


def _narrowed(
    releases: list[Release], pins: Sequence[Pin], request: Request, site: Site
) -> list[Release]:
    """The user's files say which of the releases is meant, also when none was named."""
    wants_prerelease = _names_prerelease(request)
    for pin in pins:
        if pin.product not in site.catalog.recipes:
            continue
        name = f"{pin.product}-{pin.version}"
        among = releases or site.catalog.matching(name, request.repack)
        if meant := [release for release in among if release.id == name]:
            if is_prerelease(pin.version) and not wants_prerelease:
                site.reporter.warn(f"{pin.file.name} is of {name}, which is a prerelease")
            return meant
    if not releases:
        raise UsageError(
            "no SDK is named",
            "Pass --sdk, --for, --app or --lock, or list builds in a file with `sdkpack init`. "
            "`sdkpack list` shows the SDKs, and `sdkpack --help` the commands.",
        )
    if wants_prerelease:
        return releases
    if final := [release for release in releases if not is_prerelease(release.version)]:
        return final
    raise UsageError(
        f"the tables have only prereleases of {request.sdk}: {some(r.id for r in releases)}",
        f"To build one, name it in full, as in --sdk {releases[0].id}.",
    )


def _names_prerelease(request: Request) -> bool:
    """Judged from the first digit on, since an SDK's own name may hold any word."""
    return is_prerelease(re.sub(r"^\D*", "", request.sdk or ""))


def _at_hand(
    candidates: list[Candidate], platform: str, folders: Sequence[Path | str]
) -> list[Candidate]:
    """The first candidate of which a file lies in those folders; failing that, all."""
    for candidate in candidates:
        names = (file.name for file in candidate.release.table.find(candidate.source, platform))
        is_here = any(Path(folder, name).is_file() for name in names for folder in folders)
        if is_here and not candidate.is_fallback:
            return [candidate]
    return candidates


def _with_given_companions(request: Request, release: Release, pins: Sequence[Pin]) -> Request:
    """A companion's pinned archive asks for that companion, in that version."""
    requested = requested_components(request, release)
    extra = []
    for pin in pins:
        for name, component in release.recipe.components.items():
            is_it = component.companion and component.companion.table == pin.product
            if is_it and not requested.named.get(name) and name not in requested.unwanted:
                extra.append(f"{name}={pin.version}")
    return dataclasses.replace(request, with_=[*words(request.with_), *extra])
