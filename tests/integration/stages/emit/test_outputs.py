"""Packages, tarballs and trees, and how they reach the output folder."""

import bz2
import json
import shutil
import signal
import time
from pathlib import Path

import pytest
from support import standins
from support.bundles import snapshot
from support.programs import need, run, with_tmpfs
from support.standins import noise, sha256

from sdkpack.model import zstd

EVERY_FORMAT = ("--format", "conda,tar,tar.gz,tree")


def index(dist):
    return json.loads((dist / "channel/linux-64/repodata.json").read_text())["packages.conda"]


def installed(prefix):
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    return {record["name"]: record for record in records}


@pytest.fixture(scope="module")
def built(shared_cli, local):
    return shared_cli.json(*local, *EVERY_FORMAT)


def paths(result, format_name):
    return [Path(a["path"]) for a in result["artifacts"] if a["format"] == format_name]


def test_the_result_describes_the_artifacts(shared_cli, built):
    assert [built[key] for key in ("sdk", "version", "platform", "source")] == [
        "cuda",
        "11.8.0",
        "linux-64",
        "installer",
    ]
    for artifact in built["artifacts"]:
        path = Path(artifact["path"])
        assert (
            sha256(path / "sdkpack-manifest.json" if path.is_dir() else path) == artifact["sha256"]
        )
        assert path.is_dir() or path.stat().st_size == artifact["size"]
        assert shared_cli.json("verify", path)["ok"]
        assert shared_cli.json("inspect", path)["members"]
    assert shared_cli.json("verify", built["channel"])["checked"] == len(paths(built, "conda"))


def test_verify_finds_damage_in_every_file_format(cli, built):
    channel = shutil.copytree(built["channel"], cli.folder / "channel")
    files = [shutil.copy(path, cli.folder) for path in paths(built, "tar")]
    for path in map(Path, [*files, *channel.glob("*/*cublas*")]):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content)
        cli("verify", path, status=3)
    assert "cublas" in cli("verify", channel, status=3).stdout


def test_tarballs_hold_the_tree_under_one_folder(built, tmp_path):
    need("zstd"), need("gzip")  # tar starts them
    assert len(paths(built, "tar")) == 2
    for number, tarball in enumerate(paths(built, "tar")):
        (tmp_path / str(number)).mkdir()
        run("tar", "-xpf", tarball, "-C", tmp_path / str(number))
        (top,) = (tmp_path / str(number)).iterdir()
        assert snapshot(top) == snapshot(paths(built, "tree")[0])


def test_clients_install_activate_and_remove(cli, built, client):
    prefix = cli.folder / ("p" * 150) / ("q" * 150)
    client("create", prefix, Path(built["channel"]), "sdkpack-cuda")
    tree = prefix / "opt/sdkpack-cuda"
    assert snapshot(tree).keys() == snapshot(paths(built, "tree")[0]).keys()
    assert cli.json("verify", prefix)["ok"]
    assert {path.name for path in prefix.iterdir()} <= {"bin", "opt", "etc", "conda-meta"}
    script = (
        f'nvcc; echo "$CUDA_HOME $LD_LIBRARY_PATH"; {client.name} deactivate; '
        f'echo "${{CUDA_HOME-}} ${{LD_LIBRARY_PATH-unset}} $PATH"'
    )
    client.env = {k: v for k, v in client.env.items() if k != "LD_LIBRARY_PATH"} | {
        "CUDA_HOME": "/old"
    }
    ran, during, after = client.activated(prefix, script).splitlines()
    assert (ran, during) == ("nvcc", f"{tree} {tree}/lib64:{tree}/nvvm/lib64")
    assert after.startswith("/old unset ") and str(prefix) not in after
    run(
        client.program, "remove", "-qy", "--force", "-p", prefix, *installed(prefix), env=client.env
    )
    assert not snapshot(prefix / "opt")


def test_cudnn_alone_brings_what_it_opens_and_activation(cli, built, client):
    client("create", cli.folder / "env", Path(built["channel"]), "sdkpack-cudnn")
    records = installed(cli.folder / "env")
    assert {
        "sdkpack-cuda-cublas",
        "sdkpack-cuda-nvrtc",
    } <= records.keys() and "sdkpack-cuda-nvcc" not in records
    assert "sdkpack-cuda-cublas >=11,<12.0a0" in records["sdkpack-cudnn"]["depends"]
    assert client.activated(cli.folder / "env", 'ls "$CUDA_HOME/lib64/libcudnn.so.9"')


@pytest.mark.parametrize("order", [1, -1])
def test_a_solver_prefers_the_fullest(cli, local, client, order):
    selections = ["cudnn", "runtime", "all", "devel", "cudnn,nvcc"][::order]
    results = {
        name: cli.json(*local, "--components", name, "--format", "conda") for name in selections
    }
    client("create", cli.folder / "env", cli.dist / "channel", "sdkpack-cuda")
    names = {
        f"{r['name']}-{r['version']}-{r['build']}.conda"
        for r in installed(cli.folder / "env").values()
    }
    assert names == {path.name for path in paths(results["all"], "conda")}


def test_package_metadata(built, tmp_path):
    (package,) = [path for path in paths(built, "conda") if "cudart" in path.name]
    run("unzip", "-t", package)
    run("cph", "extract", package, "--dest", tmp_path)
    info = tmp_path / "info"
    assert json.loads((info / "run_exports.json").read_text()) == {
        "weak": ["sdkpack-cuda-cudart >=11.8.0,<12.0a0"]
    }
    assert "__glibc >=2.2.5" in json.loads((info / "index.json").read_text())["depends"]
    assert (info / "licenses/EULA.txt").read_bytes() == standins.EULA
    for row in json.loads((info / "paths.json").read_text())["paths"]:
        assert row["sha256"] == sha256(tmp_path / row["_path"]) and "prefix_placeholder" not in row


def test_no_path_is_in_two_packages(cli, build_from):
    shared = {f"builds/{name}/same.txt": b"same" for name in ("libcublas", "cuda_nvrtc")}
    licenses = {f"builds/{name}/LICENSE": name.encode() for name in ("libcublas", "cuda_nvrtc")}
    result = cli.json(*build_from(standins.toolkit() | shared | licenses), "--format", "conda")
    members = [
        m["path"] for path in paths(result, "conda") for m in cli.json("inspect", path)["members"]
    ]
    assert len(members) == len(set(members))
    assert sum(name.endswith("/LICENSE") for name in members) == 2
    (nvrtc,) = [row for row in index(cli.dist).values() if "nvrtc" in row["name"]]
    assert any("cublas" in spec for spec in nvrtc["depends"])  # which owns same.txt


def test_one_name_means_one_content(cli, local):
    hashes = {}
    for options in (
        [],
        ["--compression", "fast"],
        ["--components", "runtime"],
        ["--build-number", "7"],
    ):
        for artifact in cli.json(*local, *options)["artifacts"]:
            assert hashes.setdefault(artifact["path"], artifact["sha256"]) == artifact["sha256"]
    assert {row["build_number"] for row in index(cli.dist).values()} == {0, 7}
    assert len(index(cli.dist)) == sum(path.endswith(".conda") for path in hashes)


def test_other_surroundings_give_the_same_bytes(cli, build_from):
    files = {f"builds/libcublas/é/{n}": noise(3_000_000, n % 2) for n in range(5)}
    arguments = [*build_from(standins.toolkit() | files), *EVERY_FORMAT]
    lock = cli.json(*arguments, "--jobs", "1")["lock"]
    elsewhere = cli.folder / "some where/else"
    elsewhere.mkdir(parents=True)
    renamed = shutil.copy(cli.folder / "toolkit.tar", elsewhere / "other name")
    env = {"TZ": "Asia/Tokyo", "LC_ALL": "C", "PYTHONHASHSEED": "7", "SOURCE_DATE_EPOCH": "5"}
    options = ["--lock", lock, "--installer", renamed, "--jobs", "5", "--cache", "c", *EVERY_FORMAT]
    cli(*options, cwd=elsewhere, env=env, umask=0o077)
    assert snapshot(elsewhere / "dist") == snapshot(cli.dist)


def test_a_rebuild_does_nothing_unless_something_changed(cli, local):
    arguments = (*local, *EVERY_FORMAT)
    first, before = cli.json(*arguments), snapshot(cli.dist)
    assert cli.json(*arguments) == first | {"reused": True}
    (cli.dist / "channel/linux-64/repodata.json").write_text("{")
    assert cli.json(*arguments)["reused"] and snapshot(cli.dist) == before
    paths(first, "conda")[0].write_bytes(b"damaged")
    assert not cli.json(*arguments)["reused"] and snapshot(cli.dist) == before


def test_a_tree_that_a_user_changed_is_kept_aside(cli, local):
    tree = cli.tree(*local)
    (tree / "bin/mine").write_text("precious")
    assert cli.tree(*local) == tree and not (tree / "bin/mine").exists()
    assert Path(f"{tree}.changed-1/bin/mine").read_text() == "precious"


def test_builds_into_one_folder_at_once_lose_nothing(cli, local):
    for process in [cli.start(*local, *EVERY_FORMAT, "--build-number", n // 2) for n in range(6)]:
        cli.finish(process)
    assert sorted(
        row["build_number"] for row in index(cli.dist).values() if row["name"] == "sdkpack-cuda"
    ) == [0, 1, 2]
    assert cli.json("verify", cli.dist / "channel")["ok"] and not list(cli.dist.glob(".*"))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_shows_nothing_and_a_second_run_finishes(cli, build_from, how):
    arguments = build_from(standins.toolkit() | {"builds/libcublas/big": noise(60_000_000)})
    process = cli.start(*arguments, *EVERY_FORMAT, "--compression", "small")
    while not list(cli.dist.glob(".*/*/tree/big")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(how)
    cli.finish(process, -how if how == signal.SIGKILL else 130)
    assert not list(cli.dist.glob("[!.]*")) and not list(cli.dist.rglob("*.conda"))
    assert cli.dist.exists() == (how == signal.SIGKILL)
    cli(*arguments, "--compression", "fast")
    assert not list(cli.dist.glob(".*"))


@pytest.mark.parametrize("size", ["200k", "2500k"])
@pytest.mark.parametrize("format_name", ["conda", "tar", "tree"])
def test_a_full_disk_is_named_and_left_empty(cli, build_from, format_name, size):
    arguments = build_from(standins.toolkit() | {"builds/libcublas/big": noise(4_000_000)})
    small = cli.folder / "small"
    message = cli.refuses(
        1,
        *arguments,
        "--format",
        format_name,
        "--out",
        small,
        prefix=with_tmpfs(small, f"size={size}"),
    )
    assert f"not enough space in {small}" in message and "bytes" in message
    assert (cli.folder / "small.left").read_text() == ""


def test_the_temp_folder_is_not_used(cli, vendor):
    tiny = cli.folder / "tiny"
    cli("--sdk", "cu118", *EVERY_FORMAT, env={"TMPDIR": tiny}, prefix=with_tmpfs(tiny, "size=4k"))
    assert (cli.folder / "tiny.left").read_text() == ""


@pytest.mark.parametrize("writer", ["build", "publish"])
def test_a_build_and_a_publish_keep_the_same_variants_of_the_index(cli, local, writer):
    cli(*local, "--format", "conda")
    folder = cli.dist / "channel/linux-64"
    before = (folder / "repodata.json").read_bytes()
    (folder / "repodata.json.bz2").write_bytes(bz2.compress(before))
    (folder / "current_repodata.json").write_bytes(before)
    (folder / "repodata.jlap").write_bytes(b"")
    again = (*local, "--format", "conda", "--build-number", "1")
    if writer == "build":
        cli(*again)
    else:
        cli("publish", cli.json(*again, "--out", "other")["channel"], "--to", folder.parent)
    after = (folder / "repodata.json").read_bytes()
    assert after != before
    assert zstd.decompress((folder / "repodata.json.zst").read_bytes()) == after
    assert bz2.decompress((folder / "repodata.json.bz2").read_bytes()) == after
    assert (folder / "current_repodata.json").read_bytes() == after
    assert not (folder / "repodata.jlap").exists()


@pytest.mark.parametrize(
    ("encoding", "length", "expected"),
    [
        ("utf-8", 500, "damaged"),
        ("utf-8-sig", None, "plain UTF-8"),
        ("utf-16", None, "plain UTF-8"),
    ],
)
def test_an_index_that_clients_cannot_read_is_named_and_rebuilt(
    cli, local, encoding, length, expected
):
    cli(*local, "--format", "conda")
    index = cli.dist / "channel/linux-64/repodata.json"
    sound = index.read_bytes()
    index.write_bytes(sound.decode().encode(encoding)[:length])
    (problem,) = cli.json("verify", "dist/channel", status=3)["problems"]
    assert problem["path"] == "linux-64/repodata.json" and expected in problem["detail"]
    cli(*local, "--format", "conda")
    assert index.read_bytes() == sound


def test_the_printed_command_installs_this_build_of_several(cli, build_from, client):
    def printed_spec(content):
        files = standins.toolkit() | {
            f"builds/libcublas/{standins.TARGET}/include/which.h": content
        }
        said = cli(*build_from(files), "--format", "conda").stdout
        return next(line for line in said.splitlines() if line.startswith("Install:")).split()[-1]

    assert printed_spec(b"A") == "sdkpack-cuda=11.8.0"
    for content in (b"B", b"A"):
        prefix = cli.folder / f"env-{content.decode()}"
        spec = printed_spec(content)
        client("create", prefix, cli.dist / "channel", spec)
        assert (prefix / "opt/sdkpack-cuda/include/which.h").read_bytes() == content
