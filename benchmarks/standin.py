"""A full-size stand-in for NVIDIA's CUDA 11.8 runfile, made of NVIDIA's real files.

Debian 12's non-free packages hold nearly all of that toolkit. They are sorted back into
`builds/<component>/`, joined by CCCL from its wheel, and wrapped with the real makeself.
"""

import fnmatch
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CORES, SDKPACK

TARGET = "targets/x86_64-linux"
_SOURCE_PACKAGE = "nvidia-cuda-toolkit"
_WANTED = re.compile(r"lib(?!.*-doc$).*|nvidia-cuda-(dev|gdb|toolkit)|nvidia-profiler")

# The first component with a fitting name takes a header, a library or a program.
_OWNERS = {
    "cuda_cupti": "*cupti* *nvperf* libcheckpoint* libpcsampling* generated_* cuda_stdint.h Open*",
    "cuda_nvprof": "nvprof lib*inj64*",
    "libcublas": "*cublas* *nvblas*",
    "libcufft": "*cufft* cudalibxt.h",
    "libcufile": "*cufile*",
    "libcurand": "*curand*",
    "libcusolver": "*cusolver* liblapack* libmetis*",
    "libcusparse": "*cusparse*",
    "libnpp": "npp* libnpp*",
    "libnvjpeg": "*nvjpeg*",
    "cuda_nvrtc": "*nvrtc*",
    "cuda_nvtx": "*nvToolsExt* nvtx3",
    "cuda_nvml_dev": "nvml.h libnvidia-ml*",
    "cuda_cuxxfilt": "cu++filt nv_decode.h libcufilt*",
    "cuda_profiler_api": "cudaProfiler.h cuda_profiler_api.h",
    "cuda_cuobjdump": "cuobjdump",
    "cuda_nvdisasm": "nvdisasm",
    "cuda_nvprune": "nvprune",
    "cuda_memcheck": "cuda-memcheck",
    "cuda_gdb": "cuda-g*",
    "cuda_sanitizer_api": "compute-sanitizer TreeLauncher*",
    "cuda_nvcc": "nvcc cicc ptxas nvlink cudafe++ fatbinary* bin2c __nvcc* crt *nvvm* libdevice* "
    "*nvptxcompiler* nvPTX*",
    "cuda_cudart": "*",
}
# Debian's folder, and the vendor's.
_FOLDERS = {
    "usr/include": f"{TARGET}/include",
    "usr/lib/x86_64-linux-gnu": f"{TARGET}/lib",
    "usr/lib/x86_64-linux-gnu/stubs": f"{TARGET}/lib/stubs",
    "usr/lib/nvidia-cuda-toolkit/bin": "bin",
    "usr/lib/nvidia-cuda-toolkit/libdevice": "nvvm/libdevice",
    "usr/bin": "bin",
}
_DEBIANS_OWN = {"g++", "gcc", "nvcc.profile", "pkgconfig", "stubs"}
_PROFILE = """
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/$(_NVVM_BRANCH_)/libdevice
LD_LIBRARY_PATH += $(TOP)/lib:
PATH += $(TOP)/$(_NVVM_BRANCH_)/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/$(_TARGET_DIR_)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/$(_TARGET_DIR_)/lib$(_TARGET_SIZE_)/stubs"
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/$(_TARGET_DIR_)/lib$(_TARGET_SIZE_)"
"""


def _run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _unpack_debian(work: Path) -> Path:
    """Downloads through a private source list, which reuses apt's configured mirror."""
    for folder in ("lists/partial", "cache/archives/partial", "debs", "root"):
        (work / folder).mkdir(parents=True)
    mirrors = _run(
        "apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian", "Codename: bookworm"
    )
    if not mirrors:
        raise SystemExit("this needs Debian 12, after `apt-get update`")
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (work / "sources.list").write_text(
        f"deb [signed-by={keyring}] {mirrors.split()[0]} bookworm non-free\n"
    )
    private = [
        *("-o", f"Dir::Etc::sourcelist={work}/sources.list", "-o", "Dir::Etc::sourceparts=-"),
        *("-o", f"Dir::State::lists={work}/lists", "-o", f"Dir::Cache={work}/cache"),
    ]
    _run("apt-get", *private, "update")
    records = _run("apt-cache", *private, "dumpavail").split("\n\n")
    ours = (r for r in records if re.search(rf"(?m)^(Source|Package): {_SOURCE_PACKAGE}( |$)", r))
    names = [name for record in ours if _WANTED.fullmatch(name := record.split()[1])]
    _run("apt-get", *private, "download", *names, cwd=work / "debs")
    debs = sorted((work / "debs").iterdir(), key=lambda deb: -deb.stat().st_size)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda deb: _run("dpkg-deb", "-x", deb, work / "root"), debs))
    return work / "root"


def _vendor_place(name: str, folder: str) -> str:
    owner = next(
        component
        for component, globs in _OWNERS.items()
        if any(fnmatch.fnmatchcase(name, glob) for glob in globs.split())
    )
    if owner == "cuda_cupti":
        folder = "extras/CUPTI/" + ("include" if folder.endswith("include") else "lib64")
    elif owner == "cuda_sanitizer_api":
        folder = "compute-sanitizer"
    elif name == "cicc" or "nvvm" in name:
        folder = "nvvm/" + {"cicc": "bin", "nvvm.h": "include"}.get(name, "lib64")
    return f"{owner}/{folder}/{name}"


def _arrange(root: Path, builds: Path) -> None:
    sanitizer = builds / "cuda_sanitizer_api/compute-sanitizer"
    sanitizer.parent.mkdir(parents=True)
    (root / "usr/lib/nvidia-cuda-toolkit/compute-sanitizer").rename(sanitizer)
    for debians, vendors in _FOLDERS.items():
        for path in sorted((root / debians).iterdir()):
            place = builds / _vendor_place(path.name, vendors)
            # Debian's /usr/bin/nvcc is a wrapper; the real one has been placed by then.
            if path.name not in _DEBIANS_OWN and not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                path.rename(place)
    (builds / "cuda_nvcc/bin/nvcc.profile").write_text(_PROFILE)
    shutil.copy(root / f"usr/share/doc/{_SOURCE_PACKAGE}/copyright", builds / "EULA.txt")


def _add_cccl(work: Path, builds: Path) -> None:
    _run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--no-deps",
        "-d",
        work,
        "nvidia-cuda-cccl-cu11==11.8.89.*",
    )
    with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
        wheel.extractall(work / "cccl", [n for n in wheel.namelist() if "__init__" not in n])
    (builds / "cuda_cccl/targets").mkdir(parents=True)
    (work / "cccl/nvidia/cuda_cccl").rename(builds / "cuda_cccl" / TARGET)


def _write_manifest(builds: Path) -> None:
    """Like NVIDIA's: a package for each part, with patterns, and a line for each library."""
    packages = []
    for fragment in sorted(filter(Path.is_dir, builds.iterdir())):
        patterns = [f"{TARGET}/include/.*", *sorted(path.name for path in fragment.iterdir())]
        patterns += sorted(f"{TARGET}/lib/{path.name}" for path in fragment.glob(f"{TARGET}/lib/*"))
        files = "".join(f"<file>{pattern}</file>" for pattern in patterns)
        folder = f"<buildPath>./builds/{fragment.name}/</buildPath>"
        packages.append(f'<package name="{fragment.name}">{folder}{files}</package>')
    manifest = builds.with_name("manifests") / "cuda_x86_64.xml"
    manifest.parent.mkdir()
    manifest.write_text(f'<package id="main">{"".join(packages)}</package>')


def full_size_runfile(folder: Path) -> Path:
    """The stand-in, made in `folder` unless it is there already. Needs 15 GB for a while."""
    runfile = folder / "cuda_11.8.0_standin_linux.run"
    if runfile.exists():
        return runfile
    work = folder.absolute() / "standin-work"
    for outdated in (work, folder / "standin-meta"):
        shutil.rmtree(outdated, ignore_errors=True)
    builds = work / "pkg/builds"
    _arrange(_unpack_debian(work), builds)
    _add_cccl(work, builds)
    for fragment in builds.iterdir():
        for link, name in (("include", "include"), ("lib64", "lib")):
            if (fragment / TARGET / name).is_dir():
                (fragment / link).symlink_to(f"{TARGET}/{name}/")
    _write_manifest(builds)
    gzip = "--pigz" if shutil.which("pigz") else "--gzip"
    _run(
        "makeself",
        gzip,
        "--complevel",
        "6",
        builds.parent,
        work / "made.run",
        "CUDA 11.8 stand-in",
        "true",
    )
    (work / "made.run").rename(runfile)
    shutil.rmtree(work)
    return runfile


def pinned_build(work: Path) -> list[str | Path]:
    """The command that builds the stand-in. A site table pins it, as the real runfile is pinned."""
    runfile = full_size_runfile(work)
    table: list[str | Path] = ["--meta", work / "standin-meta"]
    if not (work / "standin-meta/cuda").exists():
        (work / "standin-meta").mkdir(exist_ok=True)
        release = ["--sdk", "cuda-11.8.0", "--platform", "linux-64", "--repin"]
        nowhere = f"http://127.0.0.1:9/{runfile.name}"
        _run(*SDKPACK, "catalog", runfile, *release, "--url", nowhere, *table)
    return [
        *(*SDKPACK, "--sdk", "cu118", "--components", "all", "--without", "cudnn", *table),
        *("--installer", runfile, "--jobs", str(CORES), "--cache", work / "cache"),
    ]
