"""`build`, `fetch` and `recipe`."""

import hashlib
import os
import shlex
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sdkpack import api, matrix
from sdkpack.base.console import failure_json, say, say_json, say_table, tell_failure
from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.cli.dry_run import Result, dry_run, identity
from sdkpack.cli.requests import requests_of
from sdkpack.cli.site import ConsoleReporter, container_options, settings_of
from sdkpack.model.plan import BUNDLE
from sdkpack.node.commands import as_json, say_findings

Outcome = Result | api.SdkpackError


def build_command(options: Namespace) -> int:
    if not options.container and (options.env or options.gpus or options.interactive):
        raise api.UsageError(
            "--env, --gpus and --interactive are for a container", "Add --container."
        )
    return _run(options, _in_container if options.container else None)


def fetch_command(options: Namespace) -> int:
    return _run(options, _fetch)


def recipe_command(options: Namespace) -> int:
    options.format.append("recipe")
    options.check = False
    return _run(options, None)


def _run(
    options: Namespace, job: Callable[[api.Request, api.Settings, Namespace], Result] | None
) -> int:
    """With no `job`, build."""
    settings, reporter = settings_of(options), ConsoleReporter()
    requests, several = requests_of(options, settings)
    plans = [api.plan(r, settings) for r in requests if several]  # a slip should show at once
    outcomes: Sequence[Outcome]
    if options.dry_run:
        outcomes = [dry_run(request, settings, not options.json) for request in requests]
    elif job:
        outcomes = [matrix.attempt(partial(job, r, settings, options)) for r in requests]
    elif several or options.executor:
        builds = matrix.build(requests, settings, reporter)
        outcomes = [_built(b, options) if isinstance(b, api.Build) else b for b in builds]
    else:
        outcomes = [_built(api.build(requests[0], settings, reporter), options)]
    if several:
        _summarise(plans, outcomes, options)
    elif isinstance(outcomes[0], api.SdkpackError):
        raise outcomes[0]
    elif options.json:
        say_json(outcomes[0])
    return max(_exit_status(outcome, options) for outcome in outcomes)


def _exit_status(outcome: Outcome, options: Namespace) -> int:
    if isinstance(outcome, api.SdkpackError):
        return outcome.exit_status
    # The default formats are what can be had; one that was named must be delivered.
    named, checked = options.format or options.split or options.sign, outcome.get("check")
    return int(
        bool(named and outcome.get("skipped")) or (isinstance(checked, dict) and not checked["ok"])
    )


def _summarise(plans: Sequence[api.Plan], outcomes: Sequence[Outcome], options: Namespace) -> None:
    key = hashlib.sha256(" ".join(sorted(plan.key for plan in plans)).encode()).hexdigest()
    done = "planned" if options.dry_run else "fetched" if options.command == "fetch" else "built"
    results, rows = [], []
    for plan, outcome in zip(plans, outcomes, strict=True):
        if isinstance(outcome, api.SdkpackError):
            tell_failure(outcome, f"{plan.lock.title}: ")
            results.append(
                identity(plan.lock) | failure_json(outcome) | {"state": "failed", "artifacts": []}
            )
            remark = outcome.message.partition("\n")[0][:100]
        else:
            state = "reused" if outcome.get("reused") else done
            results.append(
                outcome | {"state": "failed" if _exit_status(outcome, options) else state}
            )
            remark = next((mark for mark in ("degraded", "fallback") if outcome.get(mark)), "")
        fields = ("state", "sdk", "version", "platform", "chip", "source")
        rows.append([*(results[-1][name] or "" for name in fields), remark])
    if options.json:
        say_json({"builds": results, "key": key})
    else:
        say(f"\nSummary (cache key {key}):")
        say_table(rows, "  ")


def _in_container(request: api.Request, settings: api.Settings, options: Namespace) -> Result:
    inside, reporter = container_options(options), ConsoleReporter()
    result = api.build_in_container(
        request, options.container, inside, settings, reporter, options.check
    )
    if not options.json:
        say(f"Built in {options.container}:")
        say_table(
            ((a["format"], _shown(Path(a["path"])), a["sha256"]) for a in result["artifacts"]), "  "
        )
        say_table(
            (f["state"], f["topic"], f["detail"])
            for f in result.get("check", {}).get("findings", ())
        )
    return result


def _shown(path: Path) -> str:
    here = Path.cwd()
    return os.path.relpath(path) if path.is_relative_to(here) else str(path)


def _say_fallback(lock: api.Lock) -> None:
    if lock.degraded:
        lacks = f"; it lacks {some(lock.lacks, 40)}" if lock.lacks else ""
        say(f"DEGRADED: the vendor's files were out of reach; this is from {lock.source}{lacks}.")
    elif lock.is_fallback:
        say(f"The vendor's files were out of reach; this is from {lock.source}.")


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


def _built(build: api.Build, options: Namespace) -> Result:
    checked = api.check_build(build) if options.check else None
    if not options.json:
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
        _say_fallback(build.lock)
        if checked:
            say_findings(checked)
    details = {"lock": build.lock_path, "channel": build.channel, "reused": build.reused}
    files = {"artifacts": build.artifacts, "sidecars": build.sidecars, "skipped": build.skipped}
    return identity(build.lock) | details | files | ({"check": as_json(checked)} if checked else {})


def _fetch(request: api.Request, settings: api.Settings, options: Namespace) -> Result:
    fetched = api.fetch(request, settings, ConsoleReporter())
    lock = fetched.lock
    names = {blob.input: blob.filename for blob in (*lock.blobs, *lock.runtime)}
    files = [
        {"filename": names[name], **vars(file)} for name, file in sorted(fetched.files.items())
    ]
    if not options.json:
        total = human_size(sum(file.size for file in fetched.files.values()))
        say(f"{settings.cache} has the {len(files)} files ({total}) of {lock.title}")
        say(f"Build with: sdkpack --offline --lock {shlex.quote(_shown(fetched.lock_path))}")
        _say_fallback(lock)
    return identity(lock) | {
        "lock": fetched.lock_path,
        "cache": settings.cache,
        "files": files,
        "skipped": fetched.skipped,
    }
