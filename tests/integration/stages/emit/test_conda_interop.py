"""Packages under conda-forge's names, and packages made by conda-build."""

import json
import os
from pathlib import Path

import pytest
from support import standins, windows
from support.bundles import installed, sh, snapshot
from support.programs import REPOSITORY, CondaClient, need, run

from sdkpack.tree.packages import read_info


def paths(package):
    return {row["_path"] for row in read_info(Path(package["path"]), "paths.json")["paths"]}


def test_drop_in_packages_have_conda_forges_names_and_layout(cli, runfile, client):
    cudnn = standins.make_tar(cli.folder / "cudnn.tar", standins.cudnn("8.9.7.29"))
    given = ("--installer", runfile, "--installer", cudnn, "--allow-unpinned")
    result = cli.json("--sdk", "cudatoolkit-11.8", *given)
    toolkit, cudnn = (read_info(Path(a["path"]), "index.json") for a in result["artifacts"])
    assert (toolkit["name"], toolkit["version"]) == ("cudatoolkit", "11.8.0")
    assert toolkit["constrains"] == ["__cuda >=11"] and "cudatoolkit >=11.2,<12" in cudnn["depends"]
    prefix = cli.folder / "env"
    for package in result["artifacts"]:
        run("cph", "extract", package["path"], "--dest", cli.folder / "x")
    files = [Path(package["path"]).as_uri() for package in result["artifacts"]]
    client("create", prefix, Path(result["channel"]), *files)  # as files: no libgcc is at hand
    assert {"libcudart.so.11.0", "libnvvm.so.4", "libdevice.10.bc", "libcudnn.so.8"} <= {
        path.name for path in (prefix / "lib").iterdir() if path.exists()
    }
    assert set(os.listdir(prefix)) - {"conda-meta"} == {"lib", "include"}
    assert os.listdir(prefix / "include") == ["cudnn.h"] and not list(prefix.rglob("*libcuda.so*"))
    assert (cli.folder / "x/info/licenses/EULA.txt").read_bytes() == standins.EULA


def test_drop_in_packages_for_windows_and_their_limits(cli):
    exe = windows.make_exe(cli.folder / "cuda.exe", windows.installer("10.2"))
    options = ("--platform", "win-64", "--without", "cudnn", "--installer", exe, "--allow-unpinned")
    assert "before 12" in cli.refuses(2, "--sdk", "cudatoolkit-12.8")
    assert "only as conda" in cli.refuses(2, "--sdk", "cudatoolkit-11.8", "--format", "bundle")
    (package,) = cli.json("--sdk", "cudatoolkit-cu102", *options)["artifacts"]
    twice = {
        f"{to}/{name}"
        for to in ("DLLs", "Library/bin")
        for name in ("nvvm64_40_0.dll", "libdevice.10.bc")
    }
    assert twice | {"Library/bin/cublas64_10.dll"} <= paths(package)
    assert read_info(Path(package["path"]), "index.json")["constrains"] == ["__cuda >=10.2"]
    assert cli.json("verify", package["path"])["ok"]


SMALL = ("--components", "nvrtc")


@pytest.mark.full
def test_conda_build_builds_and_tests_an_exported_recipe(cli, local):
    client = CondaClient("conda", cli.folder / "home")
    text = (REPOSITORY / "recipes/cuda.toml").read_text()
    odd = "{{ 1/0 }} # [win] 'é\" $(x)"
    (cli.folder / "mine.toml").write_text(text.replace('"run-time compiler"', json.dumps(odd)))
    options = (*local[:5], *SMALL, "--recipes", cli.folder)
    recipe = Path(cli.json("recipe", *options)["artifacts"][0]["path"]).rename(cli.folder / "moved")
    places = ("--croot", cli.folder / "croot", "--output-folder", cli.folder / "built")
    empty = standins.write_folder(cli.folder / "empty", {"noarch/repodata.json": b"{}"})
    offline = ("--no-anaconda-upload", "--override-channels", "-c", empty.as_uri())
    assert "TEST END" in run("conda-build", recipe, *places, *offline, env=client.env).stdout
    client("create", cli.folder / "env", cli.folder / "built", "sdkpack-cuda")
    assert cli.json("verify", cli.folder / "env")["ok"]
    (declared,) = cli.folder.glob("env/etc/conda/env_vars.d/*")
    assert json.loads(declared.read_text())["CUDA_HOME"] == f"{cli.folder}/env/opt/sdkpack-cuda"
    (package,) = cli.folder.glob("built/*/*nvrtc*")
    assert read_info(package, "about.json")["summary"].startswith(odd)


@pytest.mark.parametrize("platform", ["linux-64", "win-64"])
def test_both_backends_give_the_same_files(cli, bundler, local, platform):
    need("conda-build")
    options = [*local[:5], *SMALL, "--platform", platform]
    if platform == "win-64":
        options[4] = windows.make_exe(cli.folder / "cuda.exe", windows.installer())
    made = {}
    for backend in ("native", "conda-build"):
        artifacts = bundler.json(*options, "--backend", backend, "--out", cli.folder / backend)[
            "artifacts"
        ]
        indexes = [read_info(Path(a["path"]), "index.json") for a in artifacts[:-1]]
        made[backend] = (
            [(i["name"], i["version"], i["subdir"]) for i in indexes],
            list(map(paths, artifacts[:-1])),
        )
        assert all(cli.json("verify", artifact["path"])["ok"] for artifact in artifacts)
        if platform == "linux-64":
            sh(artifacts[-1]["path"], "--prefix", cli.folder / f"{backend}-prefix")
            assert installed(cli.folder / f"{backend}-prefix") == snapshot(cli.tree(*options))
    assert made["native"] == made["conda-build"]


def test_the_backend_is_missing_or_fails(cli, local):
    options = (*local, "--format", "conda", "--backend", "conda-build")
    assert "not on PATH" in cli.refuses(1, *options, env={"PATH": ""})
    standins.write_folder(cli.folder, {"bin/conda-build": standins.program("no luck; exit 1")})
    assert "no luck" in cli.refuses(1, *options, env={"PATH": cli.folder / "bin"})
