"""`build`, `fetch` and `recipe`."""

import hashlib
from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sdkpack import api, matrix
from sdkpack.base.console import failure_json, say, say_json, say_table, tell_failure
from sdkpack.base.text import words
from sdkpack.cli import build_results as results
from sdkpack.cli.build_results import JsonResult
from sdkpack.cli.common import ConsoleReporter, container_options, settings_of
from sdkpack.cli.nvidia import with_older_options
from sdkpack.cli.plans import plan_json, say_plan
from sdkpack.node.commands import as_json, say_findings

ResultOrError = JsonResult | api.SdkpackError
Action = Callable[[api.Request, api.Settings, Namespace], JsonResult]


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


def _run(options: Namespace, action: Action | None) -> int:
    """With no `action`, build."""
    settings = settings_of(options)
    named = _named_requests(options)
    says_what = any(map(_says_what, named))
    if not (says_what or settings.matrix):
        settings = settings_of(options, of_project=True)
    if settings.matrix and not says_what:
        requests = [request for given in named for request in matrix.requests_of(settings, given)]
        is_matrix = True  # whose result is a list even of one
    else:
        requests, is_matrix = named, len(named) > 1
    # A slip in any entry should show at once.
    plans = [api.plan(request, settings) for request in requests] if is_matrix else []
    outcomes: Sequence[ResultOrError]
    if options.dry_run:
        outcomes = [_dry_run(request, settings, options) for request in requests]
    elif action:
        outcomes = [matrix.attempt(partial(action, r, settings, options)) for r in requests]
    elif is_matrix or options.executor:
        builds = matrix.build(requests, settings, ConsoleReporter(options))
        outcomes = [_report(b, options) if isinstance(b, api.Build) else b for b in builds]
    else:
        outcomes = [_report(api.build(requests[0], settings, ConsoleReporter(options)), options)]
    if is_matrix:
        _summarise(plans, outcomes, options)
    elif isinstance(outcomes[0], api.SdkpackError):
        raise outcomes[0]
    elif options.json:
        say_json(outcomes[0])
    return max(_exit_status(outcome, options) for outcome in outcomes)


def only_application(options: Namespace) -> tuple[str | None, str | None]:
    """The values of --for and --app."""
    if len(options.for_) > 1 or len(options.app) > 1:
        raise api.UsageError(
            "--for and --app take one file", "To join several, name them with -r in another."
        )
    return next(iter(options.for_), None), next(iter(options.app), None)


def _says_what(request: api.Request) -> bool:
    return bool(request.sdk or request.lock or request.installers or request.for_ or request.app)


def _named_requests(options: Namespace) -> list[api.Request]:
    for_, app = only_application(options)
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
            lock=lock,
            carry=options.carry,
            base_image=options.base_image,
            formats=options.format,
            backend=options.backend,
            compact=options.compact,
            split=options.split,
            sign=options.sign,
            # A path differs from the default, so that `--out dist` too wins over an entry.
            out=Path(options.out) if options.out else api.Request.out,
            compression=options.compression,
            build_number=options.build_number,
            for_=for_,
            app=app,
            python=options.python,
            glibc=options.glibc,
        )
        for lock in dict.fromkeys(options.lock) or [None]
        for sdk in dict.fromkeys(words(options.sdk)) or [""]
        for platform in dict.fromkeys(words(options.platform)) or [""]
    ]
    return [with_older_options(request, options) for request in requests]


def _dry_run(request: api.Request, settings: api.Settings, options: Namespace) -> JsonResult:
    plan = api.plan(request, settings, ConsoleReporter(options))
    if not options.json:
        say_plan(plan, options.verbose)
    return plan_json(plan)


def _fetch(request: api.Request, settings: api.Settings, options: Namespace) -> JsonResult:
    fetched = api.fetch(request, settings, ConsoleReporter(options))
    if not options.json:
        results.say_fetched(fetched, settings.cache)
    return results.fetched_json(fetched, settings.cache)


def _in_container(request: api.Request, settings: api.Settings, options: Namespace) -> JsonResult:
    result = api.build_in_container(
        request,
        image=options.container,
        options=container_options(options),
        settings=settings,
        reporter=ConsoleReporter(options),
        check=options.check,
    )
    if not options.json:
        results.say_container_build(result, options.container)
    return result


def _report(build: api.Build, options: Namespace) -> JsonResult:
    findings = api.check_build(build) if options.check else None
    result = results.build_json(build)
    if findings:
        result["check"] = as_json(findings)
    if not options.json:
        results.say_build(build, options.quiet)
        if findings:
            say_findings(findings)
    return result


def _exit_status(outcome: ResultOrError, options: Namespace) -> int:
    if isinstance(outcome, api.SdkpackError):
        return outcome.exit_status
    # The default formats are what can be had; one that was named must be delivered.
    names_formats = options.format or options.compact or options.split or options.sign
    if names_formats and outcome.get("skipped"):
        return 1
    check = outcome.get("check")
    return 1 if isinstance(check, dict) and not check["ok"] else 0


def _state(result: JsonResult, options: Namespace) -> str:
    if _exit_status(result, options):
        return "failed"
    if result.get("reused"):
        return "reused"
    if options.dry_run:
        return "planned"
    return "fetched" if options.command == "fetch" else "built"


def _summarise(
    plans: Sequence[api.Plan], outcomes: Sequence[ResultOrError], options: Namespace
) -> None:
    key = hashlib.sha256(" ".join(sorted(plan.key for plan in plans)).encode()).hexdigest()
    builds, rows = [], []
    for plan, outcome in zip(plans, outcomes, strict=True):
        if isinstance(outcome, api.SdkpackError):
            tell_failure(outcome, f"{plan.lock.title}: ")
            build = results.lock_json(plan.lock) | failure_json(outcome)
            build |= {"state": "failed", "artifacts": []}
            remark = outcome.message.partition("\n")[0][:100]
        else:
            build = outcome | {"state": _state(outcome, options)}
            remark = next((mark for mark in ("degraded", "fallback") if outcome.get(mark)), "")
        builds.append(build)
        fields = ("state", "sdk", "version", "platform", "chip", "source")
        rows.append([*(build[name] or "" for name in fields), remark])
    if options.json:
        say_json({"builds": builds, "key": key})
    elif len(rows) > 1 or options.verbose:
        say(f"\nSummary (cache key {key}):" if options.verbose else "\nSummary:")
        say_table(rows, "  ")
