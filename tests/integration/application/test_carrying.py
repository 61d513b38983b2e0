"""`--app`, with conda-forge's real Python, and stand-ins for the wheels and the toolkit."""

import json
import shutil
from pathlib import Path

import pytest
from support import cann, handmade, hosts, roots, standins
from support.bundles import Made, sdkctl, sh, snapshot
from support.programs import need, run, shell
from support.sbom import assert_is_cyclonedx
from support.servers import Server
from support.squashfs import mounted, need_tools
from support.standins import File
from support.wheels import BINARY, Index, only_index

SITE = "app/lib/python3.12/site-packages"
TORCH = b"""
import ctypes, os
cudart = ctypes.CDLL("libcudart.so.11.0")
class Numbers(list):
    def __pow__(self, power):
        return Numbers(number**power for number in self)
    def sum(self):
        return self
    def item(self):
        return sum(self)
def arange(count, device):
    if os.environ.get("BROKEN"):
        raise RuntimeError("no kernel image")
    return Numbers(range(count))
def main():
    print("script", cudart.answer())
"""
DATA_SCRIPT = b'''#!python
"""It has a string of its own."""
from __future__ import annotations
import sys
print("data", sys.argv[1:])
'''
PROBE = """
import bz2, ctypes, json, lzma, os, sqlite3, ssl, sys, sysconfig, zoneinfo
from importlib import metadata
compiled = []
sys.addaudithook(lambda event, arguments: event == "compile" and compiled.append(arguments[1]))
import torch, small, argparse
print(json.dumps({
    "compiled": [name for name in compiled if name.endswith(".py")],
    "authorities": len(ssl.create_default_context().get_ca_certs()),
    "header": os.path.exists(sysconfig.get_config_var("INCLUDEPY") + "/Python.h"),
    "zone": str(zoneinfo.ZoneInfo("Asia/Tokyo")),
    "recorded": all(file.locate().exists() for file in metadata.files("torch")),
    "small": small.VERSION,
}))
"""


@pytest.fixture(scope="module")
def index(bundler):
    server = Server()
    made = Index(server, bundler.folder / "index")
    only_index(bundler, made.url)
    runtime = {
        "nvidia/cuda_runtime/lib/libcudart.so.11.0": handmade.library("libcudart.so.11.0"),
        "nvidia/cuda_runtime/include/only_in_wheel.h": b"",
    }
    made.add("nvidia-cuda-runtime-cu11", "11.8.89", files=runtime, tag=BINARY)
    files = {
        "torch/__init__.py": TORCH,
        "torch/old.py": b"print 'no longer Python'",
        "torch/gui.so": handmade.library("gui.so", "libGL.so.1"),
        "tests/__init__.py": b"torch",
        "torch-2.3.1.data/scripts/data-script": File(DATA_SCRIPT, 0o755),
        "torch-2.3.1.data/headers/torch.h": b"",
    }
    made.add(
        *("torch", "2.3.1", ["nvidia-cuda-runtime-cu11"], files, BINARY),
        metadata="License-Expression: BSD-3-Clause\n",
        scripts="torchrun = torch:main",
    )
    for version in ("1.0", "2.0"):
        files = {"small.py": f"VERSION = {version!r}".encode(), "tests/__init__.py": b"small"}
        made.add("small", version, files=files, metadata="License: Free for all\n")
    yield made
    server.shutdown()
    server.server_close()


def build(cli, runfile, small, *options):
    (cli.folder / "requirements.txt").write_text(f"torch\nsmall=={small}\n")
    toolkit = ("--components", "nvcc", "--installer", runfile, "--allow-unpinned")
    done = cli("--app", "requirements.txt", *toolkit, "--compression", "fast", "--json", *options)
    result = json.loads(done.stdout)
    paths = {
        item["format"]: Path(item["path"]) for item in result["artifacts"] + result["sidecars"]
    }
    return result | paths | {"said": done.stderr}


@pytest.fixture(scope="module")
def made(bundler, index, runfile):
    return build(bundler, runfile, "1.0", "--format", "bundle,tree")


@pytest.fixture(scope="module")
def prefix(bundler, made):
    sh(made["bundle"], "--prefix", bundler.folder / "opt/first")
    return (bundler.folder / "opt/first").rename(bundler.folder / "opt/it's moved")


def test_it_runs_moved_and_read_only_on_a_bare_host(bundler, prefix):
    root = roots.busybox_root(bundler.folder / "root")
    (root / "opt").mkdir()
    start = (*roots.entering(root), "--ro-bind", prefix.parent, "/opt")
    ctl = (*start, f"/opt/{prefix.name}/bin/sdkctl")
    found = json.loads(run(*ctl, "run", "--", "python", "-c", PROBE).stdout)
    assert found.pop("authorities") > 50
    expected = {"compiled": [], "header": True, "zone": "Asia/Tokyo", "recorded": True}
    assert found == expected | {"small": "1.0"}
    assert run(*ctl, "run", "--", "torchrun").stdout == "script 42\n"
    assert run(*ctl, "run", "--", "data-script", "a b").stdout == "data ['a b']\n"
    assert f"/opt/{prefix.name}/" in run(*ctl, "run", "--", "python3-config", "--includes").stdout


def test_use_leaves_nothing_behind_and_check_names_the_libraries(prefix):
    sdkctl(prefix, "run", "--", "python", "-c", PROBE)
    verdict = json.loads(sdkctl(prefix, "verify", "--json").stdout)
    assert verdict["ok"] and not verdict["leftovers"]
    findings = json.loads(sdkctl(prefix, "check", "--json", status=1).stdout)["findings"]
    by_topic = {finding["topic"]: finding for finding in findings}
    place = f"loads libcudart.so.11.0 from {SITE}/nvidia/cuda_runtime/lib"
    assert (by_topic["import torch 2.3.1"]["detail"], by_topic["python"]["state"]) == (place, "ok")
    assert by_topic["run torch 2.3.1"]["state"] == "skipped"
    # The stand-in's nvcc writes no program.
    assert [f["topic"] for f in findings if f["state"] == "failed"] == ["compile squares.cu"]


def test_check_computes_on_a_mock_device_and_names_a_hosts_library(cli, made):
    def findings(**variables):
        there = hosts.host(
            cli.folder, hosts.NVIDIA, {"nvidia-smi": hosts.nvidia_smi("580.95.05", "9.0")}
        )
        there["env"] = dict(there.get("env", ())) | variables
        result = cli.json("check", made["tree"], status=1, **there)
        return {finding["topic"]: finding for finding in result["findings"]}

    assert findings()["run torch 2.3.1"]["detail"] == "the right result: sum 5559680"
    (foreign := cli.folder / "libcudart.so.11.0").write_bytes(handmade.library("libcudart.so.11.0"))
    found = findings(BROKEN="1", LD_PRELOAD=foreign)
    assert "RuntimeError: no kernel image" in found["run torch 2.3.1"]["detail"]
    assert found["import torch 2.3.1"]["detail"].endswith(f"from the host's {cli.folder}")


def test_torch_npu_goes_beside_a_cann_tree(bundler, index):
    drop = bundler.folder / "drop"
    drop.mkdir()
    for name, parts in (("toolkit", cann.toolkit()), ("kernels-910b", cann.kernels())):
        cann.download(drop, f"Ascend-cann-{name}_8.2.RC1_linux-x86_64", cann.package(parts))
    code = b"import ctypes; ctypes.CDLL('libascendcl.so')"
    index.add("torch-npu", "2.6.0", files={"torch_npu.py": code}, tag=BINARY)
    (bundler.folder / "npu.txt").write_text("torch_npu")
    tree = bundler.tree("--app", "npu.txt", "--installer", drop, "--allow-unpinned")
    code = "import os, torch_npu; print(os.environ['ASCEND_HOME_PATH'])"
    assert bundler("run", tree, "--", "python", "-c", code).stdout == f"{tree}\n"


def test_sysconfig_builds_an_extension(prefix, tmp_path):
    need("gcc")
    (tmp_path / "m.c").write_text(
        "#include <Python.h>\nlong one(void) { return PY_MINOR_VERSION; }"
    )
    code = """
import ctypes, shlex, subprocess, sysconfig
words = shlex.split(" ".join(sysconfig.get_config_vars("LDSHARED", "CFLAGS", "CCSHARED")))
subprocess.run([*words, "-I", sysconfig.get_path("include"), "m.c", "-o", "m.so"], check=True)
print(ctypes.CDLL("./m.so").one())
"""
    assert sdkctl(prefix, "run", "--", "python", "-c", code, cwd=tmp_path).stdout == "12\n"


def test_no_library_is_carried_twice(made):
    tree = made["tree"]
    copies = [path for path in tree.rglob("libcudart.so*") if not path.is_symlink()]
    assert copies == [tree / SITE / "nvidia/cuda_runtime/lib/libcudart.so.11.0"]
    assert (tree / "lib64/libcudart.so").resolve() == copies[0]
    for name in ("include/only_in_wheel.h", "include/cuda_runtime.h", "lib64/stubs/libcuda.so"):
        assert (tree / name).exists()
    assert shell('. "$1/activate.sh"; torchrun', tree) == "script 42\n"


def test_it_says_what_it_lacks_and_what_clashes(made):
    assert "part of torch links to libGL.so.1" in made["said"]
    assert "differ in tests/__init__.py" in made["said"]


def test_each_package_is_in_the_manifest_and_the_sbom_with_its_licence(bundler, made):
    packages = json.loads(made["manifest"].read_text())["application"]["packages"]
    licences = {package["name"]: package["license"] for package in packages}
    assert (licences["torch"], licences["python"]) == ("BSD-3-Clause", "Python-2.0")
    sh(made["bundle"], "--extract", papers := bundler.folder / "papers")
    assert_is_cyclonedx(text := next(papers.rglob("sbom.cdx.json")).read_text())
    by_purl = {item.get("purl"): item for item in json.loads(text)["components"]}
    assert by_purl["pkg:pypi/small@1.0"]["licenses"] == [{"license": {"name": "Free for all"}}]
    assert any(str(purl).startswith("pkg:conda/openssl@") for purl in by_purl)
    assert (made["tree"] / "licenses/app/torch/LICENSE").read_text() == "The terms of torch."
    said = bundler("explain", made["tree"] / SITE / "torch/old.py").stdout
    assert "BSD-3-Clause" in said and "licenses/app/torch/" in said and "app/small" not in said


def test_the_lock_gives_the_same_bytes_offline(bundler, made, runfile, closed_port):
    options = ("--lock", made["lock"], "--offline", "--installer", runfile, "--jobs", "3")
    again = bundler.json(*options, "--out", "other folder", env={"PIP_INDEX_URL": closed_port})
    assert standins.sha256(Path(again["artifacts"][0]["path"])) == standins.sha256(made["bundle"])


def test_a_rebuild_is_reused_and_a_changed_requirement_makes_a_small_patch(bundler, made, runfile):
    assert build(bundler, runfile, "1.0", "--format", "bundle,tree")["reused"]
    new = build(bundler, runfile, "2.0", "--compact")
    patch = bundler.json("diff", made["manifest"], new["bundle"], "-o", "fix.sh")["artifacts"][0]
    assert patch["size"] < 50_000
    sh(made["bundle"], "--prefix", root := bundler.folder / "patched")
    before = snapshot((root / "current").resolve())
    sh(patch["path"], "--prefix", root)
    assert json.loads(sdkctl(root, "run", "--", "python", "-c", PROBE).stdout)["small"] == "2.0"
    sdkctl(root, "rollback")
    assert snapshot((root / "current").resolve()) == before
    sdkctl(root, "uninstall")
    assert not root.exists()


def test_the_first_sdkctl_refuses_it_cleanly_and_there_is_a_way_on(bundler, released, made):
    sh(Made(released, "first").file, "--prefix", root := bundler.folder / "old")
    assert "newer release" in sdkctl(root, "install", made["bundle"], status=1).stderr
    sh(made["bundle"], "--prefix", root)
    assert sdkctl(root, "run", "--", "torchrun").stdout == "script 42\n"


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.9", "3.10", "3.11", "3.13", "3.14", "3.15"])
def test_every_python_works_and_gives_the_same_bytes_twice(bundler, index, runfile, python):
    options = ("--python", python, "--format", "tree")
    trees = [build(bundler, runfile, "1.0", *options, "--out", out)["tree"] for out in "ab"]
    assert snapshot(trees[0]) == snapshot(trees[1])
    found = json.loads(bundler("run", trees[0], "--", "python", "-c", PROBE).stdout)
    assert found["header"] and found["authorities"] and len(found["compiled"]) < 2
    for tree in trees:
        shutil.rmtree(tree)


@pytest.mark.slow
def test_every_format_holds_a_working_application(bundler, index, runfile, client):
    need_tools()
    made = build(bundler, runfile, "1.0", "--format", "conda,oci,squashfs,tar,zip", "--out", "all")
    for name in ("oci", "squashfs", "tar", "zip", "channel"):
        assert bundler.json("verify", made[name])["ok"]
    point = bundler.folder / f"mount point {client.name}"
    with mounted(made["squashfs"], point, "squashfuse"):
        assert bundler("run", point, "--", "torchrun").stdout == "script 42\n"
    environment = bundler.folder / client.name
    client("create", environment, Path(made["channel"]), "sdkpack-cuda")
    assert bundler("run", environment, "--", "torchrun").stdout == "script 42\n"


@pytest.mark.slow
def test_a_build_for_arm_runs_there(bundler, index):
    index.add("torch", "2.9.0+cu130", files={"torch/__init__.py": b"print('imported')"})
    (bundler.folder / "arm.txt").write_text("torch==2.9.0")
    tree = bundler.tree("--app", "arm.txt", "--platform", "linux-aarch64")
    emulator = (need("qemu-aarch64-static"), "-L", "/usr/aarch64-linux-gnu")
    done = run(*emulator, tree / "app/bin/python3", "-v", "-c", "import ssl, torch")
    assert (
        done.stdout == "imported\n" and "torch/__pycache__/__init__.cpython-312.pyc" in done.stderr
    )
    assert bundler.json("verify", tree)["leftovers"] == []
