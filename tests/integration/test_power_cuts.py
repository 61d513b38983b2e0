"""Success means that it is on the disk: a copy of the disk, made at that moment, has all of it."""

import os
import subprocess
from contextlib import contextmanager

import pytest
from support.acme import USUAL, Release, describe
from support.bundles import snapshot
from support.programs import run, unavailable
from support.squashfs import need_tools


@contextmanager
def mounted(image, folder):
    folder.mkdir(exist_ok=True)
    # The journal commits only when asked to, and a rename does not flush its file.
    options = "loop,commit=600,noauto_da_alloc"
    if os.geteuid() != 0 or run("mount", "-o", options, image, folder, check=False).returncode:
        unavailable("mounting an image needs root and a loop device")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


class Disk:
    def __init__(self, image, folder):
        self.image = image
        self.folder = folder

    def survives_a_power_cut(self):
        copy = self.image.with_name("copy")
        run("cp", "--sparse=always", self.image, copy)
        with mounted(copy, copy.with_name("after")) as after:
            return shown(after) == shown(self.folder)


def shown(folder):
    """Work folders and locks may come back, and the next run clears them."""
    passing = (".sdkpack-work-", ".sdkpack/work", ".sdkpack.lock", ".sdkpack/lock", "partial/")
    return {k: v for k, v in snapshot(folder).items() if not any(name in k for name in passing)}


@pytest.fixture
def disk(tmp_path):
    with (image := tmp_path / "image").open("wb") as stream:
        stream.truncate(64 << 20)
    run("mkfs.ext4", "-q", image)
    with mounted(image, tmp_path / "disk") as folder:
        yield Disk(image, folder)


@pytest.mark.full
def test_the_copy_loses_what_was_not_synced(disk):
    (disk.folder / "file").write_text("not synced")
    assert not disk.survives_a_power_cut()


@pytest.mark.parametrize(
    "format_name", ["conda", "tar", "zip", "tree", "recipe", "bundle", "squashfs"]
)
def test_builds(bundler, disk, format_name):
    if format_name == "squashfs":
        need_tools()
    arguments = describe(bundler, "1.0.0", USUAL)
    bundler(*arguments, "--format", format_name, "--out", disk.folder / "new/out")
    assert len(shown(disk.folder)) > 1 and disk.survives_a_power_cut()


def test_caches_channels_patches_and_extracts(cli, bundler, disk):
    one = Release(bundler, "one", "1.0.0")
    fetch = ("fetch", *describe(cli, "1.0.0", USUAL), "--format", "tar")
    for command in (
        (*fetch, "--cache", "disk/cache"),
        ("install", one.file, "--extract", "disk/new/extracted"),
        ("publish", one.file, "--to", "disk/new/share"),
        ("diff", one.file, one.file, "-o", "disk/patches/fix.sh"),
    ):
        before = shown(disk.folder)
        cli(*command)
        assert shown(disk.folder) != before and disk.survives_a_power_cut(), command


def test_the_life_of_a_prefix(cli, bundler, disk):
    one = Release(bundler, "one", "1.0.0")
    two = Release(bundler, "two", "1.1.0", {"lib/data": b"new"})
    cli("diff", one.file, two.file, "-o", "patch")
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", cli.folder / "key")
    for command in (
        ("install", one.file),
        ("install", "patch"),
        ("rollback",),
        ("install", two.file),
        ("trust", "key.pub"),
        ("trust", "--clear"),
        ("prune", "--keep", "0"),
        ("uninstall",),
    ):
        cli(*command, "--prefix", "disk/opt/p")
        assert disk.survives_a_power_cut(), command
        if command[0] != "uninstall":
            with mounted(cli.folder / "copy", cli.folder / "after"):
                cli("verify", "after/opt/p")
