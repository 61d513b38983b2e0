"""How a fetch and a build are shown, as text and as JSON."""

import shlex
from pathlib import Path
from typing import Any

from sdkpack import api
from sdkpack.base.console import say, say_table
from sdkpack.base.errors import some
from sdkpack.base.files import human_size
from sdkpack.base.text import printable
from sdkpack.cli.common import shown_path
from sdkpack.cli.comparisons import summary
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
        requirements = shlex.quote(shown_path(made[WHEELHOUSE] / "requirements.txt"))
        python = f"python{minor_version(lock.application.python)}"
        say(f"Install the wheels: {python} -m pip install --no-index -r {requirements}")
    if "squashfs" in made:
        say(f"Mount it: squashfuse {shlex.quote(made['squashfs'].name)} DIR; . DIR/activate.sh")
    if "recipe" in made:
        say(f"Build it: conda-build --no-anaconda-upload {shlex.quote(shown_path(made['recipe']))}")


def say_build(build: api.Build, quiet: bool) -> None:
    say(f"{'Up to date' if build.reused else 'Built'}: {build.lock.title}")
    packages = [artifact for artifact in build.artifacts if artifact.format == "conda"]
    rows = []
    if build.channel:
        total = human_size(sum(package.size for package in packages))
        rows.append(("conda", shown_path(build.channel), f"{total} in {len(packages)} packages"))
    for file in build.files:
        if file not in packages:
            rows.append((file.format, shown_path(file.path), human_size(file.size)))
    rows.append(("lock", shown_path(build.lock_path), ""))
    say_table(rows, indent="  ")
    for comparison in build.contents.comparisons:
        if comparison.manifests:
            say(f"{comparison.file}, by its own manifests: {summary(comparison)}")
    if not quiet:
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
    say_table(((a["format"], shown_path(Path(a["path"])), a["sha256"]) for a in artifacts), "  ")
    findings = result.get("check", {}).get("findings", ())
    say_table((finding["state"], finding["topic"], finding["detail"]) for finding in findings)


def say_fetched(fetched: api.Fetched, cache: Path) -> None:
    total = human_size(sum(file.size for file in fetched.files.values()))
    say(f"{cache} has the {len(fetched.files)} files ({total}) of {fetched.lock.title}")
    say(f"Build with: sdkpack --offline --lock {shlex.quote(shown_path(fetched.lock_path))}")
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
