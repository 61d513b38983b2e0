"""NVIDIA's real nvcc, from a mounted squashfs image."""

import os

import pytest
from harness import default_work
from support import cuda, roots, standins
from support.programs import need, run, shell
from support.squashfs import WAYS_TO_MOUNT, conda_environment, image_of, mounted
from support.standins import sha256

NVCC = ("--sdk", "cu130", "--source", "wheels", "--components", "nvcc", "--compression", "fast")
KERNEL = {"kernel.cu": b"__global__ void twice(float *x) { x[threadIdx.x] *= 2; }\n"}


@pytest.fixture(scope="module")
def image(shared_real):
    return image_of(shared_real, *NVCC)


def test_nvcc_compiles_from_a_mounted_image(image, tmp_path):
    need("g++")
    project = standins.write_folder(tmp_path / "project", KERNEL)
    with mounted(image, tmp_path / "cuda", "loop") as root:
        shell('. "$1/activate.sh"; nvcc -cubin kernel.cu', root, cwd=project)
    assert "twice" in run("readelf", "--symbols", project / "kernel.cubin").stdout


@pytest.mark.slow
def test_two_builds_are_identical(shared_real, image):
    again = image_of(shared_real, *NVCC, "--out", "again", "--jobs", "7")
    assert again != image and sha256(again) == sha256(image)
    assert shared_real.json("verify", again)["ok"]


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS_TO_MOUNT)
def test_a_project_builds_and_the_checks_pass(cli, image, way):
    with mounted(image, cli.folder / "cuda", way) as root:

        def activated(script, *arguments):
            return shell('. "$1/activate.sh"; shift\n' + script, root, *arguments)

        cuda.assert_compiles(activated, cli.folder / "project", "13.0")
        for command in ("verify", "doctor", "check"):
            assert cli.json(command, root)["ok"]


@pytest.mark.slow
def test_apptainer_binds_the_image(shared_real, tmp_path):
    """The container has no compiler, so the image brings gcc."""
    image = image_of(shared_real, *NVCC, "--with", "gcc")
    programs = conda_environment(default_work() / "apptainer", "apptainer")
    container = roots.busybox_root(tmp_path / "container")
    roots.add_libraries(container, roots.HOST_LIBRARIES)
    (container / "tmp").mkdir()  # nvcc writes there, and Apptainer binds only what exists
    project = standins.write_folder(tmp_path / "project", cuda.PROJECT)
    script = ". /opt/cuda/activate.sh && cd /work && nvcc kernel.cu -o kernel && ./kernel"
    binds = ("--bind", f"{image}:/opt/cuda:image-src=/", "--bind", f"{project}:/work")
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    # In a user namespace, as an install without setuid runs for an ordinary user.
    done = run(
        programs / "apptainer", "exec", "--userns", *binds, container, "sh", "-c", script, env=env
    )
    assert done.stdout == "compiled by 13.0\n"
