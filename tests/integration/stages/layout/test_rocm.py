"""ROCm, from packages made by the real dpkg-deb and rpmbuild."""

import csv
import gzip
import os
from pathlib import Path

from support import standins
from support.bundles import installed, sh, snapshot
from support.programs import run
from support.standins import Link, library, program
from support.system_packages import make_deb, make_rpm

from sdkpack import api
from sdkpack.pipeline.plan import resolve_request
from sdkpack.pipeline.site import Site

ROOT = "opt/rocm-7.2.4"
PACKAGES = {
    "rocm-core": ([], {".info/version": b"7.2.4\n"}),
    "hip-runtime-amd": (
        ["rocm-core", "libnuma1"],
        {"lib/libamdhip64.so.7": library("libamdhip64.so.7")},
    ),
    "rocm-llvm": (
        ["rocm-core"],
        {"lib/llvm/bin/amdclang": program("amdclang"), "lib/llvm/bin/flang": Link("lost")},
    ),
    "rocm-device-libs": (["rocm-core"], {"lib/llvm/amdgcn/bitcode/ocml.bc": b"BC"}),
    "hipcc": (
        ["rocm-llvm"],
        {
            "bin/hipcc": program("$HIP_PLATFORM $ROCM_PATH"),
            "bin/cc": Link(f"/{ROOT}/bin/hipcc"),
            "lib/host.so": Link("/usr/lib/libpython.so"),
        },
    ),
    "hipblas": (
        ["hip-runtime-amd"],
        {f"lib/rocblas/library/k_{name}.co": b"" for name in ("gfx90a", "gfx942", "any")},
    ),
    "hipblas-devel": ([], {"include/hipblas.h": b""}),
    "transferbench-devel": (["rocm-core"], {"bin/TransferBench": program("TransferBench")}),
    "rocm-llvm-devel": ([], {"lib/llvm/include/llvm.h": b""}),
    "rocm-hip-sdk": (["hipblas", "hipcc"], {}),
}


def in_package(name, files):
    placed = {f"{ROOT}/{path}": item for path, item in files.items()}
    return placed | {f"{ROOT}/share/doc/{name}/LICENSE.txt": b"MIT", f"etc/{name}.conf": b""}


def test_every_release_plans_with_its_pins(cli, samples):
    site = Site(api.Settings())
    rows = csv.DictReader((samples / "rocm/rocm.tsv").read_text().splitlines(), delimiter="\t")
    pins = {row["url"]: row["sha256"] for row in rows}
    releases = [
        release["id"] for release in cli.json("list")["releases"] if release["sdk"] == "rocm"
    ]
    assert len(releases) == 8
    for sdk in releases:
        for profile in ("runtime", "devel", "all"):
            lock = resolve_request(
                api.Request(sdk=sdk, chip="gfx908", components=[profile]), site
            ).plan.lock
            assert all(pins[blob.url] == blob.sha256 for blob in lock.blobs) and not lock.lacks


def test_closures_and_chips(cli):
    def inputs(*options):
        return {file["input"] for file in cli.json(*options, "--dry-run")["files"]}

    compiler = inputs("--sdk", "rocm-7.2.4", "--components", "hip")
    assert {
        "hip-devel",
        "hsa-rocr-devel",
        "rocm-llvm",
        "rocm-device-libs",
    } <= compiler and "rocblas" not in compiler
    assert "rocblas-devel" not in inputs("--sdk", "rocm-7.2", "--components", "runtime")
    assert "miopen-hip-kdb" in inputs("--sdk", "rocm-6.4", "--chip", "gfx90a") - inputs(
        "--sdk", "rocm-6.4"
    )
    assert "gfx94X-dcgpu" in cli("--sdk", "rocm-7.13", "--chip", "gfx942", "--dry-run").stdout
    assert "libnuma" in cli("show", "rocm-7.2.4").stdout
    assert "needs --chip" in cli.refuses(2, "--sdk", "rocm-7.13")
    assert "Its chips: gfx908" in cli.refuses(2, "--sdk", "rocm-7.12", "--chip", "gfx90a")
    assert "unknown chip" in cli.refuses(2, "--sdk", "rocm-7.2.4", "--chip", "910b")


def assert_works(cli, tree):
    assert cli("run", tree, "--", "cc").stdout == f"amd {tree}\n"
    assert cli("run", tree, "--", "TransferBench").stdout == "TransferBench\n"
    assert os.readlink(tree / "bin/amdclang") == "../lib/llvm/bin/amdclang"
    assert sorted(os.listdir(tree / "lib/rocblas/library")) == ["k_any.co", "k_gfx90a.co"]
    for path in (
        "amdgcn/bitcode/ocml.bc",
        "include/hipblas.h",
        "lib/libamdhip64.so",
        ".info/version",
        "licenses/hipcc/LICENSE.txt",
    ):
        assert (tree / path).exists()
    assert not any(
        os.path.lexists(tree / path) for path in ("etc", "lib/host.so", "lib/llvm/bin/flang")
    )


WANTED = ("--chip", "gfx90a", "--components", "rocm-hip-sdk,transferbench")


def test_an_rpm_repository_to_a_tree_and_a_bundle_and_a_replaced_file(
    bundler, new_server, tmp_path
):
    server, rows = new_server(), []
    for name, (needs, files) in PACKAGES.items():
        package = make_rpm(tmp_path / f"{name}-1.rpm", in_package(name, files), "w2.xzdio")
        server.files[package.name] = package.read_bytes()
        row = {"source": "rpm", "input": name, "container": "rpm", "needs": needs}
        rows.append(row | {"url": f"{server.url}/{package.name}", **standins.pin(package)})
    standins.write_table(tmp_path / "m/rocm/7.2.4.toml", *rows)
    options = ("--sdk", "rocm-7.2.4", *WANTED, "--meta", tmp_path / "m", "--out", tmp_path / "dist")
    assert bundler.json(*options, "--dry-run")["facts"]["host_packages"] == "libnuma1"
    replaced = make_rpm(
        tmp_path / "rocm-core-1.rpm", in_package("rocm-core", {".info/version": b"new"})
    )
    server.files[replaced.name] = replaced.read_bytes()
    assert "catalog FILE --repin" in bundler(*options, status=3).stderr
    bundler("catalog", replaced, "--repin", "--meta", tmp_path / "m")
    tree, bundle = (
        Path(a["path"]) for a in bundler.json(*options, "--format", "tree,bundle")["artifacts"]
    )
    assert_works(bundler, tree)
    sh(bundle, "--prefix", tmp_path / "p")
    assert installed(tmp_path / "p") == snapshot(tree)


def test_an_apt_repository_through_catalog(cli, new_server, client):
    server, pool = new_server(), cli.folder / "pool"
    pool.mkdir()
    for name, (needs, files) in (PACKAGES | {"hipcc7.2.4": PACKAGES["hipcc"]}).items():
        name = name.replace("-devel", "-dev")
        package = make_deb(pool / f"{name}_1~22.04_amd64.deb", name, in_package(name, files), needs)
        server.files[package.name] = package.read_bytes()
    server.files["Packages.gz"] = gzip.compress(
        run("dpkg-scanpackages", "pool", cwd=cli.folder).stdout.encode()
    )
    url = f"{server.url}/apt/dists/jammy/main/binary-amd64/Packages.gz"
    assert "--sdk" in cli.refuses(2, "catalog", "--url", url, "--meta", "m")
    assert len(
        cli.json("catalog", "--sdk", "rocm-7.2.4", "--url", url, "--meta", "m")["added"]
    ) == len(PACKAGES)
    result = cli.json(
        "--sdk", "rocm-7.2.4", "--source", "deb", *WANTED, "--meta", "m", "--format", "conda"
    )
    assert server.requests[-1][0].startswith("/apt/pool/")
    client("create", cli.folder / "env", Path(result["channel"]), "sdkpack-rocm")
    assert_works(cli, cli.folder / "env/opt/sdkpack-rocm")


def test_a_therock_tarball_keeps_its_hidden_kernels(cli):
    files = {f"./{path}": item for _, own in PACKAGES.values() for path, item in own.items()}
    files |= {"./.kpack/blas_gfx90a.kpack": b"kernels", "./.info/version": b"7.13.0"}
    archive = standins.make_tar(cli.folder / "t.tgz", files, "gz")
    options = (
        "--chip",
        "gfx90a",
        "--components",
        "all",
        "--installer",
        archive,
        "--allow-unpinned",
    )
    assert "another ROCm version" in cli.refuses(
        3, "--sdk", "rocm-7.12", *options, "--chip", "gfx908"
    )
    tree = cli.tree("--sdk", "rocm-7.13", *options)
    assert (tree / ".kpack/blas_gfx90a.kpack").exists() and (tree / "amdgcn/bitcode").is_dir()
    assert api.explain(tree / "bin/TransferBench").component.name == "transferbench"
