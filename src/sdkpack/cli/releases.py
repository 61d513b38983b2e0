"""`list` and `show`."""

from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence

from sdkpack import api
from sdkpack.base.console import say, say_fields, say_json, say_table
from sdkpack.base.errors import some
from sdkpack.base.versions import is_prerelease, release_key
from sdkpack.catalog.names import split_version
from sdkpack.catalog.recipes import PROFILES
from sdkpack.cli.common import settings_of
from sdkpack.cli.needs import fact_fields, size_of
from sdkpack.model import Blob
from sdkpack.model.platforms import platform_named

_ROWS = 40  # of a table that is to fit a screen


def list_command(options: Namespace) -> int:
    settings = settings_of(options)
    releases = api.releases(settings)
    if options.platform:
        releases = [r for r in releases if platform_named(options.platform) in r.sources]
    if options.name:
        if companion := _companion_named(options.name, options, settings):
            return _report_companion(*companion, options)
        releases = _releases_named(options.name, releases, settings)
    if options.json:
        say_json({"releases": releases})
    elif options.quiet:
        say_table([release.id] for release in releases)
    elif options.verbose:
        rows = [(r.alias, r.id, _companions(r), _platforms(r)) for r in releases]
        say_table([("SDK", "RELEASE", "WITH", "PLATFORMS (SOURCES)"), *rows])
    elif options.name:
        _say_releases(releases, platform_named(options.platform))
    else:
        _say_overview(releases, api.companion_names(settings))
    return 0


def _releases_named(
    name: str, releases: list[api.ReleaseSummary], settings: api.Settings
) -> list[api.ReleaseSummary]:
    if of_sdk := [release for release in releases if release.sdk == name.strip().lower()]:
        return of_sdk
    meant = api.releases_named(name, settings)
    return [release for release in releases if release.id in meant]


def _say_overview(
    releases: Sequence[api.ReleaseSummary], companions: Mapping[str, list[str]]
) -> None:
    by_sdk: dict[str, list[api.ReleaseSummary]] = {}
    for release in releases:
        by_sdk.setdefault(release.sdk, []).append(release)
    for sdk, own in sorted(by_sdk.items(), key=lambda item: -len(item[1])):
        final = [release for release in own if not is_prerelease(release.version)] or own
        aliases = [release.alias for release in final if release.alias]
        say(f"{sdk}: {len(own)} release{'s' if len(own) > 1 else ''}")
        names = aliases or [release.id for release in final]
        say_fields(
            [
                ("--sdk", ", ".join(names[::-1][:_ROWS])),
                ("--with", ", ".join(companions.get(sdk, ()))),
            ]
        )
        say()
    say("`sdkpack list NAME` lists one SDK's releases or a companion's versions; -v lists all.")
    say("`sdkpack show ID` says what a release holds and needs.")


def _say_releases(releases: Sequence[api.ReleaseSummary], platform: str) -> None:
    """The newest first. Of very many, only those that have short names."""
    shown = list(releases[::-1])
    if len(shown) > _ROWS:
        shown = ([release for release in shown if release.alias] or shown)[:_ROWS]
    rows = [
        (
            release.id,
            release.alias,
            release.facts.get("driver", ""),
            _companions(release),
            ", ".join(release.sources.get(platform, ())) or f"only for {some(release.sources)}",
        )
        for release in shown
    ]
    headings = ("RELEASE", "ALSO", "DRIVER", "WITH", f"SOURCES ({platform})")
    filled = [n for n in range(len(headings)) if any(row[n] for row in rows)]
    say_table([row[n] for n in filled] for row in (headings, *rows))
    if len(shown) < len(releases):
        say(f"\n-v lists {len(releases) - len(shown)} more releases, and the other platforms.")


def _companions(release: api.ReleaseSummary) -> str:
    return ", ".join(f"{name} {version}" for name, version in release.companions.items())


def _platforms(release: api.ReleaseSummary) -> str:
    alike: dict[str, list[str]] = {}
    for platform, names in release.sources.items():
        alike.setdefault(", ".join(names), []).append(platform)
    return "; ".join(f"{', '.join(platforms)} ({names})" for names, platforms in alike.items())


def show_command(options: Namespace) -> int:
    settings = settings_of(options)
    if companion := _companion_named(options.id, options, settings):
        return _report_companion(*companion, options)
    details = api.show(options.id, options.platform, settings)
    release = details.release
    if options.json:
        say_json(vars(release) | {k: v for k, v in vars(details).items() if k != "release"})
        return 0
    say(release.id + (f" ({release.alias})" if release.alias else "") + f", for {details.platform}")
    say_fields(
        [
            *fact_fields(release.facts, details.platform),
            ("usually with", _companions(release)),
            ("licence", details.license),
            ("platforms", _platforms(release)),
        ]
    )
    if options.verbose:
        _say_all_details(details)
        return 0
    say("\nComponents, by the smallest profile that has them:")
    by_profile: dict[str, list[str]] = {profile: [] for profile in PROFILES}
    for component in details.components:
        by_profile.setdefault(component.profile, []).append(component.name)
    say_fields((profile, some(names, 2 * _ROWS)) for profile, names in by_profile.items() if names)
    say("\nSources:")
    say_fields((source, _lacking(source, details)) for source in details.files)
    if not options.quiet:
        say("\n-v describes each component and file. --dry-run gives the size of a build.")
    return 0


def _lacking(source: str, details: api.ReleaseDetails) -> str:
    lacks = [c.name for c in details.components if c.sources and source not in c.sources]
    return f"has all but {some(lacks, 12)}" if lacks else "has every component"


def _say_all_details(details: api.ReleaseDetails) -> None:
    say()
    rows = [
        (c.name, c.profile, ", ".join(c.sources), ", ".join(c.needs), c.summary)
        for c in details.components
    ]
    say_table([("COMPONENT", "PROFILE", "SOURCES", "NEEDS", "WHAT"), *rows])
    for source, blobs in details.files.items():
        say(f"\nSource {source}, {details.platform}:")
        _say_files(blobs)


def _say_files(blobs: Iterable[Blob]) -> None:
    say_table(((blob.filename, size_of([blob])) for blob in blobs), "  ")


def _companion_named(
    text: str, options: Namespace, settings: api.Settings
) -> tuple[api.CompanionSummary, str] | None:
    """Also the start of a version, if `text` has one."""
    name, version = split_version(text)
    if not any(name in names for names in api.companion_names(settings).values()):
        return None
    return api.companion(name, version, options.platform, settings), version


def _report_companion(companion: api.CompanionSummary, wanted: str, options: Namespace) -> int:
    if options.json:
        say_json(companion)
        return 0
    versions = companion.versions[::-1]
    say(f"{companion.name}: {companion.summary}, for {companion.platform}")
    example = f"--with {companion.name}={wanted or versions[0].version.partition('.')[0]}"
    say_fields(
        [
            ("licence", companion.license),
            ("to add it", f"sdkpack --sdk {companion.sdk}-VERSION {example}"),
        ]
    )
    if options.verbose or len(versions) == 1:
        for item in versions:
            say(f"\n{item.version}, from {', '.join(item.sources)}:")
            _say_files(item.files)
        return 0
    say()
    lines = dict.fromkeys(line for item in versions for line in item.fits or [""])
    say_fields(
        (
            f"for {companion.sdk} {line}".strip(),
            ", ".join(item.version for item in versions if line in (item.fits or [""])),
        )
        for line in sorted(lines, key=release_key, reverse=True)
    )
    if not options.quiet:
        say("\n-v lists the files of each version.")
    return 0
