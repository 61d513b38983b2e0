"""`build`, `fetch` and `recipe`."""

import os
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from sdkpack import api
from sdkpack.cli.older_interface import with_older_options
from sdkpack.cli.site import ConsoleReporter, settings_of
from sdkpack.installer.console import say, say_json, say_table
from sdkpack.installer.errors import some
from sdkpack.installer.files import human_size
from sdkpack.model import Blob
from sdkpack.model.plan import BUNDLE
from sdkpack.stages.resolve.selection import words

Result = dict[str, object]


def build_command(options: Namespace) -> int:
    return _for_each_request(options, _build)


def fetch_command(options: Namespace) -> int:
    return _for_each_request(options, _fetch)


def recipe_command(options: Namespace) -> int:
    options.format.append("recipe")
    return _for_each_request(options, _build)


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
            skip_parts=options.skip_part,
            vendor_patches=options.vendor_patch,
            vendor_ca=options.vendor_ca,
            run_vendor_installer=options.run_vendor_installer,
            lock=options.lock,
            formats=options.format,
            backend=options.backend,
            split=options.split,
            sign=options.sign,
            out=options.out or api.Request.out,
            compression=options.compression,
            build_number=options.build_number,
        )
        for sdk in words(options.sdk) or [""]
        for platform in words(options.platform) or [""]
    ]
    requests = [with_older_options(request, options) for request in requests]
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
        "chip": lock.chip,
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


def _say_next_steps(build: api.Build) -> None:
    lock, made = build.lock, {a.format: a.path for a in reversed(build.artifacts)}
    if build.channel and lock.repack and lock.repack.kind == "packages":
        say(f"Put this channel before conda-forge: {build.channel.as_uri()}")
    elif build.channel:
        channel, spec = shlex.quote(build.channel.as_uri()), f"{lock.metapackage}={lock.version}"
        say(f"Install: conda create -n sdk --override-channels -c {channel} {spec}")
    if BUNDLE in made and lock.for_windows:
        say(f"On a bare host: extract {made[BUNDLE].name}, then run install.ps1 -Prefix DIR")
    elif BUNDLE in made:
        say(f"On a bare host: sh {shlex.quote(made[BUNDLE].name)} --prefix DIR")
    if "recipe" in made:
        say(f"Build it: conda-build --no-anaconda-upload {shlex.quote(_shown(made['recipe']))}")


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
        _say_next_steps(build)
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


def _say_blob(blob: Blob) -> None:
    size = f"{human_size(blob.size)} ({blob.size} bytes)" if blob.size else "size not known"
    by_name = blob.origin and f"{blob.origin}, resolved by name through {blob.source}"
    hashes = " or ".join(blob.hashes) or ("from the channel" if blob.channel else "not known")
    remarks = [
        "" if blob.pinned else "unpinned",
        f"MD5 {blob.md5}" if blob.md5 else "",
        "needs a login" if blob.login else "",
    ]
    remark = f" ({', '.join(filter(None, remarks))})" if any(remarks) else ""
    say(f"  {blob.filename}  {size}\n    {blob.url or by_name or 'to be given by hand'}")
    say(f"    sha256 {hashes}{remark}" + (f"\n    {blob.note}" if blob.note else ""))


def _dry_run(request: api.Request, settings: api.Settings, talk: bool) -> Result:
    plan = api.plan(request, settings, ConsoleReporter())
    lock = plan.lock
    runtime = lock.runtime if plan.needs_runtime else ()
    if talk:
        say(f"Plan: {lock.title}, as {', '.join(plan.formats)}\nCache key: {plan.key}\nFiles:")
        for blob in (*lock.blobs, *runtime):
            _say_blob(blob)
        say("Components:")
        say_table(((c.name, c.package, c.version, c.reason) for c in lock.components), indent="  ")
        say_table((name.replace("_", " ") + ":", text) for name, text in lock.facts.items())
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
        "facts": lock.facts,
        "lock": None,
        "artifacts": [],
    }
