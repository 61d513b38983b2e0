"""NVIDIA's real files, from the package registries."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from harness import default_work, peer
from standin import full_size_runfile
from support import cuda, roots, standins
from support.bundles import sdkctl, sh
from support.programs import need, run, shell

from sdkpack.base.locks import locked

CU118_WHEELS = ("--sdk", "cu118", "--source", "wheels")


def in_tree(tree):
    return lambda script, *arguments: shell(
        '. "$1/activate.sh"; shift\n' + script, tree, *arguments
    )


@pytest.mark.parametrize("components", ["nvcc", pytest.param("devel", marks=pytest.mark.slow)])
def test_cu130_wheels_compile_as_a_tree_and_as_an_environment(real, client, components):
    arguments = ("--sdk", "cu130", "--source", "wheels", "--components", components)
    tree = Path(real.json(*arguments, "--format", "tree,conda")["artifacts"][0]["path"])
    moved = tree.rename(real.folder / "moved")
    cuda.assert_compiles(in_tree(moved), real.folder / "a", "13.0")
    prefix = real.folder / "env"
    client("create", prefix, real.dist / "channel", "sdkpack-cuda")
    cuda.assert_compiles(lambda *args: client.activated(prefix, *args), real.folder / "b", "13.0")
    assert real.json("verify", prefix)["ok"]


def test_wheels_for_another_platform(real):
    arguments = ("--sdk", "cu128", "--source", "wheels", "--components", "nvjpeg")
    tree = real.tree(*arguments, "--platform", "linux-aarch64")
    assert "AArch64" in run("readelf", "-h", tree / "lib64/libnvjpeg.so").stdout


def test_cmake_finds_a_toolkit_that_has_no_nvcc(real):
    tree = real.tree("--sdk", "cu130", "--source", "wheels", "--components", "cudart")
    assert json.loads((tree / "version.json").read_text())["cuda"]["version"] == "13.0.3"
    text = """
        project(a C)
        find_package(CUDAToolkit 13.0 REQUIRED)
        message(${CUDAToolkit_VERSION})
    """
    project = standins.write_folder(real.folder / "project", {"CMakeLists.txt": text.encode()})
    need("cmake")
    script = 'cd "$1"; cmake -B build "-DCUDAToolkit_ROOT=$CUDA_HOME" 2>&1'
    assert "\n13.0.3\n" in in_tree(tree)(script, project)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "source", "compiler", "library"),
    [
        (("--sdk", "cu118"), "debian", "g++-11", "-lcudnn"),
        (("--sdk", "cu124", "--with", "nccl"), "conda", "g++", "-lnccl"),
    ],
)
def test_the_main_job(real, arguments, source, compiler, library):
    result = real.json(*arguments)
    assert (result["source"], result["degraded"]) == (source, False)
    (bundle,) = (item["path"] for item in result["artifacts"] if item["format"] == "bundle")
    sh(bundle, "--prefix", real.folder / "p")
    (real.folder / "blas.cu").write_text(cuda.CUBLAS)
    script = 'cd "$1"; shift; nvcc blas.cu -lcublas -lcudnn "$@" && ./a.out'
    activated = in_tree(real.folder / "p/current")
    said = activated(script, real.folder, "-ccbin", need(compiler), library)
    assert said == f"cuBLAS {result['version'][:2]}, cuDNN 91002\n"


@pytest.mark.slow
def test_the_libraries_alone_are_from_wheels(real, client):
    result = real.json("--sdk", "cu118", "--components", "runtime", "--format", "conda")
    assert result["degraded"] and result["source"] == "wheels"
    client("create", real.folder / "env", real.dist / "channel", "sdkpack-cuda")
    libraries = ("libcublas.so.11", "libcudnn.so.9", "libnvrtc.so.11.2")
    output = client.activated(
        real.folder / "env", '"$@"', sys.executable, "-c", cuda.LOAD, *libraries
    )
    assert output == "11 91002 0\n"


@pytest.mark.slow
@pytest.mark.parametrize("route", ["served", "given"])
def test_the_full_size_runfile_compiles(cli, new_server, route):
    default_work().mkdir(parents=True, exist_ok=True)
    with locked(default_work() / "standin.lock"):
        runfile = full_size_runfile(default_work())
    options = ["--installer", runfile, "--allow-unpinned"]
    if route == "served":
        server = new_server()
        server.files["cuda.run"] = runfile.read_bytes()
        file = {"source": "installer", "input": "toolkit", "container": "makeself"}
        table = cli.folder / "meta/cuda/11.8.0.toml"
        standins.write_table(
            table, file | {"url": f"{server.url}/cuda.run", **standins.pin(runfile)}
        )
        options = ["--meta", "meta"]
    moved = cli.tree("--sdk", "cu118", "--without", "cudnn", *options).rename(cli.folder / "moved")
    cuda.assert_compiles(in_tree(moved), cli.folder / "project", "11.8", "g++-11")


@pytest.mark.slow
@pytest.mark.parametrize("mebibytes", [2150, 4200])
def test_a_package_past_the_zip_limits(cli, build_from, client, mebibytes):
    arguments = build_from(standins.toolkit())
    with (
        tarfile.open(cli.folder / "toolkit.tar", "a") as archive,
        open("/dev/urandom", "rb") as source,
    ):
        info = tarfile.TarInfo("builds/libcublas/noise")
        info.size = mebibytes << 20
        archive.addfile(info, source)
    cli(*arguments, "--format", "conda", "--compression", "fast")
    os.unlink(cli.folder / "toolkit.tar")
    (package,) = cli.dist.glob("channel/*/*cublas*")
    assert package.stat().st_size > info.size
    client("create", cli.folder / "env", cli.dist / "channel", "sdkpack-cuda")
    assert cli.json("verify", cli.folder / "env")["ok"]
    if client.name == "conda":
        run("unzip", "-t", package)
        for reader in (
            ["cph", "extract"],
            [peer(default_work(), "rattler-build"), "package", "extract"],
        ):
            run(*reader, package, "--dest", cli.folder / "x")
            assert (cli.folder / "x/opt/sdkpack-cuda/noise").stat().st_size == info.size
            shutil.rmtree(cli.folder / "x")


@pytest.mark.slow
@pytest.mark.parametrize("make_root", [roots.busybox_root, roots.minbase_root])
def test_the_real_bundle_on_a_bare_host(real, make_root):
    bundle = Path(real.json(*CU118_WHEELS, "--format", "bundle")["artifacts"][0]["path"])
    root, opt = make_root(real.folder / "root"), real.folder / "opt"
    opt.mkdir()
    roots.make_loader(real.dist / "load")
    inside = roots.entering(root, media=real.dist, opt=opt)
    outcome = json.loads(
        run(*inside, "sh", f"/media/{bundle.name}", "--prefix", "/opt/cuda", "--json").stdout
    )
    assert outcome["host_libraries"] == list(roots.HOST_LIBRARIES)
    if make_root is roots.busybox_root:
        assert "libstdc++.so.6" in outcome["warnings"][0]
        roots.add_libraries(root, roots.HOST_LIBRARIES)
    names = sorted(
        path.name for path in opt.glob("cuda/current/lib64/*.so") if "nvblas" not in path.name
    )
    loaded = run(*inside, "/opt/cuda/bin/sdkctl", "run", "--", "/media/load", *names).stdout
    assert len(names) > 25 and loaded.splitlines() == ["loaded"] * len(names)


@pytest.mark.slow
def test_a_real_cudnn_update_carries_no_cuda_file(real, record_property):
    old, new = (
        real.json(*CU118_WHEELS, "--with", f"cudnn={version}", "--format", "bundle")
        for version in ("9.10.1", "9.10.2")
    )
    root, manifest = real.folder / "p", Path(new["sidecars"][0]["path"])
    sh(old["artifacts"][0]["path"], "--prefix", root)
    for kind in ("sidecars", "artifacts"):
        (patch,) = real.json("diff", old[kind][0]["path"], new["artifacts"][0]["path"], "-o", kind)[
            "artifacts"
        ]
        record_property(f"bytes from {kind}", patch["size"])
        changed = json.loads(sh(patch["path"], "--prefix", root, "--list", "--json").stdout)[
            "changed_files"
        ]
        assert changed and all("cudnn" in path for path in changed)
        sh(patch["path"], "--prefix", root)
        assert (root / "current/sdkpack-manifest.json").read_bytes() == manifest.read_bytes()
        sdkctl(root, "verify")
        sdkctl(root, "rollback")
        sdkctl(root, "prune", "--keep", "0")
