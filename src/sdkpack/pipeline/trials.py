"""Trying an artifact: in a clean container, or right after its build."""

import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sdkpack.archives import members_of
from sdkpack.artifacts import open_artifact
from sdkpack.artifacts.archives import ArchiveReader, ImageReader
from sdkpack.artifacts.bundles import BundleReader
from sdkpack.artifacts.squashfs import SquashfsReader
from sdkpack.artifacts.trees import TreeReader
from sdkpack.base.errors import errors_about
from sdkpack.base.host import host_platform
from sdkpack.base.workspace import workspace
from sdkpack.images.engine import Container, ContainerOptions, Engine, Mount
from sdkpack.images.squashfs import is_squashfs
from sdkpack.installer.install import install
from sdkpack.installer.runtimes import unpack_runtime
from sdkpack.model import Manifest, Members, UsageError
from sdkpack.node.check import check
from sdkpack.node.findings import Finding, Findings
from sdkpack.pipeline.runtime import prepare_runtime
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Build
from sdkpack.stages.emit.bundle.runtime import packed_runtime
from sdkpack.stages.resolve import runtime_for
from sdkpack.tree.manifest import find_tree, read_manifest
from sdkpack.tree.packages import open_part, write_members
from sdkpack.tree.writer import TreeWriter

# $1: a bundle, or nothing for a tree that is mounted. $2: a shell to leave, or nothing.
_SCRIPT = """
file=$1 shell=$2 status=0
shift 2
if [ -n "$file" ]; then
  sdkctl() { sh /tmp/sdk/bin/sdkctl "$@"; }
  mkdir -p /tmp && sh "$file" --prefix /tmp/sdk
else
  sdkctl() { /sdkpack/runtime/bin/python -I -S -B -m sdkpack.installer prefix /sdkpack/tree "$@"; }
fi && sdkctl "$@" </dev/null || status=$?
if [ -n "$shell" ]; then sdkctl run -- "$shell" -i || "$shell" -i; fi
exit $status
"""


@dataclass(frozen=True)
class Trial:
    image: str
    status: int  # of the install, or else of the checks or the command


@dataclass(frozen=True)
class _Mounted:
    manifest: Manifest
    mounts: list[Mount]
    bundle: str = ""  # its path in the container; a tree is mounted ready for use


def try_in_images(
    path: Path, images: Sequence[str], command: Sequence[str], options: ContainerOptions, site: Site
) -> list[Trial]:
    engine = Engine(site.settings)
    arguments = ["run", "--", *command] if command else ["check"]
    if options.gpus and not command:
        arguments.append("--require-device")
    shell = "sh" if options.interactive else ""
    with _mounted(path, site) as mounted:
        manifest = mounted.manifest
        script = ["sh", "-c", _SCRIPT, "sh", mounted.bundle, shell, *arguments]
        jobs = [Container(image, script, list(mounted.mounts)) for image in dict.fromkeys(images)]
        for job in jobs:
            platform = engine.platform_of(job.image, manifest.platform)
            if platform != manifest.platform:
                raise UsageError(
                    f"{job.image} is for {platform}, and {path.name} for {manifest.platform}",
                    "Name an image of that platform.",
                )
            if options.gpus:
                engine.give_devices(job, manifest.sdk, manifest.proof.accelerator, options.gpus)
        trials = []
        for job in jobs:
            site.reporter.note(f"Trying {manifest.title} in {job.image}")
            output = None if options.interactive else sys.stderr.fileno()
            trials.append(Trial(job.image, engine.run(job, options, output)))
    return trials


@contextmanager
def _mounted(path: Path, site: Site) -> Iterator[_Mounted]:
    with open_artifact(path) as artifact:
        if isinstance(artifact, ImageReader):
            raise UsageError(f"{path} is an image already", "Load and run it, or try its bundle.")
        if isinstance(artifact, BundleReader):
            if artifact.bundle.is_patch:
                raise UsageError(f"{path} is a patch", "Try the bundle that it leads to.")
            mounts = [Mount(file, f"/sdkpack/{file.name}") for file in artifact.bundle.volume_paths]
            yield _Mounted(artifact.manifest, mounts, bundle=mounts[0].target)
            return
        if not isinstance(artifact, TreeReader | ArchiveReader | SquashfsReader):
            raise UsageError(
                f"{path} is a {artifact.kind}",
                "Name a bundle, a tarball, a squashfs image or a tree.",
            )
    with workspace(site.cache.scratch) as work:
        root = (
            find_tree(path) if isinstance(artifact, TreeReader) else _unpacked(path, work / "tree")
        )
        manifest = read_manifest(root)
        blobs = runtime_for(site.catalog, manifest.platform)
        runtime = prepare_runtime(blobs, manifest.platform, site)
        unpack_runtime(packed_runtime(runtime), work / "runtime")
        mounts = [Mount(root, "/sdkpack/tree"), Mount(work / "runtime", "/sdkpack/runtime")]
        yield _Mounted(manifest, mounts)


def _unpacked(archive: Path, folder: Path) -> Path:
    if is_squashfs(archive):
        image = SquashfsReader(archive)
        image.manifest_bytes()  # refuses somebody else's image before it is unpacked
        with errors_about(archive), image.members() as members:
            _write_tree(members, folder)
        return find_tree(folder)
    with errors_about(archive), members_of(archive) as members:
        _write_tree(members, folder)
        return find_tree(next(folder.iterdir(), folder))


def _write_tree(members: Members, folder: Path) -> None:
    writer = TreeWriter(folder)
    for member in members:
        if member.kind == "link":
            writer.link(member.path, member.target)
        elif member.kind == "file":
            with writer.file(member.path, member.mode, member.size) as stream:
                stream.writelines(member.content)
    writer.finish()


def check_build(build: Build) -> Findings:
    """`check` on the build's tree, which is unpacked for the time being if need be."""
    made = {artifact.format: artifact.path for artifact in build.artifacts}
    if "tree" in made:
        return check(made["tree"])
    with workspace(build.lock_path.parent) as work:
        if archive := made.get("tar") or made.get("zip") or made.get("squashfs"):
            return check(_unpacked(archive, work / "tree"))
        if "conda" in made and not build.lock.repack:
            packages = [item.path for item in build.artifacts if item.format == "conda"]
            return check(_linked(packages, work / "env"))
        if "bundle" in made and build.lock.platform == host_platform():
            return check(install(made["bundle"], work / "prefix").prefix)
    skipped = Finding(
        "check", "skipped", "it takes a tree, a tarball, conda packages or a native bundle"
    )
    return Findings(socket.gethostname(), build.lock.title, [skipped])


def _linked(packages: Sequence[Path], folder: Path) -> Path:
    writer = TreeWriter(folder)
    for package in packages:
        with open_part(package, "pkg", package) as archive:
            write_members(archive, writer, "info/")
    writer.finish()
    return folder
