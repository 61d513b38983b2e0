"""Shared folders, odd file systems, media that rename files, and tight limits."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from support.acme import USUAL, Release, describe
from support.bundles import Made, flip, installed, sdkctl, sh
from support.children import GROUP, in_child
from support.programs import REPOSITORY, as_user, need, run, unavailable, with_tmpfs

from sdkpack import api


@pytest.fixture(scope="module")
def one(bundler):
    return Release(bundler, "one", "1.0.0")


@pytest.fixture(scope="module")
def two(bundler):
    return Release(bundler, "two", "1.1.0", {"lib/data": b"DATA\n"})


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ours", "theirs"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    return folder / "ours"


@pytest.fixture(scope="module")
def whole(bundler, key):
    return Made(bundler, "whole", {}, "--sign", key)


@pytest.fixture(scope="module")
def split(bundler, key):
    return Made(bundler, "split", {}, "--sign", key, "--split", "4M")


def member(uid):
    return [f"--groups={GROUP}" if word == "--clear-groups" else word for word in as_user(uid)]


def test_others_can_use_what_was_made_under_umask_077(cli, one):
    cli("install", one.file, "--prefix", "new/p", umask=0o077)
    cli(*describe(cli, "1.0.0", USUAL), "--format", "conda", umask=0o077)
    for top in (cli.folder / "new", cli.dist / "channel"):
        for path in (top, *top.rglob("*")):
            modes = (0o755,) if path.is_dir() else (0o644, 0o755)
            assert stat.S_IMODE(path.stat().st_mode) in modes, path


@pytest.mark.parametrize("umask", [0o002, 0o077])
@pytest.mark.parametrize("sharing", ["setgid", "acl"])
def test_two_admins_share_a_prefix(cli, one, two, sharing, umask):
    first, second = member(60001), member(60002)
    (apps := cli.folder / "apps").mkdir()
    if sharing == "setgid":
        os.chown(apps, 0, GROUP)
        apps.chmod(0o2775)
    else:
        run("setfacl", "-m", f"g:{GROUP}:rwx,d:g:{GROUP}:rwx", apps)
    cli("install", one.file, "--prefix", "apps/p", prefix=first, umask=umask)
    for path in (path for path in apps.rglob("*") if not path.is_symlink()):
        if sharing == "setgid":
            assert path.stat().st_gid == GROUP
        else:
            assert "system.posix_acl_access" in os.listxattr(path)
    cli("install", two.file, "--prefix", "apps/p", prefix=second, umask=umask)
    assert not cli("prune", "--keep", "0", "--prefix", "apps/p", prefix=second).stderr
    assert not cli("uninstall", "--prefix", "apps/p", prefix=first).stderr
    assert os.listdir(apps) == []


def test_a_colleagues_prefix_is_refused_with_its_owner(cli, one, two):
    cli.folder.chmod(0o777)
    cli("install", one.file, "--prefix", "p", prefix=as_user(60001))
    said = cli("install", two.file, "--prefix", "p", prefix=as_user(60002), status=1).stderr
    assert "user 60001" in said and os.listdir(cli.folder / "p/generations") == ["1"]


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    path = tmp_path_factory.mktemp("refusals") / "refusals.so"
    run("gcc", "-shared", "-fPIC", "-o", path, REPOSITORY / "tests/support/refusals.c")
    return path


def test_a_disk_with_no_modes_and_no_links_takes_files_but_no_prefix(cli, one, refusals):
    env = {"LD_PRELOAD": refusals, "REFUSE": "chmod,symlink"}
    stick = cli.folder / "stick"
    build = (*describe(cli, "1.0.0", USUAL), "--format", "conda,tar", "--cache", stick / "cache")
    cli(*build, "--out", stick / "out", env=env)
    cli("publish", stick / "out", "--to", stick / "share", env=env)
    cli("install", one.file, "--extract", stick / "extracted", env=env)
    cli("diff", one.file, one.file, "-o", stick / "patch.sh", env=env)
    for channel in ("out/channel", "share", "extracted/channel"):
        assert cli.json("verify", stick / channel)["checked"] > 3
    for refused, why in (("symlink", "no symbolic links"), ("chmod", "marked as a program")):
        options = {"env": env | {"REFUSE": refused}, "status": 1}
        assert why in cli("install", one.file, "--prefix", stick / "p", **options).stderr
        assert not (stick / "p").exists()


def test_a_share_that_shows_one_mode_for_all_holds_a_prefix(cli, one, two):
    if os.geteuid() != 0:
        unavailable("mounting needs root")
    script = """
        mkdir disk share
        bindfs -f --perms=a=rwx --chmod-deny disk share &
        until mountpoint -q share; do sleep 0.1; done
        trap 'umount share' EXIT
        "$@" install "$ONE" --prefix share/p; "$@" install "$TWO" --prefix share/p
        "$@" verify share/p; "$@" uninstall --prefix share/p
    """
    need("bindfs")
    command = [need("unshare"), "-m", "timeout", "120", "sh", "-ec", script, "sh"]
    assert not cli(prefix=command, env={"ONE": one.file, "TWO": two.file}).stderr
    assert os.listdir(cli.folder / "disk") == []


def test_a_disk_that_is_out_of_inodes_says_so(cli, one):
    disk = with_tmpfs(cli.folder / "disk", "nr_inodes=20")
    said = cli("install", one.file, "--prefix", "disk/p", prefix=disk, status=1).stderr
    assert "out of inodes" in said and "bytes" not in said


RENAMES = {
    "upper case": lambda name, number: name.upper(),
    "8.3": lambda name, number: f"CUDA_00{number}.{'SIG' if name.endswith('sig') else 'SH'}",
    "browser": lambda name, number: name.replace(".sh", " (1).sh") if number == 2 else name,
}


@pytest.mark.parametrize("how", RENAMES)
def test_renamed_volumes_and_signatures_are_found(cli, split, key, how):
    copies = []
    for number, volume in enumerate(split.volumes, 1):
        for path in (Path(f"{volume}.sig"), volume):
            copy = shutil.copy(path, cli.folder / RENAMES[how](path.name, number))
        copies.append(copy)
    signer = ("--require-signer", f"{key}.pub")
    sh(copies[1], "--verify", *signer)
    sh(copies[1], "--prefix", cli.folder / "p", *signer)
    assert installed(cli.folder / "p") == split.tree
    flip(shutil.copy(copies[0], cli.folder / "0 bad copy"), 99_999)
    sh(copies[2], "--list")
    copies[0].unlink()
    for done in (sh(copies[2], "--list", status=3), cli("verify", copies[2], status=3)):
        assert "0 bad copy is altered" in done.stderr


@pytest.mark.parametrize("shape", ["whole", "split", "patch"])
def test_a_required_signer_holds_on_every_route(cli, whole, split, key, shape):
    sh(whole.file, "--prefix", root := cli.folder / "p")
    cli("diff", whole.manifest, whole.file, "-o", "patch.sh", "--sign", key)
    file = {"whole": whole.file, "split": split.file, "patch": cli.folder / "patch.sh"}[shape]
    routes = [("--list", "--prefix", root), ("--verify",)]
    routes += [] if shape == "patch" else [("--extract", cli.folder / "x")]
    saved_on_windows = cli.folder / "key.pub"
    saved_on_windows.write_bytes(
        Path(f"{key}.pub").read_text().replace("\n", "\r\n").encode("utf-16")
    )
    theirs = key.with_name("theirs.pub")
    for route in routes:
        assert not sh(file, *route, "--require-signer", theirs, status=3).stdout
        assert not (cli.folder / "x").exists()
        sh(file, *route, "--require-signer", saved_on_windows)
    assert not cli("install", file, "--list", "--require-signer", theirs, status=3).stdout
    sdkctl(root, "trust", theirs)
    assert not sdkctl(root, "install", file, "--list", status=3).stdout
    assert not sh(file, "--verify", "--prefix", root, status=3).stdout


@pytest.mark.parametrize("shell", ["dash", "bash", "/bin/sh"])
def test_a_piped_bundle_is_not_called_altered(cli, whole, shell):
    done = run("sh", "-c", 'cat "$0" | "$1" -s -- --list', whole.file, shell, check=False)
    assert done.returncode == 2 and "cannot be piped" in done.stderr


def test_a_bundle_that_an_editor_saved_is_called_so(cli, whole):
    (copy := cli.folder / "copy").write_bytes(b"\xef\xbb\xbf" + whole.file.read_bytes())
    for done in (sh(copy, "--list", status=3), cli("verify", copy, status=3)):
        assert "saved as text" in done.stderr


def test_short_memory_is_named_and_never_blamed_on_the_bundle(cli, whole):
    endings = set()
    for megabytes in (60, 120, 200, 300, 1000):
        limit = (need("prlimit"), f"--as={megabytes << 20}")
        done = run(*limit, "dash", whole.file, "--prefix", cli.folder / str(megabytes), check=False)
        assert done.returncode == 0 or "out of memory" in done.stderr, done.stderr
        endings.add(done.returncode)
    assert endings == {0, 1}


def test_a_prefix_whose_path_is_not_utf8(cli, whole):
    root = cli.folder / os.fsdecode(b"caf\xe9")
    sh(whole.file, "--prefix", root)
    assert json.loads(sdkctl(root, "status", "--json").stdout)["prefix"] == str(root)
    assert sdkctl(root, "run", "--", "nvcc").stdout == "nvcc\n"
    sdkctl(root, "uninstall")
    assert not root.exists()


def test_more_volumes_than_open_files(cli, bundler):
    many = Made(bundler, "many", {}, "--split", "128KiB")
    assert len(many.volumes) > 64
    sh(many.file, "--prefix", cli.folder / "p", prefix=(need("prlimit"), "--nofile=48"))
    assert installed(cli.folder / "p") == many.tree


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_what_a_kill_left_closed_does_not_stop_a_colleague(one):
    with tempfile.TemporaryDirectory() as folder:
        as_user(60001)
        os.chown(folder, 0, GROUP)
        os.chmod(folder, 0o2775)
        file, root = shutil.copy(one.file, folder), Path(folder, "p")
        api.install(file, root)
        shutil.rmtree(root / "bin")
        (root / "bin").mkdir(0o700)
        (root / ".sdkpack/lock").touch(0o600)
        os.utime(root / ".sdkpack/lock", (0, 0))
        assert in_child(lambda: api.install(file, root), 60002).warnings == []
        assert api.verify(root).ok


def test_a_signature_that_cannot_be_checked_is_not_called_foreign(cli, whole, key):
    listing = ("install", "--list", "--require-signer", f"{key}.pub")
    said = cli(*listing, whole.file, prefix=as_user(60001), status=1).stderr
    assert "No user exists" in said
    copy = shutil.copy(whole.file, cli.folder / "copy")
    Path(f"{copy}.sig").write_bytes(Path(f"{whole.file}.sig").read_bytes().replace(b"\n", b"\r\n"))
    assert "CRLF" in cli(*listing, copy, status=3).stderr
