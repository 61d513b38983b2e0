"""`import` and `cache`."""

from argparse import Namespace
from collections.abc import Sequence

from sdkpack import api
from sdkpack.base.console import say, say_json, say_table
from sdkpack.base.files import human_size
from sdkpack.cli.common import ConsoleReporter, settings_of


def import_command(options: Namespace) -> int:
    settings = settings_of(options)
    files = api.import_files(
        options.paths, options.lock, options.allow_unpinned, settings, ConsoleReporter()
    )
    if options.json:
        say_json({"cache": settings.cache, "files": files})
    else:
        say_table((file.state, file.path, file.filename or "matches no pin") for file in files)
    return 0


def _say_entries(entries: Sequence[api.CacheEntry]) -> None:
    say_table((e.sha256[:12], human_size(e.size), e.filename or "(in no table)") for e in entries)


def cache_command(options: Namespace) -> int:
    settings = settings_of(options)
    result: dict[str, object] = {"cache": settings.cache}
    entries: Sequence[api.CacheEntry] = ()
    summary, status = str(settings.cache), 0
    if options.action == "list":
        result["files"] = entries = api.cache_entries(settings)
        summary += f": {len(entries)} files, {human_size(sum(entry.size for entry in entries))}"
    elif options.action == "verify":
        result["damaged"] = entries = api.damaged_cache_entries(settings)
        summary += f": {len(entries)} damaged files" + (
            "; fetch or import them again" if entries else ""
        )
        status = api.IntegrityError.exit_status if entries else 0
    elif options.action == "prune":
        pruned = api.prune_cache(
            everything=options.all,
            older_than_days=options.older_than,
            keep_locks=options.keep,
            dry_run=options.dry_run,
            settings=settings,
        )
        entries = pruned.removed
        result |= vars(pruned)
        summary += f": {'would free' if options.dry_run else 'freed'} {human_size(pruned.freed)}"
    if options.json:
        say_json(result)
    else:
        _say_entries(entries)
        say(summary)
    return status
