"""How a plan, a fetch and a build are shown, as text and as JSON."""

import os
import shlex
from pathlib import Path
from typing import Any

from sdkpack import api
from sdkpack.base.console import say, say_table
from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.base.text import printable
from sdkpack.cli.comparisons import summary
from sdkpack.model import Blob
from sdkpack.model.application import WHEELHOUSE, minor_version
from sdkpack.model.plan import BUNDLE

JsonResult = dict[str, object]


def lock_json(lock: api.Lock) -> JsonResult:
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


def _runtime_of(plan: api.Plan) -> tuple[Blob, ...]:
    return plan.lock.runtime if plan.needs_runtime else ()


def _say_application(plan: api.Plan) -> None:
    """A line for each of its many files. The JSON has their hashes."""
    lock = plan.lock
    own = lock.sdk_blobs
    rows = [(b.filename, human_size(b.size) if b.size else "") for b in lock.blobs if b not in own]
    if runtime := _runtime_of(plan):
        rows.append(("the installer's own Python", human_size(sum(b.size or 0 for b in runtime))))
    say_table(rows, "  ")
    say(f"In all: {human_size(sum(blob.size or 0 for blob in (*lock.blobs, *runtime)))}")


def say_plan(plan: api.Plan) -> None:
    lock = plan.lock
    formats = (
        f"compact {name}" if plan.compact and name == BUNDLE else name for name in plan.formats
    )
    say(f"Plan: {lock.title}, as {', '.join(formats)}\nCache key: {plan.key}\nFiles:")
    for blob in (*lock.sdk_blobs, *_runtime_of(plan)):
        if blob in lock.blobs or not lock.application:
            _say_blob(blob)
    if lock.application:
        _say_application(plan)
    say("Components:")
    say_table(((c.name, c.package, c.version, c.reason) for c in lock.components), indent="  ")
    say_table((name.replace("_", " ") + ":", text) for name, text in lock.facts.items())
    if lock.lacks:
        say(f"Lacks: {some(lock.lacks, 40)}")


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


def _shown(path: Path) -> str:
    here = Path.cwd()
    return os.path.relpath(path) if path.is_relative_to(here) else str(path)


def _say_fallback(lock: api.Lock) -> None:
    if lock.degraded:
        lacks = f"; it lacks {some(lock.lacks, 40)}" if lock.lacks else ""
        say(f"DEGRADED: the vendor's files were out of reach; this is from {lock.source}{lacks}.")
    elif lock.is_fallback:
        say(f"The vendor's files were out of reach; this is from {lock.source}.")


def _conda_spec(build: api.Build) -> str:
    """With the build string if the channel has other builds, which a solver might prefer."""
    name, version = build.lock.metapackage, build.lock.version
    start = f"{name}-{version}-"
    for artifact in build.artifacts:
        path = artifact.path
        is_metapackage = artifact.format == "conda" and path.name.startswith(start)
        if is_metapackage and len(list(path.parent.glob(f"{start}*.conda"))) > 1:
            return f"{name}={version}={path.stem.removeprefix(start)}"
    return f"{name}={version}"


def _say_next_steps(build: api.Build) -> None:
    lock = build.lock
    made = {a.format: a.path for a in reversed(build.artifacts)}
    if build.channel and lock.repack and lock.repack.kind == "packages":
        say(f"Put this channel before conda-forge: {build.channel.as_uri()}")
    elif build.channel:
        channel = shlex.quote(build.channel.as_uri())
        say(f"Install: conda create -n sdk --override-channels -c {channel} {_conda_spec(build)}")
    if BUNDLE in made and lock.for_windows:
        say(f"On a bare host: extract {made[BUNDLE].name}, then run install.ps1 -Prefix DIR")
    elif BUNDLE in made:
        say(f"On a bare host: sh {shlex.quote(made[BUNDLE].name)} --prefix DIR")
    if BUNDLE in made and lock.carries_application:
        say("Then: DIR/bin/sdkctl run -- python SCRIPT")
    if WHEELHOUSE in made and lock.application:
        requirements = shlex.quote(_shown(made[WHEELHOUSE] / "requirements.txt"))
        python = f"python{minor_version(lock.application.python)}"
        say(f"Install the wheels: {python} -m pip install --no-index -r {requirements}")
    if "squashfs" in made:
        say(f"Mount it: squashfuse {shlex.quote(made['squashfs'].name)} DIR; . DIR/activate.sh")
    if "recipe" in made:
        say(f"Build it: conda-build --no-anaconda-upload {shlex.quote(_shown(made['recipe']))}")


def say_build(build: api.Build) -> None:
    say(f"{'Up to date' if build.reused else 'Built'}: {build.lock.title}")
    packages = [artifact for artifact in build.artifacts if artifact.format == "conda"]
    rows = []
    if build.channel:
        total = human_size(sum(package.size for package in packages))
        rows.append(("conda", _shown(build.channel), f"{total} in {len(packages)} packages"))
    for file in build.files:
        if file not in packages:
            rows.append((file.format, _shown(file.path), human_size(file.size)))
    rows.append(("lock", _shown(build.lock_path), ""))
    say_table(rows, indent="  ")
    for comparison in build.contents.comparisons:
        if comparison.manifests:
            say(f"{comparison.file}, by its own manifests: {summary(comparison)}")
    _say_next_steps(build)
    for name, why in build.skipped.items():
        say(f"NO {name.upper()}: {why}")
    _say_fallback(build.lock)
    if build.contents.lacks:
        say(f"DEGRADED: it lacks {printable(build.contents.lacks)}. See docs/self-check.md.")


def build_json(build: api.Build) -> JsonResult:
    return lock_json(build.lock) | {
        "degraded": build.degraded,
        "degraded_by": build.contents.lacks,
        "vendor_manifests": build.contents.comparisons,
        "lock": build.lock_path,
        "channel": build.channel,
        "reused": build.reused,
        "artifacts": build.artifacts,
        "sidecars": build.sidecars,
        "skipped": build.skipped,
    }


def say_container_build(result: dict[str, Any], image: str) -> None:
    say(f"Built in {image}:")
    artifacts = result["artifacts"]
    say_table(((a["format"], _shown(Path(a["path"])), a["sha256"]) for a in artifacts), "  ")
    findings = result.get("check", {}).get("findings", ())
    say_table((finding["state"], finding["topic"], finding["detail"]) for finding in findings)


def say_fetched(fetched: api.Fetched, cache: Path) -> None:
    total = human_size(sum(file.size for file in fetched.files.values()))
    say(f"{cache} has the {len(fetched.files)} files ({total}) of {fetched.lock.title}")
    say(f"Build with: sdkpack --offline --lock {shlex.quote(_shown(fetched.lock_path))}")
    _say_fallback(fetched.lock)


def fetched_json(fetched: api.Fetched, cache: Path) -> JsonResult:
    lock = fetched.lock
    names = {
        blob.input: blob.filename for blob in (*lock.blobs, *lock.runtime, *lock.builder_blobs)
    }
    files = [
        {"filename": names[name], **vars(file)} for name, file in sorted(fetched.files.items())
    ]
    return lock_json(lock) | {
        "lock": fetched.lock_path,
        "cache": cache,
        "files": files,
        "skipped": fetched.skipped,
    }
