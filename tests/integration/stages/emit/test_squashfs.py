"""squashfs images: building them, mounting them, and giving them to other commands."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import default_work
from support import standins
from support.acme import USUAL, Release, describe
from support.bundles import snapshot
from support.programs import as_user, need, run, shell, unavailable, with_tmpfs
from support.squashfs import conda_environment, image_of, mounted, need_tools
from support.standins import noise, sha256

ODD_FILES = USUAL | {
    "lib/-a [b]* -> é": b"an odd name\n",
    f"lib/{'long' * 40}/{'name' * 40}": b"a long name\n",
    "lib/empty": b"",
    "lib/zeros": bytes(300_000),
    "lib/noise": noise(300_000),
    "lib/same noise": noise(300_000),
    "doc/numbers": b"".join(b"%d\n" % (number * number) for number in range(30_000)),
}


@pytest.fixture(scope="module")
def built(shared_cli, local):
    """The stand-in toolkit's image and tree."""
    need_tools()
    result = shared_cli.json(*local, "--format", "squashfs,tree")
    return [Path(artifact["path"]) for artifact in result["artifacts"]]


@pytest.fixture
def acme(cli):
    return describe(cli, "1.0.0", ODD_FILES)


def with_program(cli, name, script):
    """Variables that put a script first on PATH."""
    program = standins.File(f"#!/bin/sh\n{script}\n".encode(), 0o755)
    folder = standins.write_folder(cli.folder / "programs", {name: program})
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def with_mksquashfs_that(cli, script):
    answer = '[ "$1" != -version ] || { echo "mksquashfs version 4.6.1 (2023/03/25)"; exit; }'
    return with_program(cli, "mksquashfs", f"{answer}\n{script}")


def module_command(name):
    """The script that defines `module` in bash."""
    if name == "lmod":
        init = Path(need("conda")).parent.parent / "lmod/lmod/init/bash"
    else:
        init = Path("/usr/share/modules/init/bash")
    if not init.exists():
        unavailable(f"{name} is not installed")
    return init


@pytest.mark.full
@pytest.mark.parametrize(
    ("way", "place", "modules"),
    # Lmod loads no Tcl modulefile whose path has a space.
    [("loop", "any where", "environment-modules"), ("squashfuse", "some/where/else", "lmod")],
)
def test_a_mounted_image_is_the_tree(cli, built, way, place, modules):
    image, tree = built
    with mounted(image, cli.folder / place, way) as root:
        assert snapshot(root) == snapshot(tree)
        for folder in (root, *(path for path in root.rglob("*") if path.is_dir())):
            seen = folder.stat()
            assert (seen.st_mode & 0o7777, seen.st_uid, seen.st_gid) == (0o755, 0, 0)
        assert cli.json("verify", root)["ok"]
        assert str(root) in cli("env", root).stdout
        assert cli("run", root, "--", "nvcc").stdout == "nvcc\n"
        assert shell('. "$1/activate.sh"; nvcc; echo "$CUDA_HOME"', root) == f"nvcc\n{root}\n"
        script = '. "$2"; module use "$1/modulefiles"; module load cuda; nvcc; echo "$CUDA_HOME"'
        env = {"PATH": os.environ["PATH"], "HOME": str(cli.folder)}
        assert shell(script, root, module_command(modules), env=env) == f"nvcc\n{root}\n"


def test_nothing_of_the_host_reaches_the_bytes(cli, acme):
    first = image_of(cli, *acme, "--jobs", "1")
    env = {"SOURCE_DATE_EPOCH": "5", "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    again = image_of(cli, *acme, "--out=-an odd folder", "--jobs", "9", env=env, umask=0o077)
    assert again.parent.name == "-an odd folder" and sha256(again) == sha256(first)
    assert again.stat().st_mode & 0o777 == 0o644
    # A build within the same second could hide the clock.
    listing = run("unsquashfs", "-UTC", "-lln", first).stdout.splitlines()
    assert all(" 0/0 " in row and " 2020-01-01 00:00 " in row for row in listing)
    assert run("unsquashfs", "-mkfs-time", first).stdout == "1577836800\n"


@pytest.mark.full
def test_another_user_in_a_shared_folder_gets_the_same_bytes(cli, acme):
    first = image_of(cli, *acme)
    (shared := cli.folder / "shared").mkdir()
    os.chown(shared, 4321, 8765)
    shared.chmod(0o2770)
    run("setfacl", "-d", "-m", "g:99:rwx", shared)
    places = ("--out", "shared/out", "--cache", "shared/cache")
    theirs = image_of(cli, *acme, *places, prefix=as_user(4321))
    assert theirs.stat().st_uid == 4321 and sha256(theirs) == sha256(first)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["4.6.1", "4.7.5"])
def test_other_releases_of_the_tools_agree(cli, acme, version):
    folder = default_work() / f"squashfs-tools-{version}"
    programs = conda_environment(folder, f"squashfs-tools={version}")
    env = {"PATH": f"{programs}:{os.environ['PATH']}"}
    ours = image_of(cli, *acme)
    theirs = image_of(cli, *acme, "--out", "theirs", env=env)
    assert cli.json("verify", ours, env=env)["ok"] and cli.json("verify", theirs)["ok"]
    assert run("unsquashfs", "-lln", ours).stdout == run("unsquashfs", "-lln", theirs).stdout


def test_compression_chooses_a_level_of_gzip(cli, acme):
    fast, small = (image_of(cli, *acme, "--compression", level) for level in ("fast", "small"))
    assert fast.stat().st_size > small.stat().st_size
    for image in (fast, small):
        assert "Compression gzip" in run("unsquashfs", "-s", image).stdout


def test_a_rebuild_is_up_to_date_until_the_image_or_mksquashfs_changes(cli, acme):
    image = image_of(cli, *acme)
    whole = image.read_bytes()
    assert "Up to date" in cli(*acme, "--format", "squashfs").stdout
    image.write_bytes(whole[:5000])
    assert image_of(cli, *acme).read_bytes() == whole
    script = '[ "$1" != -version ] || { echo "mksquashfs version 9.9"; exit; }\nexec "$REAL" "$@"'
    env = with_program(cli, "mksquashfs", script) | {"REAL": need("mksquashfs")}
    assert not cli.json(*acme, "--format", "squashfs", env=env)["reused"]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (None, "needs mksquashfs, which is not on PATH"),
        ("echo 'mksquashfs version 4.3-git (2014/06/09)'", "mksquashfs is 4.3"),
        ("echo 'mksquashfs version 4.4 (2019/08/29)'", "needs mksquashfs 4.5 or newer"),
        ("echo 'no liblzo2.so.2' >&2; exit 127", "does not work: no liblzo2.so.2"),
    ],
)
def test_an_unusable_mksquashfs_is_named_before_any_download(cli, vendor, script, why):
    env = with_program(cli, "mksquashfs", script) if script else {"PATH": str(cli.folder)}
    arguments = ("--sdk", "cu118", "--format", "tar,squashfs")
    message = cli.refuses(1, *arguments, env=env)
    assert why in message and "conda-forge squashfs-tools" in message
    assert not vendor.server.requests
    assert cli.json(*arguments, "--dry-run", env=env)["formats"] == ["tar", "squashfs"]


def test_windows_is_refused(cli):
    message = cli.refuses(2, "--sdk", "cu118", "--platform", "win-64", "--format", "squashfs")
    assert "for Linux only" in message


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo 'FATAL ERROR: at once' >&2; exit 1", "4.6.1 failed: FATAL ERROR: at once"),
        ("cat >/dev/null; echo 'FATAL ERROR: at last'; exit 1", "failed: FATAL ERROR: at last"),
        ("kill -9 $$", "ended by signal 9"),
        ("exit 0", "stopped reading early"),
        ("echo 'Write failed because Disk quota exceeded' >&2; exit 1", "a quota of bytes"),
    ],
)
def test_a_failing_mksquashfs_leaves_nothing(cli, acme, script, why):
    env = with_mksquashfs_that(cli, script)
    assert why in cli.refuses(1, *acme, "--format", "tar,squashfs", env=env)


def test_a_full_disk(cli):
    need_tools()
    arguments = describe(cli, "1.0.0", USUAL | {"lib/noise": noise(2_000_000)})
    prefix = with_tmpfs(cli.folder / "small", "size=1m")
    done = cli(*arguments, "--format", "squashfs", "--out", "small", prefix=prefix, status=1)
    assert "error: not enough space in" in done.stderr
    assert (cli.folder / "small.left").read_text() == ""


def test_a_build_takes_no_inode_for_each_file(cli):
    # Their names also fill more than one command line of unsquashfs.
    many = {f"doc/{number:0200}": b"%d" % number for number in range(400)}
    arguments = describe(cli, "1.0.0", USUAL | many)
    prefix = with_tmpfs(cli.folder / "rationed", "nr_inodes=20")
    rationed = cli.json(*arguments, "--format", "squashfs", "--out", "rationed", prefix=prefix)
    image = image_of(cli, *arguments)
    assert sha256(image) == rationed["artifacts"][0]["sha256"]
    assert cli.json("verify", image)["checked"] > len(many)


def test_an_interrupted_build_ends_mksquashfs(cli, acme):
    started = cli.folder / "started"
    env = with_mksquashfs_that(cli, 'cat >/dev/null; echo $$ >"$STARTED"; exec sleep 60')
    process = cli.start(*acme, "--format", "squashfs", env=env | {"STARTED": started})
    while process.poll() is None and not (started.exists() and started.read_text()):
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    cli.finish(process, status=130)
    assert not Path("/proc", started.read_text().strip()).exists() and not cli.dist.exists()


def test_other_commands_read_an_image_as_they_read_its_tree(cli, built):
    image, tree = built
    renamed = shutil.copy(image, cli.folder / "-any name")
    found = cli.json("inspect", renamed)
    assert (found["container"], found["facts"]["sha256"]) == ("squashfs", sha256(image))
    assert found["facts"]["holds"] == cli.json("inspect", tree)["facts"]["holds"]
    assert {member["path"] for member in found["members"]} == snapshot(tree).keys()
    assert cli.json("verify", "./-any name")["checked"] == cli.json("verify", tree)["checked"]
    for number, options in enumerate([(), ("--as-files",)]):
        cli("publish", image, "--to", f"share{number}", *options)
        (sent,) = (cli.folder / f"share{number}").rglob("*.squashfs")
        assert sha256(sent) == sha256(image)


def test_a_build_can_check_its_image(cli, acme):
    need_tools()
    from_image, from_tarball = (
        cli.json(*acme, "--format", name, "--check")["check"] for name in ("squashfs", "tar")
    )
    states = [[(f["topic"], f["state"]) for f in c["findings"]] for c in (from_image, from_tarball)]
    assert states[0] == states[1]


@pytest.mark.slow
def test_an_image_is_a_base_for_a_patch(cli, bundler):
    one = Release(bundler, "one", "1.0.0")
    image = image_of(bundler, *describe(bundler, "1.0.0", USUAL))
    two = Release(bundler, "two", "1.1.0", {"lib/data": b"new"})
    cli("diff", image, two.file, "-o", "patch")
    cli("install", one.file, "--prefix", "p")
    cli("install", "patch", "--prefix", "p")
    assert (cli.folder / "p/current/lib/data").read_bytes() == b"new"


def test_verify_names_what_was_changed_in_a_repacked_image(cli, built):
    root = shutil.copytree(built[1], cli.folder / "root", symlinks=True)
    (root / "version.txt").write_text("edited")
    (root / "activate.fish").unlink()
    (root / "bin/nvcc").chmod(0o4755)
    (root / "lib64").unlink()
    (root / "lib64").symlink_to("a -> b")
    os.mkfifo(root / "pipe")
    run("mksquashfs", root, cli.folder / "repacked", "-mem", "64M")
    problems = cli.json("verify", "repacked", status=3)["problems"]
    assert [(problem["path"], problem["detail"] or problem["state"]) for problem in problems] == [
        ("activate.fish", "missing"),
        ("bin/nvcc", "mode is 4755, not 755"),
        ("lib64", "leads to a -> b"),
        ("pipe", "extra"),
        ("version.txt", "content differs"),
    ]


def test_a_damaged_image_is_neither_verified_nor_published(cli, acme):
    whole = image_of(cli, *acme).read_bytes()
    used = int.from_bytes(whole[40:48], "little")
    copies = [whole[:50], whole[:-5000]]
    # In a compressed block, in one that is stored as it is, and in the tables.
    for place in (200, whole.index(ODD_FILES["lib/noise"][:32]), used - 200):
        copies.append(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    for content in copies:
        (cli.folder / "damaged").write_bytes(content)
        cli("verify", "damaged", status=3)
        cli("publish", "damaged", "--to", "share", "--as-files", status=3)
    assert not (cli.folder / "share").exists()


def test_somebody_elses_image(cli):
    need_tools()
    root = standins.write_folder(cli.folder / "root", {"data/a": b"a"})
    run("mksquashfs", root, cli.folder / "theirs", "-mem", "64M")
    assert [member["path"] for member in cli.json("inspect", "theirs")["members"]] == ["data/a"]
    assert "holds no sdkpack-manifest.json" in cli.refuses(2, "verify", "theirs")
    assert "--as-files" in cli.refuses(2, "publish", "theirs", "--to", "share")
    cli("publish", "theirs", "--to", "share", "--as-files")


def test_without_unsquashfs_commands_say_what_to_do(cli, built):
    image, _ = built
    env = {"PATH": str(cli.folder)}
    for command in ("inspect", "verify", "doctor"):
        message = cli.refuses(1, command, image, env=env)
        assert "needs unsquashfs" in message and "name the mount point" in message
    assert "--as-files" in cli.refuses(1, "publish", image, "--to", "share", env=env)
    cli("publish", image, "--to", "share", "--as-files", env=env)


@pytest.mark.slow
def test_a_matrix_makes_the_same_images(cli):
    arguments = describe(cli, "1.0.0", USUAL)
    describe(cli, "1.1.0", USUAL)
    alone = image_of(cli, *arguments, "--out", "alone")
    both = (*arguments, "--sdk", "acme-1.1.0", "--format", "squashfs")
    assert [build["state"] for build in cli.json(*both)["builds"]] == ["built", "built"]
    assert sha256(cli.dist / alone.name) == sha256(alone)
    assert [build["state"] for build in cli.json(*both)["builds"]] == ["reused", "reused"]
