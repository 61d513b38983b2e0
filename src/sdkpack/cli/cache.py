"""`import` and `cache`."""

from argparse import Namespace
from collections.abc import Sequence

from sdkpack import api
from sdkpack.base.console import say, say_first_rows, say_json, say_verbatim
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter, settings_of


def import_command(options: Namespace) -> int:
    settings = settings_of(options)
    files = api.import_files(
        options.paths, options.lock, options.allow_unpinned, settings, ConsoleReporter(options)
    )
    if options.json:
        say_json({"cache": settings.cache, "files": files})
    else:
        known_first = sorted(files, key=lambda file: not file.filename)
        rows = ((file.state, file.path, file.filename or "matches no pin") for file in known_first)
        say_first_rows(rows, options.verbose)
    return 0


def _say_entries(entries: Sequence[api.CacheEntry], options: Namespace) -> None:
    largest_first = sorted(entries, key=lambda entry: -entry.size)
    rows = (
        (e.sha256[:12], human_size(e.size), e.filename or "(in no table)") for e in largest_first
    )
    say_first_rows(rows, options.verbose, "  ")


def cache_command(options: Namespace) -> int:
    actions = {"dir": _dir, "list": _list, "verify": _verify, "prune": _prune}
    return actions[options.action](settings_of(options), options)


def _dir(settings: api.Settings, options: Namespace) -> int:
    if options.json:
        say_json({"cache": settings.cache})
    else:
        say_verbatim(str(settings.cache))
    return 0


def _list(settings: api.Settings, options: Namespace) -> int:
    entries = api.cache_entries(settings)
    if options.json:
        say_json({"cache": settings.cache, "files": entries})
    else:
        total = human_size(sum(entry.size for entry in entries))
        say(f"{settings.cache}: {len(entries)} files, {total}")
        _say_entries(entries, options)
    return 0


def _verify(settings: api.Settings, options: Namespace) -> int:
    damaged = api.damaged_cache_entries(settings)
    if options.json:
        say_json({"cache": settings.cache, "damaged": damaged})
    else:
        advice = "; fetch or import them again" if damaged else ""
        say(f"{settings.cache}: {len(damaged)} damaged files{advice}")
        _say_entries(damaged, options)
    return api.IntegrityError.exit_status if damaged else 0


def _prune(settings: api.Settings, options: Namespace) -> int:
    pruned = api.prune_cache(
        everything=options.all,
        older_than_days=options.older_than,
        keep_locks=options.keep,
        dry_run=options.dry_run,
        settings=settings,
    )
    if options.json:
        say_json({"cache": settings.cache, **vars(pruned)})
    else:
        verb = "would free" if options.dry_run else "freed"
        say(f"{settings.cache}: {verb} {human_size(pruned.freed)}")
        _say_entries(pruned.removed, options)
    return 0
