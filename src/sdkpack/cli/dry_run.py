"""`--dry-run`: the plan, as text and as JSON."""

from sdkpack import api
from sdkpack.base.console import say, say_table
from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.cli.site import ConsoleReporter
from sdkpack.model import Blob

Result = dict[str, object]


def identity(lock: api.Lock) -> Result:
    return {
        "sdk": lock.sdk,
        "version": lock.version,
        "platform": lock.platform,
        "source": lock.source,
        "chip": lock.chip,
        "degraded": lock.degraded,
        "fallback": lock.is_fallback,
        "lacks": lock.lacks,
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


def dry_run(request: api.Request, settings: api.Settings, talk: bool) -> Result:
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
    return identity(lock) | {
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
