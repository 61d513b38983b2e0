"""`catalog` and `plugins`."""

from argparse import Namespace

from sdkpack import api
from sdkpack.base.console import say, say_fields, say_first_rows, say_json, say_table
from sdkpack.cli.common import ConsoleReporter, settings_of, shown_path


def catalog_command(options: Namespace) -> int:
    done = api.add_to_catalog(
        options.file,
        sdk=options.sdk,
        platform=options.platform,
        url=options.url,
        source=options.source,
        repin=options.repin,
        dry_run=options.dry_run,
        settings=settings_of(options, of_project=not options.meta),
        reporter=ConsoleReporter(options),
    )
    if options.json:
        say_json(vars(done) | {"dry_run": options.dry_run})
    elif done.diff:
        counts = f"{len(done.added)} files added, {len(done.repinned)} pinned anew"
        say(f"{'Would write' if options.dry_run else 'Wrote'} {shown_path(done.table)}: {counts}")
        if options.verbose or options.dry_run:
            say(done.diff.rstrip("\n"))
        else:
            say_first_rows(([name] for name in (*done.added, *done.repinned)), False, "  ")
    else:
        say(f"nothing changed; the tables have all this of {done.product} {done.version}")
    return 0


def plugins_command(options: Namespace) -> int:
    plugins = api.installed_plugins()
    if options.json:
        say_json({"plugins": plugins})
    else:
        own = [p for p in plugins if p.package.split()[0] == "sdkpack" and not p.problem]
        others = plugins if options.verbose else [p for p in plugins if p not in own]
        rows = [(p.group, p.name, p.package, p.problem or "ok") for p in others]
        if rows:
            say_table([("GROUP", "NAME", "FROM", "STATE"), *rows])
        if not options.verbose:
            say("Built in:")
            groups = dict.fromkeys(p.group for p in own)
            say_fields((g, ", ".join(p.name for p in own if p.group == g)) for g in groups)
    return 1 if any(plugin.clashes for plugin in plugins) else 0
