"""How `--dry-run` shows a plan, as text and as JSON."""

from sdkpack import api
from sdkpack.base.console import say, say_fields, say_table, say_wrapped
from sdkpack.base.files import human_size
from sdkpack.cli.build_results import JsonResult, lock_json
from sdkpack.cli.needs import fact_fields, size_of
from sdkpack.model import Blob
from sdkpack.model.layout import BASE
from sdkpack.model.lock import ADVICE_SUFFIX
from sdkpack.model.plan import BUNDLE

_FEW_COMPONENTS = 16  # each gets a line
_FEW_FILES = 3  # each gets its URL and hash
_LARGEST_FILES = 8
_LONGEST_LABEL = 30
_NEEDED = "needed by those"


def say_plan(plan: api.Plan, verbose: bool) -> None:
    lock = plan.lock
    formats = (
        f"compact {name}" if plan.compact and name == BUNDLE else name for name in plan.formats
    )
    say(f"Plan: {lock.title}, as {', '.join(formats)}")
    advice = {name: text for name, text in lock.facts.items() if name.endswith(ADVICE_SUFFIX)}
    facts = {name: text for name, text in lock.facts.items() if name not in advice}
    say_fields([*fact_fields(facts, lock.platform), ("lacks", ", ".join(lock.lacks))])
    for text in advice.values():
        say(text)  # unwrapped, as it has an option to copy
    say("Components:")
    if verbose:
        say_table(((c.name, c.package, c.version, c.reason) for c in lock.components), "  ")
    else:
        _say_components(lock)
    blobs = (*lock.blobs, *_runtime_of(plan))
    say(f"Files ({len(blobs)}, {size_of(blobs)}):")
    if verbose:
        for blob in blobs:
            _say_blob(blob)
        say(f"Cache key: {plan.key}")
    else:
        _say_files(plan)


def _say_components(lock: api.Lock) -> None:
    parts = [part for part in lock.components if part.name != BASE]
    if len(parts) <= _FEW_COMPONENTS:
        say_table(((part.name, part.version, part.reason) for part in parts), "  ")
        return
    by_reason: dict[str, list[str]] = {}
    for part in parts:
        reason = _NEEDED if part.reason.startswith("needed by") else part.reason
        own_version = f" {part.version}" if part.version != lock.version else ""
        by_reason.setdefault(reason, []).append(part.name + own_version)
    for reason in sorted(by_reason, key=lambda text: text == _NEEDED):
        if len(reason) > _LONGEST_LABEL:
            say_wrapped(f"{', '.join(by_reason[reason])}: {reason}", "  ")
        else:
            say_wrapped(", ".join(by_reason[reason]), f"  {reason}: ")


def _say_files(plan: api.Plan) -> None:
    blobs = plan.lock.blobs
    # Those that a person must see to, or has few of, get their details.
    detailed = [b for b in blobs if len(blobs) <= _FEW_FILES or b.login or b.note or not b.pinned]
    for blob in detailed[:_FEW_FILES]:
        _say_blob(blob)
    rest = sorted(
        (b for b in blobs if b not in detailed[:_FEW_FILES]), key=lambda b: -(b.size or 0)
    )
    rows = [(blob.filename, size_of([blob])) for blob in rest[:_LARGEST_FILES]]
    if others := rest[_LARGEST_FILES:]:
        rows.append((f"and {len(others)} more, which -v shows", size_of(others)))
    if runtime := _runtime_of(plan):
        rows.append(("the installer's own Python", size_of(runtime)))
    say_table(rows, "  ")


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


def _runtime_of(plan: api.Plan) -> tuple[Blob, ...]:
    return plan.lock.runtime if plan.needs_runtime else ()


def plan_json(plan: api.Plan) -> JsonResult:
    lock = plan.lock
    fields = ("name", "package", "version", "development", "reason")
    return lock_json(lock) | {
        "dry_run": True,
        "key": plan.key,
        "formats": plan.formats,
        "compact": plan.compact,
        "files": lock.blobs,
        "runtime": _runtime_of(plan),
        "components": [{name: getattr(c, name) for name in fields} for c in lock.components],
        "packages": plan.packages,
        "facts": lock.facts,
        "lock": None,
        "artifacts": [],
    }
