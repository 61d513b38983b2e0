"""`catalog` by name, with the real pip on a folder of wheels and a channel in a folder."""

import os
import tomllib

import pytest
from support import registries, standins

TABLES = ("--meta", "site")


@pytest.fixture
def index(cli):
    (folder := cli.folder / "index").mkdir()
    cli.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "PIP_CONFIG_FILE": os.devnull}
    return folder


def library_wheel(index, name, version, *sonames):
    files = {f"any/lib/{soname}": standins.library(soname) for soname in sonames}
    return standins.make_wheel(index, name, version, files)


def rows_of(cli, table):
    return tomllib.loads((cli.folder / f"site/{table}.toml").read_text())["files"]


def test_a_companion_is_added_and_joins_a_toolkit_of_another_source(cli, index, local):
    wheel = library_wheel(index, "nvidia-nvshmem-cu11", "9.9.9", "libnvshmem_host.so.9")
    assert cli.json("catalog", "--sdk", "NVSHMEM-9.9.9", *TABLES)["added"] == [wheel.name]
    (row,) = rows_of(cli, "nvshmem/9.9.9")
    assert (row["variant"], row["sha256"]) == ("11", standins.sha256(wheel))
    assert not cli.json("catalog", "--sdk", "nvshmem-9.9.9", *TABLES)["added"]
    tree = cli.tree(*local, "--with", "nvshmem", *TABLES, "--offline")
    assert (tree / "lib64/libnvshmem_host.so").resolve().name == "libnvshmem_host.so.9"


def test_a_release_is_what_its_metapackage_lists(cli, index):
    names = ("libnvrtc.so.99", "libnvrtc-builtins.so.99")
    wanted = library_wheel(index, "nvidia-cuda-nvrtc", "99.0.5", *names)
    library_wheel(index, "nvidia-cuda-nvrtc", "99.1.0", *names)
    metadata = (
        "Metadata-Version: 2.1\nName: cuda-toolkit\nVersion: 99.0.0\nProvides-Extra: all\n"
        "Requires-Dist: nvidia-cuda-nvrtc>=99.0.5,<100; extra == 'all'\n"
        "Requires-Dist: nvidia-lost==1.*; extra == 'all'\n"
        "Requires-Dist: nvidia-windows==1.*; sys_platform == 'win32' and extra == 'all'\n"
    )
    info = {"METADATA": metadata.encode(), "WHEEL": b"Wheel-Version: 1.0\n"}
    standins.make_zip(
        index / "cuda_toolkit-99.0.0-py3-none-any.whl",
        {f"cuda_toolkit-99.0.0.dist-info/{name}": text for name, text in info.items()},
    )
    said = cli("catalog", "--sdk", "cuda-99.0.0", "--source", "wheels", *TABLES).stderr
    assert "nvidia-lost" in said and "nvidia-windows" not in said
    (row,) = rows_of(cli, "cuda/99.0.0")
    assert (row["input"], row["filename"]) == ("cuda-nvrtc", wanted.name)
    tree = cli.tree("--sdk", "cuda-99.0", "--components", "nvrtc", *TABLES)
    assert (tree / "lib64/libnvrtc.so").is_file()


def test_conda_packages_are_those_of_the_right_cuda_line(cli):
    channel = cli.folder / "channels/conda-forge"
    packages = [
        ("cuda-toolkit", "99.0.0", ["cuda-nvrtc >=99", "something-unmirrored"]),
        ("cuda-nvrtc", "99.0.5", ["cuda-version >=99.0,<99.1"]),
        ("cuda-nvrtc", "99.1.0", ["cuda-version >=99.1,<99.2"]),
        ("cuda-nvrtc-dev", "99.0.5", ["cuda-version >=99.0,<99.1"]),
    ]
    rows = registries.conda_channel(channel, packages)
    cli.env["CONDA_CHANNEL_ALIAS"] = channel.parent.as_uri()
    message = cli.refuses(1, "catalog", "--sdk", "cuda-98.0.0", "--source", "conda", *TABLES)
    assert "has no cuda-toolkit 98.0.0.*; it has 99.0.0" in message
    cli("catalog", "--sdk", "cuda-99.0.0", "--source", "conda", *TABLES)
    assert {row["input"]: row["sha256"] for row in rows_of(cli, "cuda/99.0.0")} == {
        "cuda_nvrtc": rows["cuda-nvrtc-99.0.5-0.tar.bz2"]["sha256"],
        "cuda_nvrtc-dev": rows["cuda-nvrtc-dev-99.0.5-0.tar.bz2"]["sha256"],
    }


def test_debians_index_gives_pool_paths(cli):
    rows = registries.debian_rows(cli.folder / "mirror")
    (cli.folder / "Packages").write_text(
        "\n".join(
            f"Package: {name}\nVersion: 1~99.0.0-1\nArchitecture: arm64\n"
            f"Filename: {row['address']}\nSize: {row['size']}\nSHA256: {row['sha256']}\n"
            for name, row in (*zip(registries.DEBS, rows, strict=True), ("unrar", rows[0]))
        )
    )
    cli("catalog", "Packages", "--sdk", "cuda-99.0.0", *TABLES)
    assert rows_of(cli, "cuda/99.0.0") == [row | {"platform": "linux-aarch64"} for row in rows]
    message = cli.refuses(2, "catalog", "Packages", "--sdk", "cuda-98.0.0", *TABLES)
    assert "no package of cuda 98.0.0" in message


@pytest.mark.parametrize(
    ("status", "arguments", "expected"),
    [
        (1, ("--sdk", "cudss-9.9"), "no wheels files of cudss 9.9"),
        (2, ("--sdk", "nccl-2.0", "--source", "conda"), "Its registries: wheels"),
        (2, ("--sdk", "cudss-1.0", "--offline"), "offline"),
        (2, ("--sdk", "cudnm-9.1"), "cudnn-VERSION"),
        (2, ("--sdk", "cudss-1 --pre"), "not a version"),
        (2, ("--source", "wheels"), "--sdk NAME-VERSION"),
    ],
)
def test_what_cannot_be_added(cli, index, status, arguments, expected):
    assert expected in cli.refuses(status, "catalog", *arguments, *TABLES)
    assert not (cli.folder / "site").exists()
