"""The bundle as a file: building it, running it on bare hosts, and what damage does to it."""

import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import roots, standins
from support.bundles import Made, flip, installed, sh, snapshot
from support.programs import REPOSITORY, need, run, unavailable, with_tmpfs
from support.sbom import assert_is_cyclonedx
from support.standins import noise, sha256

from sdkpack.installer.bundle import open_bundle
from sdkpack.installer.runtimes import unpack_runtime
from sdkpack.installer.volumes import VolumeHeader, parse_header
from sdkpack.stages.emit.bundle import volumes as writer


@pytest.fixture(scope="module")
def made(bundler):
    return Made(bundler, "made", {}, "--format", "conda")


def test_the_default_formats_are_conda_and_bundle(bundler, local):
    result = bundler.json(*local, "--out", "default")
    assert {artifact["format"] for artifact in result["artifacts"]} == {"conda", "bundle"}
    assert all(sha256(Path(a["path"])) == a["sha256"] for a in result["artifacts"])
    assert bundler.json(*local, "--out", "default")["reused"]


def test_help_list_and_dry_run_change_nothing(cli, made):
    assert "--components" in sh(made.file, "--help").stdout
    assert "usage" in sh(made.file, status=2).stderr
    assert "cublas" in sh(made.file, "--list").stdout
    assert json.loads(sh(made.file, "--list", "--json").stdout)["version"] == "11.8.0"
    plan = json.loads(sh(made.file, "--prefix", cli.folder / "p", "--dry-run", "--json").stdout)
    assert plan["dry_run"] and plan["written_bytes"] > 300_000
    assert "--frob" in sh(made.file, "--frob", status=2).stderr
    assert json.loads(sh(made.file, "--verify", "--json").stdout)["ok"]
    assert not list(cli.folder.iterdir())
    assert (
        cli.json("verify", made.file)["ok"]
        and cli.json("inspect", made.file)["container"] == "bundle"
    )


@pytest.mark.parametrize("name", ["/media/a b.sh", "media/a b.sh", "/media/link"])
def test_a_host_with_only_busybox_and_glibc(made, tmp_path, name):
    media, opt = tmp_path / "media", tmp_path / "opt"
    standins.write_folder(
        media, {"a b.sh": made.file.read_bytes(), "link": standins.Link("a b.sh")}
    )
    opt.mkdir()
    roots.make_loader(media / "load")
    inside = roots.entering(roots.busybox_root(tmp_path / "root"), media=media, opt=opt)
    run(*inside, "sh", name, "--prefix", "/opt/it's $here é")
    assert installed(opt / "it's $here é") == made.tree and len(os.listdir(opt)) == 1
    script = (
        'eval "$("$0" env)"; /media/load libcublas.so.11; "$0" run -- nvcc; "$0" verify >&2; '
        '"$0" uninstall >&2'
    )
    assert (
        run(*inside, "sh", "-ec", script, "/opt/it's $here é/bin/sdkctl").stdout == "loaded\nnvcc\n"
    )
    assert not os.listdir(opt)


def test_root_changes_only_the_prefix(made, tmp_path):
    root = roots.busybox_root(tmp_path / "root")
    standins.write_folder(
        root, {"b": made.file.read_bytes(), "tmp/keep": b"", "root/keep": b"", "dev/null": b""}
    )
    before = snapshot(root)
    run(
        "unshare",
        "-rn",
        "chroot",
        root,
        "/bin/sh",
        "/b",
        "--prefix",
        "/opt/sdk",
        env={"PATH": "/bin:/usr/sbin:/usr/bin", "HOME": "/root"},
    )
    after = {name: item for name, item in snapshot(root).items() if not name.startswith("opt/sdk/")}
    assert after | {"dev/null": None} == before | {"dev/null": None}
    assert installed(root / "opt/sdk") == made.tree


@pytest.mark.parametrize("options", ["noexec", "size=100k"])
def test_a_temp_folder_that_cannot_hold_the_runtime(made, tmp_path, options):
    temp = tmp_path / "temp"
    sh(
        made.file,
        "--prefix",
        tmp_path / "p",
        prefix=with_tmpfs(temp, options),
        env=os.environ | {"TMPDIR": str(temp)},
    )
    assert installed(tmp_path / "p") == made.tree
    assert (
        sorted(os.listdir(tmp_path)) == ["p", "temp", "temp.left"]
        and not (tmp_path / "temp.left").read_text()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [("noexec", "noexec"), ("size=2m", "not enough space"), ("nr_inodes=60", "not enough space")],
)
def test_a_prefix_that_cannot_hold_the_tree(made, tmp_path, options, expected):
    disk = tmp_path / "disk"
    assert (
        expected
        in sh(made.file, "--prefix", disk / "p", prefix=with_tmpfs(disk, options), status=1).stderr
    )
    assert not (tmp_path / "disk.left").read_text()


def test_a_foreign_prefix_is_refused(made, tmp_path):
    standins.write_folder(tmp_path, {"mine": b"precious"})
    assert "not ours" in sh(made.file, "--prefix", tmp_path, status=1).stderr
    assert "not a folder" in sh(made.file, "--prefix", tmp_path / "mine/x", status=1).stderr
    assert os.listdir(tmp_path) == ["mine"]


def test_a_glibc_that_is_too_old(bundler, tmp_path):
    future = standins.library("libcublasLt.so.11").replace(b"GLIBC_2.2.5", b"GLIBC_9.9.9")
    made = Made(
        bundler, "future", {f"builds/libcublas/{standins.TARGET}/lib/libcublasLt.so.11": future}
    )
    assert "cublas needs glibc 9.9.9" in sh(made.file, "--prefix", tmp_path / "p", status=1).stderr
    assert not os.listdir(tmp_path)


DAMAGE = {
    "last 4 kB gone": (lambda path: os.truncate(path, path.stat().st_size - 4096), "truncated"),
    "cut in the runtime": (lambda path: os.truncate(path, 1_000_000), "truncated"),
    "cut in the header": (lambda path: os.truncate(path, 3000), "truncated"),
    "longer": (lambda path: os.truncate(path, path.stat().st_size + 1), "altered"),
    "bit in the script": (lambda path: flip(path, 3000), "altered"),
    "bit in the runtime": (lambda path: flip(path, 1_000_000), "altered"),
    "bit in a package": (lambda path: flip(path, -100_000), "altered"),
    "last bit": (lambda path: flip(path, -1), "altered"),
    "text mode": (lambda path: path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n")), "CRLF"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_bundle_says_so_and_changes_nothing(cli, made, damage):
    change, expected = DAMAGE[damage]
    change(copy := Path(shutil.copy(made.file, cli.folder / "copy")))
    for done in (
        sh(copy, "--prefix", cli.folder / "p", status=3),
        cli("install", copy, "--prefix", "p", status=3),
        cli("verify", copy, status=3),
    ):
        assert expected in done.stderr.splitlines()[0]
    assert os.listdir(cli.folder) == ["copy"]


def test_extract_gives_a_channel_a_lock_licences_and_an_sbom(cli, made, client):
    sh(made.file, "--extract", folder := cli.folder / "x")
    assert snapshot(folder / "channel") == snapshot(Path(made.result["channel"]))
    client("create", cli.folder / "env", folder / "channel", "sdkpack-cuda", network=False)
    assert cli.json("verify", cli.folder / "env")["ok"]
    lock = Path(made.result["lock"])
    assert (folder / lock.name).read_bytes() == lock.read_bytes()
    assert (folder / "licenses/cublas/EULA.txt").read_bytes() == standins.EULA
    assert (
        b"Python Software Foundation" in (folder / "licenses/runtime/python/LICENSE").read_bytes()
    )
    text = (folder / "sbom.cdx.json").read_text()
    assert_is_cyclonedx(text)
    hashes = {item["hashes"][0]["content"] for item in json.loads(text)["components"]}
    assert sha256(next(folder.glob("channel/*/*cublas*"))) in hashes
    assert "not an empty folder" in sh(made.file, "--extract", folder, status=2).stderr


def test_other_surroundings_and_a_crlf_checkout_give_the_same_bundle(cli, bundler, made):
    source = shutil.copytree(REPOSITORY / "src/sdkpack", cli.folder / "src/sdkpack")
    for path in (*source.rglob("*.py"), *source.rglob("*.sh")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    cli("import", bundler.cache / "blobs")
    options = [
        "--lock",
        made.result["lock"],
        "--installer",
        bundler.folder / "made.tar",
        "--jobs",
        "3",
    ]
    env = {"PYTHONPATH": source.parent, "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    assert (
        str(source) in run(sys.executable, "-c", "import sdkpack; print(sdkpack)", env=env).stdout
    )
    (bundle,) = cli.json(*options, "--format", "bundle", "--offline", env=env, umask=0o077)[
        "artifacts"
    ]
    assert bundle["sha256"] == sha256(made.file) and not (cli.dist / "channel").exists()


def test_without_the_runtime_the_other_formats_still_come(cli, local):
    result = cli.json(*local)
    assert {artifact["format"] for artifact in result["artifacts"]} == {"conda"}
    assert (
        "sdkpack import" in result["skipped"]["bundle"]
        and "python-3.14" in result["skipped"]["bundle"]
    )
    named = cli.json(*local, "--format", "bundle,tar", "--offline", status=1)
    assert [artifact["format"] for artifact in named["artifacts"]] == ["tar"]
    assert "sdkpack import" in cli(*local, "--format", "bundle", status=1).stderr


def test_the_runtime_comes_by_the_channel_settings_and_fetch_caches_it(cli, bundler, vendor):
    runtime = cli.json("--sdk", "cu118", "--dry-run")["runtime"]
    vendor.server.files |= {
        b["filename"]: (bundler.cache / "blobs" / b["sha256"]).read_bytes() for b in runtime
    }
    (cli.folder / "rc").write_text(f"channel_alias: {vendor.server.url}/t/s3cret\n")
    lock = Path(
        cli.json(
            "fetch",
            "--sdk",
            "cu118",
            env={"CONDARC": cli.folder / "rc", "CONDA_CHANNEL_ALIAS": None},
        )["lock"]
    )
    assert f"/t/s3cret/conda-forge/linux-64/{runtime[0]['filename']}" in dict(
        vendor.server.requests
    )
    assert "s3cret" not in lock.read_text() and runtime[0]["sha256"] in lock.read_text()
    cli("--lock", lock, "--offline", "--format", "bundle")


def test_the_arm_bundle_is_refused_here_and_its_runtime_starts_under_qemu(bundler, tmp_path):
    sysroot = "/usr/aarch64-linux-gnu"
    if not os.path.exists(f"{sysroot}/lib/libc.so.6"):
        unavailable("libc6-arm64-cross is not installed")
    arguments = (
        "--sdk",
        "cu128",
        "--source",
        "wheels",
        "--components",
        "nvjpeg",
        "--format",
        "bundle",
    )
    result = bundler.json(*arguments, "--platform", "linux-aarch64", "--out", tmp_path / "dist")
    bundle, prefix = Path(result["artifacts"][0]["path"]), tmp_path / "p"
    assert (
        "for linux-aarch64, but the host is linux-64"
        in sh(bundle, "--prefix", prefix, status=1).stderr
    )
    assert "for linux-aarch64" in bundler("install", bundle, "--prefix", prefix, status=1).stderr
    assert not prefix.exists()
    with open_bundle(bundle) as opened:
        unpack_runtime(opened.runtime(), tmp_path / "runtime")
    python = [
        need("qemu-aarch64-static"),
        "-L",
        sysroot,
        tmp_path / "runtime/bin/python",
        "-I",
        "-S",
        "-B",
    ]
    run(*python, "-m", "sdkpack.installer", "bundle", bundle, "--prefix", prefix)
    assert bundler.json("verify", prefix)["ok"]


@pytest.fixture(scope="module")
def split(bundler):
    return Made(bundler, "split", {"builds/libcublas/big": noise(45_000_000)}, "--split", "10M")


def test_volumes_verify_alone_and_install_from_any_of_them(split, tmp_path):
    assert (
        len(split.volumes) == 6 and max(path.stat().st_size for path in split.volumes) == 10_000_000
    )
    for number, volume in enumerate(split.volumes):
        (tmp_path / str(number)).mkdir()
        assert "is sound" in sh(shutil.copy(volume, tmp_path / str(number)), "--verify").stdout
    folders = [word for number in range(5) for word in ("--volumes", tmp_path / str(number))]
    sh(tmp_path / "5" / split.volumes[5].name, "--prefix", tmp_path / "p", *folders)
    assert installed(tmp_path / "p") == split.tree


@pytest.mark.parametrize("first_is_bad", [False, True])
def test_one_run_names_every_bad_volume_and_a_rebuild_mends_them(cli, bundler, split, first_is_bad):
    other = Made(bundler, "other", {"builds/libcublas/big": noise(45_000_000, 1)}, "--split", "10M")
    copies = [Path(shutil.copy(volume, cli.folder)) for volume in split.volumes]
    copies[3].unlink()
    shutil.copy(other.volumes[4], copies[4])
    flip(copies[5], -1)
    expected = {3: "missing", 4: "foreign", 5: "altered"}
    if first_is_bad:
        os.truncate(copies[0], 9000)
        shutil.copy(copies[2], copies[1])
        expected |= {0: "truncated", 1: "misnamed"}
    for done in (
        sh(copies[2], "--prefix", cli.folder / "p", status=3),
        cli("verify", copies[2], status=3),
    ):
        for number, copy in enumerate(copies):
            assert (f"{copy.name} is {expected.get(number, '')}" in done.stderr) == (
                number in expected
            )
    assert not (cli.folder / "p").exists()
    sh(copies[5], "--verify", status=3)
    rebuilt = bundler.json(*split.arguments, "--out", cli.folder / "again")["artifacts"]
    assert [a["sha256"] for a in rebuilt if a["format"] == "bundle"] == list(
        map(sha256, split.volumes)
    )


def test_a_pattern_may_name_every_volume(cli, bundler, made):
    size = made.file.stat().st_size // 2
    bundler(*made.arguments, "--split", size, "--out", cli.folder / "set")
    volumes = sorted(cli.folder.glob("set/*.sh"))
    assert len(volumes) > 1 and cli.json("verify", *volumes)["ok"]
    assert len(cli.json("audit", *volumes, "--export", "papers")["builds"]) == 1
    assert cli.json("diff", *volumes, made.file)["same"]
    cli("install", *volumes, "--prefix", "p")
    assert "nothing changed" in sh(cli.folder / "p/bin/sdkctl", "install", *volumes).stdout


def test_volume_sizes_at_the_edges(cli, bundler, made):
    whole = made.file.stat().st_size
    half = 8192 + (whole - 8192 + 1) // 2
    for size, count in (
        (whole + 1, 1),
        (whole, 1),
        (whole - 1, 2),
        (half, 2),
        (half - 1, 3),
        ("FAT32", 1),
    ):
        result = bundler.json(*made.arguments, "--split", size, "--out", cli.folder / str(size))
        volumes = [artifact for artifact in result["artifacts"] if artifact["format"] == "bundle"]
        assert len(volumes) == count and (
            size == "FAT32" or all(v["size"] <= size for v in volumes)
        )
        assert cli.json("verify", volumes[-1]["path"])["ok"]
    assert "700M" in bundler(*made.arguments, "--split", "tiny", status=2).stderr


@pytest.mark.parametrize("kind", ["bundle", "patch"])
def test_the_header_has_room_for_the_longest_names(kind):
    numbers = dict.fromkeys(("share", "stream_size", "runtime_size", "index_size"), 10**12)
    hashes = dict.fromkeys(("body_sha256", "runtime_sha256", "index_sha256"), "0" * 64)
    header = VolumeHeader(platform="p" * 48, volume=999, volumes=999, **numbers, **hashes)
    manifest = SimpleNamespace(sdk="s" * 48, version="1" * 48, facts={"chip": "c" * 48})
    listing = {"list_start": 10**12, "list_size": 10**9, "list_sha256": "0" * 64}
    script = writer._script(header, 2, kind, manifest, listing if kind == "patch" else {})
    assert parse_header(script, "it") == header
