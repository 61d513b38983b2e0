"""`build` and `fetch`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sdkpack import api
from sdkpack.cli.site import ConsoleReporter, settings_of
from sdkpack.installer.console import say, say_json, say_table
from sdkpack.installer.errors import some
from sdkpack.installer.files import human_size
from sdkpack.model.plan import BUNDLE, DEFAULT_FORMATS
from sdkpack.stages.resolve.selection import words

Result = dict[str, object]


def build_command(options: Namespace) -> int:
    return _for_each_request(options, _build)


def fetch_command(options: Namespace) -> int:
    return _for_each_request(options, _fetch)


def _for_each_request(
    options: Namespace, job: Callable[[api.Request, api.Settings, bool], Result]
) -> int:
    settings = settings_of(options)
    requests = [
        api.Request(
            sdk=sdk,
            platform=platform,
            components=options.components,
            with_=options.with_,
            without=options.without,
            chip=options.chip,
            source=options.source,
            installers=options.installer,
            allow_unpinned=options.allow_unpinned,
            lock=options.lock,
            formats=options.format or DEFAULT_FORMATS,
            split=options.split,
            sign=options.sign,
            out=options.out,
            compression=options.compression,
            build_number=options.build_number,
        )
        for sdk in words(options.sdk) or [""]
        for platform in words(options.platform) or [""]
    ]
    for request in requests[1:]:  # a slip in the last should not wait for the first
        api.plan(request, settings)
    results = [
        (_dry_run if options.dry_run else job)(r, settings, not options.json) for r in requests
    ]
    if options.json:
        say_json(results[0] if len(results) == 1 else {"builds": results})
    # The default formats are what can be had; one that was named must be delivered.
    named = options.format or options.split or options.sign
    return 1 if named and any(result.get("skipped") for result in results) else 0


def _identity(lock: api.Lock) -> Result:
    return {
        "sdk": lock.sdk,
        "version": lock.version,
        "platform": lock.platform,
        "source": lock.source,
        "degraded": lock.degraded,
        "lacks": lock.lacks,
    }


def _shown(path: Path) -> str:
    here = Path.cwd()
    return os.path.relpath(path) if path.is_relative_to(here) else str(path)


def _say_degraded(lock: api.Lock) -> None:
    if lock.degraded:
        lacks = f"; it lacks {some(lock.lacks, 40)}" if lock.lacks else ""
        say(f"DEGRADED: the vendor's files were out of reach; this is from {lock.source}{lacks}.")


def _build(request: api.Request, settings: api.Settings, talk: bool) -> Result:
    build = api.build(request, settings, ConsoleReporter())
    if talk:
        say(f"{'Up to date' if build.reused else 'Built'}: {build.lock.title}")
        packages = [artifact for artifact in build.artifacts if artifact.format == "conda"]
        rows = [
            (a.format, _shown(a.path), human_size(a.size)) for a in build.files if a not in packages
        ]
        if build.channel:
            total = human_size(sum(package.size for package in packages))
            rows.insert(0, ("conda", _shown(build.channel), f"{total} in {len(packages)} packages"))
        say_table([*rows, ("lock", _shown(build.lock_path), "")], indent="  ")
        if build.channel:
            channel = shlex.quote(build.channel.as_uri())
            spec = f"{build.lock.metapackage}={build.lock.version}"
            say(f"Install: conda create -n sdk --override-channels -c {channel} {spec}")
        if bundles := [a.path for a in build.artifacts if a.format == BUNDLE]:
            say(f"Or, on a bare host: sh {shlex.quote(bundles[0].name)} --prefix DIR")
        for name, why in build.skipped.items():
            say(f"NO {name.upper()}: {why}")
        _say_degraded(build.lock)
    details = {"lock": build.lock_path, "channel": build.channel, "reused": build.reused}
    files = {"artifacts": build.artifacts, "sidecars": build.sidecars, "skipped": build.skipped}
    return _identity(build.lock) | details | files


def _fetch(request: api.Request, settings: api.Settings, talk: bool) -> Result:
    fetched = api.fetch(request, settings, ConsoleReporter())
    lock = fetched.lock
    names = {blob.input: blob.filename for blob in (*lock.blobs, *lock.runtime)}
    files = [
        {"filename": names[name], **vars(file)} for name, file in sorted(fetched.files.items())
    ]
    if talk:
        total = human_size(sum(file.size for file in fetched.files.values()))
        say(f"{settings.cache} has the {len(files)} files ({total}) of {lock.title}")
        say(f"Build with: sdkpack --offline --lock {shlex.quote(_shown(fetched.lock_path))}")
        _say_degraded(lock)
    return _identity(lock) | {
        "lock": fetched.lock_path,
        "cache": settings.cache,
        "files": files,
        "skipped": fetched.skipped,
    }


def _dry_run(request: api.Request, settings: api.Settings, talk: bool) -> Result:
    plan = api.plan(request, settings, ConsoleReporter())
    lock = plan.lock
    runtime = lock.runtime if BUNDLE in plan.formats else ()
    if talk:
        say(f"Plan: {lock.title}, as {', '.join(plan.formats)}\nCache key: {plan.key}\nFiles:")
        for blob in (*lock.blobs, *runtime):
            size = f"{human_size(blob.size)} ({blob.size} bytes)" if blob.size else "size not known"
            name = blob.requirement or blob.channel
            by_name = (
                name
                and f"{name}, resolved by name through {'pip' if blob.requirement else '.condarc'}"
            )
            say(f"  {blob.filename}  {size}\n    {blob.url or by_name or 'given with --installer'}")
            hashes = " or ".join(blob.hashes) or "not known"
            say(f"    sha256 {hashes}{'' if blob.pinned else ' (unpinned)'}")
        say("Components:")
        say_table(((c.name, c.package, c.version, c.reason) for c in lock.components), indent="  ")
        if lock.lacks:
            say(f"Lacks: {some(lock.lacks, 40)}")
    fields = ("name", "package", "version", "development", "reason")
    return _identity(lock) | {
        "dry_run": True,
        "key": plan.key,
        "formats": plan.formats,
        "files": lock.blobs,
        "runtime": runtime,
        "components": [{name: getattr(c, name) for name in fields} for c in lock.components],
        "packages": plan.packages,
        "lock": None,
        "artifacts": [],
    }
