"""Making and mounting squashfs images."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sdkpack.images.squashfs_tools import UnusableToolError, find_tool
from support.programs import need, run, unavailable

WAYS_TO_MOUNT = ("loop", "squashfuse")


def need_tools():
    try:
        for name in ("mksquashfs", "unsquashfs"):
            find_tool(name, "this test", "")
    except UnusableToolError as error:
        unavailable(error.message)


def image_of(cli, *arguments, **options):
    need_tools()
    result = cli.json(*arguments, "--format", "squashfs", **options)
    return Path(result["artifacts"][0]["path"])


@contextmanager
def mounted(image, folder, way):
    folder.mkdir(parents=True)
    if way == "loop":
        mount = ("mount", "-t", "squashfs", "-o", "loop,ro")
        unmount = ["umount"]
        lacking = "mounting an image needs root and a loop device"
    else:
        mount = ("squashfuse",)
        unmount = [need("fusermount"), "-u"]
        lacking = "squashfuse needs /dev/fuse"
    if way == "loop" and os.geteuid() != 0:
        unavailable(lacking)
    if (done := run(*mount, image, folder, check=False)).returncode:
        unavailable(f"{lacking}: {done.stderr.strip()}")
    try:
        yield folder
    finally:
        subprocess.run([*unmount, folder], check=True)


def conda_environment(folder, *specs):
    """The programs of packages that only the slow tier needs, from conda-forge."""
    if not (folder / "bin").is_dir():
        run("micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *specs)
    return folder / "bin"
