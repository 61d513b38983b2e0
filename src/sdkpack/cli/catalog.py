"""`catalog` and `plugins`."""

from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say, say_json, say_table
from sdkpack.cli.common import ConsoleReporter, settings_of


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
        reporter=ConsoleReporter(options),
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
