"""A build inside a container: this sdkpack, on the image's Python, with no network."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import sdkpack
from sdkpack.base.errors import IntegrityError, UsageError
from sdkpack.base.host import host_platform
from sdkpack.base.text import last_line, redact, words
from sdkpack.base.versions import version_key
from sdkpack.base.workspace import workspace
from sdkpack.images.engine import Container, ContainerOptions, Engine, Mount
from sdkpack.images.squashfs_tools import OLDEST_VERSION, version_in
from sdkpack.model import Request, SdkpackError
from sdkpack.pipeline.build import fetch
from sdkpack.pipeline.site import Site
from sdkpack.shipped import shipped_files
from sdkpack.stages.emit.squashfs import SQUASHFS
from sdkpack.tree.node_rules import NodeRules

_ASK = """
import os, platform
print(platform.python_version(), platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"))
"""
_ONLY_FOR_FETCHING = ("pip", "py-rattler", "requests", "truststore", "urllib3")
# $1: a shell to leave, or nothing.
_SCRIPT = """
shell=$1 status=0
shift
"$@" >/sdkpack/result/json </dev/null || status=$?
[ -z "$shell" ] || "$shell" -i
exit $status
"""


def build_in_image(
    request: Request, image: str, options: ContainerOptions, site: Site, *, check: bool
) -> dict[str, Any]:
    engine = Engine(site.settings)
    engine.platform_of(image, host_platform())
    if SQUASHFS in words(request.formats):
        _require_mksquashfs(engine, image)
    folders = {"out": Path(request.out).absolute(), "cache": site.cache.root.absolute()}
    named = {"sign": request.sign, "vendor-ca": request.vendor_ca, "base-image": request.base_image}
    files = {option: Path(path).absolute() for option, path in named.items() if path}
    with workspace(site.cache.scratch) as work:
        libraries = _libraries(_python_of(engine, image), site)
        fetched = fetch(request, site)
        _copy_sdkpack(work / "code")
        (work / "result").mkdir()

        arguments = _arguments(request, {"lock": fetched.lock_path, **folders, **files}, site)
        if check:
            arguments.append("--check")
        shell = "sh" if options.interactive else ""
        job = Container(image, ["sh", "-c", _SCRIPT, "sh", shell])
        job.command += ["python3", "-B", "-m", "sdkpack", *arguments]
        job.mounts += [Mount(path, str(path), writable=True) for path in folders.values()]
        job.mounts += [Mount(path, str(path)) for path in files.values()]
        job.mounts += [
            Mount(work / "code", "/sdkpack/code"),
            Mount(libraries, "/sdkpack/libraries"),
            Mount(work / "result", "/sdkpack/result", writable=True),
        ]
        job.flags.append("--env=PYTHONPATH=/sdkpack/code:/sdkpack/libraries")
        # So that the artifacts are ours. podman's root is the user who runs it.
        job.flags.append("--user=0" if engine.is_podman else f"--user={os.getuid()}:{os.getgid()}")
        if options.gpus:
            accelerator = (fetched.lock.proof or NodeRules()).accelerator
            engine.give_devices(job, fetched.lock.sdk, accelerator, options.gpus)
        status = engine.run(job, options, None if options.interactive else sys.stderr.fileno())
        return _result(work / "result/json", status)


def _arguments(request: Request, paths: dict[str, Path], site: Site) -> list[str]:
    """The options that the lock does not hold."""
    values = {
        **paths,
        "format": ",".join(request.formats),
        "split": request.split,
        "backend": request.backend,
        "jobs": site.settings.jobs,
    }
    arguments = [f"--{option}={value}" for option, value in values.items() if value]
    if request.compact:
        arguments.append("--compact")
    if request.run_vendor_installer:
        arguments.append("--run-vendor-installer")
    return [*arguments, "--offline", "--json"]


def _result(path: Path, status: int) -> dict[str, Any]:
    try:
        result: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise SdkpackError(f"the container ended with status {status}", "See above.") from None
    if "error" in result:
        kind = {2: UsageError, 3: IntegrityError}.get(status, SdkpackError)
        raise kind(f"in the container: {result['error']}", result["hint"])
    return result


def _answer(engine: Engine, image: str, command: list[str]) -> str:
    with tempfile.TemporaryFile() as answer:
        engine.run(Container(image, command), ContainerOptions(), answer)
        answer.seek(0)
        return answer.read().decode(errors="replace")


def _require_mksquashfs(engine: Engine, image: str) -> None:
    version = version_in(_answer(engine, image, ["sh", "-c", "mksquashfs -version 2>&1"]))
    if version_key(version) < version_key(OLDEST_VERSION):
        raise SdkpackError(
            f"--format squashfs needs mksquashfs {OLDEST_VERSION} or newer, which {image} lacks",
            "Name an image that has squashfs-tools, or leave out that format.",
        )


def _python_of(engine: Engine, image: str) -> tuple[str, str, str]:
    """Its version, machine and glibc."""
    said = _answer(engine, image, ["python3", "-c", _ASK]).split()
    if len(said) != 4 or version_key(said[0]) < (3, 11):
        raise SdkpackError(
            f"{image} has no python3 of 3.11 or newer on glibc", "Name another image."
        )
    return said[0], said[1], said[3]


def _requirements(version: str) -> list[str]:
    """What a build imports on that Python, in the versions that are installed here."""
    from packaging.requirements import Requirement  # slow to import
    from packaging.utils import canonicalize_name

    markers = {
        "python_version": version.rpartition(".")[0],
        "python_full_version": version,
        "extra": "",
    }
    pins = dict[str, str]()
    pending = list(metadata.requires("sdkpack") or ())
    while pending:
        needed = Requirement(pending.pop())
        name = canonicalize_name(needed.name)
        if name in (*pins, *_ONLY_FOR_FETCHING) or (
            needed.marker and not needed.marker.evaluate(markers)
        ):
            continue
        try:
            pins[name] = f"{name}=={metadata.version(name)}"
            pending += metadata.requires(name) or ()
        except metadata.PackageNotFoundError:
            pins[name] = f"{name}{needed.specifier}"
    return sorted(pins.values())


def _libraries(python: tuple[str, str, str], site: Site) -> Path:
    version, machine, glibc = python
    minors = range(5, version_key(glibc)[1] + 1)
    tags = [*(f"manylinux_2_{minor}" for minor in minors), "manylinux2014"]
    arguments = [f"--python-version={version}", *(f"--platform={tag}_{machine}" for tag in tags)]
    arguments += ["--no-deps", "--only-binary=:all:", "--no-compile", *_requirements(version)]
    folder = site.cache.root / "pythons" / hashlib.sha256(repr(arguments).encode()).hexdigest()[:16]
    if folder.is_dir():
        return folder
    if site.settings.offline:
        raise SdkpackError(
            "the cache has no libraries for that Python", "Run once without --offline."
        )
    site.reporter.note(f"Fetching sdkpack's libraries for Python {version}")
    with workspace(folder.parent) as work:
        command = [sys.executable, "-m", "pip", "install", "-q", f"--target={work}/all", *arguments]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if done.returncode:
            said = redact(last_line(done.stderr))
            raise SdkpackError(
                f"pip has no libraries for Python {version}: {said}", "Name another image."
            )
        with suppress(OSError):  # another build came first
            (work / "all").rename(folder)
    return folder


def _copy_sdkpack(folder: Path) -> None:
    """As a wheel would install it."""
    for name, path in shipped_files().items():
        copy = folder / "sdkpack" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)
    info = folder / f"sdkpack-{sdkpack.__version__}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: sdkpack\nVersion: {sdkpack.__version__}\n")
    entry_points = metadata.distribution("sdkpack").read_text("entry_points.txt")
    (info / "entry_points.txt").write_text(entry_points or "")
