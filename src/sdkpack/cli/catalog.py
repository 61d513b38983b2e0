"""`list`, `show`, `catalog` and `plugins`."""

from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter, settings_of


def _companions(release: api.ReleaseSummary) -> str:
    return ", ".join(f"{name} {version}" for name, version in release.companions.items())


def _platforms(release: api.ReleaseSummary) -> str:
    alike: dict[str, list[str]] = {}
    for platform, names in release.sources.items():
        alike.setdefault(", ".join(names), []).append(platform)
    return "; ".join(f"{', '.join(platforms)} ({names})" for names, platforms in alike.items())


def list_command(options: Namespace) -> int:
    releases = api.releases(settings_of(options))
    if options.json:
        say_json({"releases": releases})
    else:
        rows = [(r.alias, r.id, _companions(r), _platforms(r)) for r in releases]
        say_table([("SDK", "RELEASE", "WITH", "PLATFORMS (SOURCES)"), *rows])
    return 0


def show_command(options: Namespace) -> int:
    details = api.show(options.id, options.platform, settings_of(options))
    release = details.release
    if options.json:
        say_json(vars(release) | {k: v for k, v in vars(details).items() if k != "release"})
        return 0
    say(release.id + (f" ({release.alias})" if release.alias else ""))
    facts = {
        "licence": details.license,
        "platforms": _platforms(release),
        "with": _companions(release),
    }
    facts |= {name.replace("_", " "): value for name, value in release.facts.items()}
    say_table(facts.items(), indent="  ")
    for source, blobs in details.files.items():
        say(f"\nSource {source}, {details.platform}:")
        say_table(
            ((b.filename, human_size(b.size) if b.size else "size not known") for b in blobs), "  "
        )
    say()
    rows = [
        (c.name, c.profile, ", ".join(c.sources), ", ".join(c.needs), c.summary)
        for c in details.components
    ]
    say_table([("COMPONENT", "PROFILE", "SOURCES", "NEEDS", "WHAT"), *rows])
    return 0


def catalog_command(options: Namespace) -> int:
    done = api.add_to_catalog(
        options.file,
        sdk=options.sdk,
        platform=options.platform,
        url=options.url,
        source=options.source,
        repin=options.repin,
        dry_run=options.dry_run,
        settings=settings_of(options),
        reporter=ConsoleReporter(),
    )
    if options.json:
        say_json(vars(done) | {"dry_run": options.dry_run})
    elif done.diff:
        counts = f"{len(done.added)} files added, {len(done.repinned)} pinned anew"
        say(f"{done.diff}{'Would write' if options.dry_run else 'Wrote'} {done.table}: {counts}")
    else:
        say(f"nothing changed; the tables have all this of {done.product} {done.version}")
    return 0


def plugins_command(options: Namespace) -> int:
    plugins = api.installed_plugins()
    if options.json:
        say_json({"plugins": plugins})
    else:
        rows = ((p.group, p.name, p.package, p.problem or "ok") for p in plugins)
        say_table([("GROUP", "NAME", "FROM", "STATE"), *rows])
    return 1 if any(plugin.clashes for plugin in plugins) else 0
