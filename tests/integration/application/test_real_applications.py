"""Real frameworks from the package index, with NVIDIA's real libraries."""

import json
import shutil
from pathlib import Path

import pytest
from support import roots
from support.programs import run

CUPY = b"""
import ctypes
import cupy
from cupy.cuda import compiler
from cupy_backends.cuda.libs import cublas

version = ctypes.c_int()
ctypes.CDLL("libcublas.so.13").cublasGetProperty(0, ctypes.byref(version))
source = '''#include <cuda_fp16.h>
extern "C" __global__ void halve(__half *x) { x[threadIdx.x] = __float2half(0.5f); }'''
options = ("-arch=sm_80", f"-I{cupy.cuda.get_cuda_path()}/include")
# CuPy's other ways to NVRTC ask the driver for a device first.
code, _ = compiler._NVRTCProgram(source, "halve.cu", method="cubin").compile(options)
print(version.value, code[:4], b"halve" in code)
"""
EXTENSION = b'''
import torch
from torch.utils.cpp_extension import load_inline

cuda = """
#include <ATen/cuda/CUDAContext.h>
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
void launch(torch::Tensor x) {
  twice<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(x.data_ptr<float>());
}
"""
cpp = """
void launch(torch::Tensor x);
std::string describe(torch::Tensor x) {
  TORCH_CHECK(x.dim() == 1, "it has ", x.dim());
  std::ostringstream text;
  text << x.sizes() << 1.5;
  return text.str();
}
"""
# With no device, torch must be told which to compile for.
flags = ["-gencode=arch=compute_80,code=sm_80"]
module = load_inline(
    "twice",
    cpp_sources=cpp,
    cuda_sources=cuda,
    functions=["launch", "describe"],
    extra_cuda_cflags=flags,
    build_directory="/tmp",
)
print(module.describe(torch.ones(3)))
try:
    module.describe(torch.ones(3, 3))
except RuntimeError as error:
    print(error)
'''


def build(cli, requirements, *options):
    (cli.folder / "requirements.txt").write_text(requirements)
    result = cli.json("--app", "requirements.txt", *options)
    return {
        item["format"]: Path(item["path"]) for item in result["artifacts"] + result["sidecars"]
    } | {"lock": json.loads(Path(result["lock"]).read_text())}


def bare_host(folder):
    for name in ("opt", "tmp"):
        (folder / name).mkdir(exist_ok=True)
    root = roots.busybox_root(folder / "root")
    return roots.entering(root, media=folder / "dist", opt=folder / "opt", tmp=folder / "tmp")


@pytest.mark.parametrize(
    ("requirement", "release", "cudnn"),
    [
        ("tensorflow==2.13.*", "11.8.0", "8"),
        ("onnxruntime-gpu==1.20.*", "12.9.1", "9"),
        ("cupy-cuda11x==13.*", "11.8.0", None),
        ("cupy-cuda12x==13.*", "12.9.1", None),
    ],
)
def test_for_gives_the_release_of_the_real_build(real, requirement, release, cudnn):
    (real.folder / "requirements.txt").write_text(requirement)
    plan = real.json("--for", "requirements.txt", "--dry-run")
    versions = {item["name"]: item["version"] for item in plan["components"]}
    assert plan["version"] == release and {"cublas", "cufft"} < versions.keys()
    assert versions.get("cudnn", "").partition(".")[0] == (cudnn or "")


def test_cupy_and_onnxruntime_on_a_bare_host(real):
    requirements = "cupy-cuda13x==13.*\nonnxruntime-gpu==1.32.0\n"
    made = build(real, requirements, "--source", "conda", "--compression", "fast")
    inside = bare_host(real.folder)
    (real.folder / "opt/with_cupy.py").write_bytes(CUPY)
    run(*inside, "sh", f"/media/{made['bundle'].name}", "--prefix", "/opt/first")
    (real.folder / "opt/first").rename(real.folder / "opt/moved")
    sdkctl = (*inside, "/opt/moved/bin/sdkctl")
    assert (
        run(*sdkctl, "run", "--", "python", "/opt/with_cupy.py").stdout == "13 b'\\x7fELF' True\n"
    )

    def imports(*start):
        command = (*inside, *start, "/opt/moved/bin/sdkctl", "check", "--json")
        findings = json.loads(run(*command, check=False).stdout)["findings"]
        return {f["topic"].split()[1]: f for f in findings if f["topic"].startswith("import")}

    found = imports()
    assert "libcublas.so.13" in found["cupy-cuda13x"]["detail"]
    assert found["onnxruntime-gpu"]["detail"] == "it needs the driver's libcuda.so.1"
    # NVIDIA's stub stands in for the driver.
    (real.folder / "tmp/libcuda.so.1").symlink_to("/opt/moved/current/lib64/stubs/libcuda.so")
    found = imports("env", "LD_LIBRARY_PATH=/tmp")["onnxruntime-gpu"]
    assert found["state"] == "ok" and "libcudart.so.13" in found["detail"]
    verdict = json.loads(run(*sdkctl, "verify", "--json").stdout)
    assert verdict["ok"] and not verdict["leftovers"]


@pytest.mark.slow
def test_torch_builds_an_extension_on_a_bare_host_and_takes_a_small_patch(real, record_property):
    options = ("--python", "3.11", "--components", "nvcc", "--with", "gcc", "--compact")
    old = build(real, "torch==2.14.1\nninja\njinja2==3.1.4\n", *options)
    downloaded = sum(blob["size"] for blob in old["lock"]["blobs"] + old["lock"]["runtime"])
    share = old["bundle"].stat().st_size / downloaded
    assert share <= 0.92
    inside = bare_host(real.folder)
    sdkctl = (*inside, "/opt/app/bin/sdkctl")
    run(*inside, "sh", f"/media/{old['bundle'].name}", "--prefix", "/opt/app")
    old["bundle"].unlink()
    (real.folder / "opt/extension.py").write_bytes(EXTENSION)
    assert run(*sdkctl, "run", "--", "python", "/opt/extension.py").stdout == "[3]1.5\nit has 2\n"

    new = build(real, "torch==2.14.1\nninja\njinja2==3.1.6\n", *options)
    wheel = next(blob for blob in new["lock"]["blobs"] if blob["input"] == "wheel-jinja2")
    patch = real.json("diff", old["manifest"], new["bundle"], "-o", "dist/fix.sh")["artifacts"][0]
    assert patch["size"] <= wheel["size"] + 1_000_000
    record_property("bytes", {"share": share, "patch": patch["size"], "wheel": wheel["size"]})
    run(*inside, "sh", "/media/fix.sh", "--prefix", "/opt/app")
    code = "import jinja2; print(jinja2.__version__)"
    assert run(*sdkctl, "run", "--", "python", "-c", code).stdout == "3.1.6\n"
    assert json.loads(run(*sdkctl, "verify", "--json").stdout)["ok"]
    shutil.rmtree(real.folder / "opt")
