"""Doing no more than is needed: keeping packages, and building while a file arrives."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import pytest
from support import cann, standins
from support.bundles import flip
from support.cli import command_from
from support.programs import REPOSITORY
from support.servers import serve
from support.standins import TARGET, Link

from sdkpack import api
from sdkpack.extractors.makeself import MakeselfExtractor


def hashes(result):
    return {Path(artifact["path"]).name: artifact["sha256"] for artifact in result["artifacts"]}


def rebuilt(cli, *arguments):
    """What a build says, once it is known to give the bytes of one that keeps nothing."""
    done = cli(*arguments, "--json")
    fresh = cli.json(*arguments, "--out", cli.folder / f"fresh-{time.monotonic_ns()}")
    assert hashes(json.loads(done.stdout)) == hashes(fresh)
    assert cli.json("verify", "dist/channel")["ok"]
    return done.stderr


@pytest.fixture
def other_cudnn(tmp_path):
    files = standins.cudnn()
    return standins.make_tar(tmp_path / "other.tar", files | {f"{min(files)}.more": b""})


def test_another_cudnn_leaves_the_runfile_unread(bundler, local, other_cudnn, monkeypatch):
    bundler(*local)
    before = {path: path.stat() for path in bundler.dist.glob("channel/*/*.conda")}
    said = rebuilt(bundler, *local[:-1], other_cudnn)
    assert "Kept 8 packages that had not changed, and did not read 1 of 2 inputs" in said
    assert all(path.stat().st_ctime_ns == old.st_ctime_ns for path, old in before.items())
    monkeypatch.setattr(MakeselfExtractor, "nested_members", None)
    request = api.Request(
        sdk="cu118", installers=[local[4]], allow_unpinned=True, without=["cudnn"], out=bundler.dist
    )
    assert not api.build(request, api.Settings(cache=bundler.cache, offline=True)).reused


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("--components all", "Kept 9 packages that had not changed, and did not read 1 of 2"),
        ("--format tar", "Kept 9 packages that had not changed\n"),
        ("--compression fast", None),
        ("--build-number 1", None),
    ],
)
def test_what_another_option_keeps(cli, local, change, expected):
    cli(*local, "--format", "conda")
    said = rebuilt(cli, *local, "--format", "conda", *change.split())
    assert expected in said if expected else "Kept" not in said


def test_a_damaged_package_or_memo_is_not_trusted(cli, local):
    cli(*local, "--format", "conda")
    flip(next(cli.dist.glob("channel/*/*cublas*")), 1000)
    assert "Kept 8 " in rebuilt(cli, *local, "--format", "conda")
    for memo in cli.cache.glob("memos/*/*"):
        flip(memo, -9)
    assert "Kept" not in rebuilt(cli, *local, "--format", "conda")


def test_a_package_that_changes_with_its_neighbour_is_made_again(cli, build_from):
    files = standins.toolkit() | {
        f"builds/libcublas/{TARGET}/lib/ncu": Link("../../../../nsight_compute/ncu")
    }
    arguments = (*build_from(files), "--format", "conda")
    cli(*arguments)
    assert "cublas has changed after all" in rebuilt(cli, *arguments, "--components", "all")


def test_inner_installers_are_read_but_not_packed_again(cli):
    def arguments(kernels):
        for name, parts in (("toolkit", cann.toolkit()), ("kernels-910b", kernels)):
            if not list(cli.folder.glob(f"*{name}*")) or name != "toolkit":
                name = f"Ascend-cann-{name}_8.2.RC1_linux-x86_64"
                cann.download(cli.folder, name, cann.package(parts))
        given = [word for path in cli.folder.glob("*.zip") for word in ("--installer", path)]
        return (
            "--sdk",
            "cann-8.2.rc1",
            "--chip",
            "910b",
            "--allow-unpinned",
            "--format",
            "conda",
            *given,
        )

    cli(*arguments(cann.kernels()))
    newer = {name: files | {"k.o": b"newer"} for name, files in cann.kernels().items()}
    assert "Kept 1 packages that had not changed\n" in rebuilt(cli, *arguments(newer))


@pytest.mark.parametrize("ending", ["sound", "altered"])
def test_a_build_starts_during_the_download_and_shows_nothing_before_the_hash(cli, vendor, ending):
    padding = {f"builds/libcublas/noise-{n}": standins.noise(8 << 20, n) for n in range(3)}
    runfile = standins.make_runfile(cli.folder / "cuda.run", standins.toolkit() | padding)
    # After the payload, where only the pin can tell.
    content = runfile.read_bytes().replace(b"\ntotalsize=", b"\notherword=", 1) + b"signature"
    runfile.write_bytes(content)
    vendor.pin_toolkit(**standins.pin(runfile))
    go_on = threading.Event()

    def holds_back_the_end(handler):
        handler.reply(200, content, cut=-1)
        go_on.wait(120)
        handler.wfile.write(content[-1:] if ending == "sound" else b"!")

    vendor.server.always = holds_back_the_end
    process = cli.start("--sdk", "cu118", "--without", "cudnn", "--format", "tree")
    while not list(cli.dist.glob(".*/*/tree/noise-*")):
        assert process.poll() is None
        time.sleep(0.01)
    assert not list(cli.dist.glob("[!.]*")) and not cli.cached()
    go_on.set()
    cli.finish(process, 0 if ending == "sound" else 3)
    assert cli.dist.exists() == (ending == "sound")


def test_a_false_start_from_a_bad_mirror_is_made_good(cli, vendor, new_server):
    stale, content = new_server(), vendor.runfile.read_bytes()

    def slowly_wrong(handler):
        handler.reply(200, content, cut=-100)
        time.sleep(1)
        handler.wfile.write(bytes(100))

    stale.always, vendor.server.always = slowly_wrong, serve
    mirrors = [f"--mirror={vendor.server.url}={url}" for url in (stale.url, vendor.server.url)]
    assert "trying the next mirror" in rebuilt(
        cli, "--sdk", "cu118", "--without", "cudnn", "--format", "conda", *mirrors
    )


def test_an_unpinned_file_that_is_imported_anew_is_built(cli, vendor):
    vendor.pin_toolkit(sha256=None, size=None)
    arguments = ("--sdk", "cu118", "--without", "cudnn", "--offline", "--format", "tree")
    for content in (b"A", b"B"):
        files = standins.toolkit() | {f"builds/libcublas/{TARGET}/include/which.h": content}
        cli("import", standins.make_runfile(cli.folder / "cuda.run", files), "--allow-unpinned")
        result = cli.json(*arguments)
        assert not result["reused"]
        assert Path(result["artifacts"][0]["path"], "include/which.h").read_bytes() == content
        assert cli.json(*arguments)["reused"]


def is_reused(cli, local, folder):
    """Builds with the sdkpack and the plugins that are in `folder`, if any."""
    path = os.pathsep.join([cli.env["PYTHONPATH"], str(folder)])
    done = cli(*local, "--format", "conda", "--json", env={"PYTHONPATH": path})
    assert "Kept" not in done.stderr
    return json.loads(done.stdout)["reused"]


def test_a_change_in_any_kind_of_shipped_file_causes_a_rebuild(cli, local):
    package = cli.folder / "code/sdkpack"
    shutil.copytree(REPOSITORY / "src/sdkpack", package)
    cli.command = command_from(package.parent)
    assert [is_reused(cli, local, package.parent) for _ in range(2)] == [False, True]
    for pattern in ("extractors/tar.py", "**/*.ps1", "**/*.cu", "**/*.cpp"):
        with next(package.glob(pattern)).open("a") as stream:
            stream.write("\n")
        assert not is_reused(cli, local, package.parent), pattern


def test_an_upgraded_plugin_causes_a_rebuild(cli, local):
    def install_plugin(version):
        files = {
            "METADATA": f"Name: site-plugin\nVersion: {version}\n".encode(),
            "entry_points.txt": b"[sdkpack.publishers]\nsite = site_plugin:Publisher\n",
        }
        standins.write_folder(cli.folder / "plugins/site_plugin.dist-info", files)

    install_plugin("1.0")
    assert [is_reused(cli, local, cli.folder / "plugins") for _ in range(2)] == [False, True]
    install_plugin("1.1")
    assert not is_reused(cli, local, cli.folder / "plugins")


def test_a_changed_package_starts_the_build_again_while_a_file_arrives(cli, vendor):
    files = standins.toolkit() | {
        f"builds/libcublas/{TARGET}/lib/ncu": Link("../../../../nsight_compute/ncu")
    }
    runfile = standins.make_runfile(cli.folder / "cuda.run", files)
    vendor.server.files["cuda.run"] = runfile.read_bytes()
    vendor.pin_toolkit(**standins.pin(runfile))
    arguments = ("--sdk", "cu118", "--format", "conda")
    cli(*arguments)
    (cli.cache / "blobs" / standins.sha256(runfile)).unlink()
    assert "cublas has changed after all" in rebuilt(cli, *arguments, "--components", "all")
