"""--sdk_name, --cuda_path and --cudnn_path."""

import json
import os

import pytest
from support import standins, windows
from support.bundles import snapshot
from support.windows import MSBUILD

CUDNN = {
    "cu101": ("10.1.105", "cudnn-7.6.5.32-h36d860d_1.tar.bz2"),
    "cu110": ("11.1.0", "cudnn-8.0.5.39-h36d860d_1.tar.bz2"),
    "cu112": ("11.2.0", "cudnn-8.2.1.32-hae0fe6e_0.tar.bz2"),
    "cu114": ("11.4.0", "cudnn-8.2.1.32-hae0fe6e_0.tar.bz2"),
}
LIBRARY = {"bin/cudnn64_8.dll": b"dll", "include/cudnn.h": b"h", "lib/cudnn.lib": b"lib"}


@pytest.fixture
def channel(cli, new_server):
    """A conda-forge on loopback that has the three packages."""
    server, rows = new_server(), {}
    files = {f"Library/{name}": content for name, content in LIBRARY.items()}
    files |= {"info/index.json": b"{}", "info/licenses/SLA.txt": b"terms"}
    for _, name in CUDNN.values():
        path = standins.make_tar(cli.folder / "package", files, "bz2")
        _, version, build = name.removesuffix(".tar.bz2").split("-")
        identity = {"name": "cudnn", "version": version, "build": build, "build_number": 0}
        server.files[name], rows[name] = path.read_bytes(), identity | standins.pin(path)
        path.unlink()
    server.files["repodata.json"] = json.dumps({"packages": rows}).encode()
    cli.env["CONDA_CHANNEL_ALIAS"] = server.url
    return server


def installer_in(cli, sdk_name, folder=None):
    name = cli.json("--sdk_name", sdk_name, "--dry-run")["files"][0]["filename"]
    version = name.split("_")[1].rpartition(".")[0]
    return windows.make_exe((folder or cli.folder) / name, windows.installer(version))


@pytest.mark.parametrize("name", CUDNN)
def test_the_old_names(cli, name):
    done = cli("--sdk_name", name, "--dry-run", "--json")
    plan = json.loads(done.stdout)
    assert (plan["version"], plan["files"][1]["filename"]) == CUDNN[name]
    assert plan["platform"] == "win-64" and ("11.0" in done.stderr) == (name == "cu110")


def test_other_names_and_options(cli):
    def planned(*arguments):
        plan = cli.json(*arguments, "--dry-run")
        return plan["version"], [file["input"] for file in plan["files"]]

    assert planned("--cudnn_path", "x") == ("11.2.0", ["toolkit", "cudnn"])
    assert planned("--sdk_name", "CU118") == ("11.8.0", ["toolkit", "cudnn"])
    assert planned("--sdk_name", "cu128", "--without", "cudnn") == ("12.8.1", ["toolkit"])
    assert planned("--sdk", "cu110", "--cuda_path", "x")[0] == "11.0.3"
    assert "Did you mean" in cli.refuses(2, "--sdk_name", "cu1122")
    assert "one toolkit" in cli.refuses(2, "--sdk_name", "cu112", "--sdk", "cu118")


def test_the_old_layout_from_an_installer_in_the_working_folder(cli, channel):
    installer_in(cli, "cu112")
    options = ("--sdk_name", "cu112", "--cuda_path", "./cuda_tool", "--cudnn_path", "./cuda_tool")
    assert "unpinned" in cli(*options).stderr
    tool = cli.folder / "cuda_tool"
    assert {
        *(f"nvcc/bin/{name}" for name in ("nvcc.exe", "cicc.exe", "nvvm64_40_0.dll")),
        *("nvcc/include/cublas.h", "nvcc/lib/x64/cublas.lib", "nvcc/nvvm/bin/cicc.exe"),
        *("nvcc/extras/CUPTI/lib64/cupti64_2022.dll", "nvcc/libdevice/libdevice.10.bc"),
        f"CUDAVisualStudioIntegration/{MSBUILD}/CUDA 11.2.props",
        "CUDAVisualStudioIntegration/NVIDIA NVTX Installer.msi",
    } <= snapshot(tool).keys()
    assert snapshot(tool / "Library").keys() == LIBRARY.keys() and not cli.dist.exists()
    (lock,) = tool.glob("*.lock.json")
    assert standins.sha256(channel.files[CUDNN["cu112"][1]]) in lock.read_text()
    assert cli.json(*options, "--offline")["reused"]
    cli("--lock", lock, "--cuda_path", "again", "--cudnn_path", "again", "--offline")
    assert snapshot(cli.folder / "again") == snapshot(tool)


def test_a_damaged_record_of_an_earlier_build_loses_nothing(cli, channel):
    installer_in(cli, "cu112")
    options = ("--sdk_name", "cu112", "--cuda_path", "a", "--cudnn_path", "b")
    cli(*options)
    (record,) = (cli.folder / "a").glob(".sdkpack-*.json")
    record.write_text('{"format": 1, "files": []}')
    before = snapshot(cli.folder / "a")
    assert "damaged" in cli(*options, status=2).stderr
    assert snapshot(cli.folder / "a") == before
    record.unlink()
    cli(*options)
    assert record.exists()


def test_a_download_with_no_pin_and_another_release_over_it(cli, channel, tmp_path_factory):
    served = installer_in(cli, "cu101", tmp_path_factory.mktemp("served"))
    channel.files[served.name] = served.read_bytes()
    mine = {"a/nvcc/bin/mine": b"1", "b/Library/bin/zlib.dll": b"2"}
    standins.write_folder(cli.folder, mine)
    paths = ("--cuda_path", "a", "--cudnn_path", "b", "--mirror", f"https://={channel.url}/")
    assert "no pinned hash" in cli("--sdk_name", "cu101", *paths).stderr
    assert (cli.folder / "a/nvcc/bin/cudart64_100.dll").exists()
    installer_in(cli, "cu114")
    cli("--sdk_name", "cu114", *paths, "--format", "zip")
    assert not (cli.folder / "a/nvcc/bin/cudart64_100.dll").exists() and list(
        cli.dist.glob("*.zip")
    )
    assert all((cli.folder / name).exists() for name in mine)
    assert (
        not (cli.folder / "a/Library").exists()
        and (cli.folder / "b/Library/lib/cudnn.lib").exists()
    )


def test_cu118_gets_nvidias_cudnn_in_the_same_layout(cli):
    installer_in(cli, "cu118")
    name = cli.json("--sdk_name", "cu118", "--dry-run")["files"][1]["filename"]
    files = {
        "bin/cudnn64_9.dll": b"",
        "include/cudnn.h": b"",
        "lib/x64/cudnn.lib": b"",
        "LICENSE": b"",
    }
    standins.make_zip(cli.folder / name, {f"{name[:-4]}/{n}": c for n, c in files.items()})
    cli("--sdk_name", "cu118")
    expected = {"bin/cudnn64_9.dll", "include/cudnn.h", "lib/cudnn.lib"}
    assert snapshot(cli.folder / "cuda_tool/Library").keys() == expected


def test_a_package_that_contradicts_the_index_or_is_not_in_it(cli, channel):
    installer_in(cli, "cu112")
    name = CUDNN["cu112"][1]
    channel.files[name] = channel.files[name][:-1] + b"x"
    assert "altered" in cli.refuses(3, "--sdk_name", "cu112")
    channel.files["repodata.json"] = b'{"packages": {}}'
    assert f"has no {name}" in cli.refuses(1, "--sdk_name", "cu112")
    channel.files["repodata.json"] = b'{"packages": {'
    assert "damaged" in cli.refuses(3, "--sdk_name", "cu112")
    assert "cuda_tool" not in os.listdir(cli.folder)
