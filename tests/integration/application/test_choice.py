"""What `--for` chooses, on stand-ins of the frameworks' wheels."""

import csv
import json
import re

import pytest
from support import standins
from support.wheels import BINARY, linking_to, make_wheel

CUPY_NEEDS = {"cudart", "nvrtc", "cublas", "cufft", "curand", "cusolver", "cusparse"}


def plan(cli, *arguments):
    done = cli(*arguments, "--dry-run", "--json")
    result = json.loads(done.stdout)
    result["components"] = {item["name"]: item for item in result["components"]}
    return result | {"said": done.stderr}


def installed(folder, *packages):
    """An environment, which takes no resolver."""
    for name, version in packages:
        info = folder / f"lib/python3.11/site-packages/{name.replace('-', '_')}-{version}.dist-info"
        standins.write_folder(info, {"METADATA": f"Name: {name}\nVersion: {version}\n".encode()})
    return folder


def rows(samples, vendor):
    with (samples / vendor / "frameworks.tsv").open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def packages_of(row):
    """Those of the build that a row describes, or None if only its files tell it apart."""
    name, release = row["framework"], re.search(r"\d+(\.\d+)*", row["cuda"])[0]
    version = row["version"].partition("-")[0].replace(".x", ".0")
    if name == "torch" and release.count(".") == 1:
        return [(name, f"{version}.0+cu{release.replace('.', '')}")]
    if name in ("torch", "vllm"):
        torch = [] if name == "torch" else [("torch", "2.14.0")]
        return [(name, version), *torch, ("cuda-toolkit", release)]
    return None if row["note"] in ("other feed", "not on PyPI") else [(name, version)]


@pytest.mark.full
def test_each_row_of_nvidias_table_gives_its_release_or_a_later_one_aloud(cli, samples):
    for number, row in enumerate(rows(samples, "nvidia")):
        if not (packages := packages_of(row)):
            continue
        found = plan(cli, "--for", installed(cli.folder / str(number), *packages))
        release = re.search(r"\d+(\.\d+)*", row["cuda"])[0]
        assert release in found["facts"]["application"], row
        if not f"{found['version']}.".startswith(f"{release}."):
            assert found["version"].startswith(release.rpartition(".")[0]), row
            assert f"has {found['version']} in its place" in found["facts"]["application"]
        if "cudnn" in found["components"] and (major := re.search(r"\d", row["cudnn"])):
            assert found["components"]["cudnn"]["version"].startswith(major[0]), row


@pytest.mark.full
def test_each_row_of_huaweis_table_gives_its_release(cli, samples):
    for number, row in enumerate(rows(samples, "cann")):
        packages = {"torch": row["torch"] + "+cpu", "torch-npu": row["torch_npu"]}
        packages[row["framework"].replace("_", "-")] = row["version"]
        folder = installed(cli.folder / str(number), *packages.items())
        done = cli("--for", folder, "--chip", "910b", "--dry-run", "--json", status=None)
        if done.returncode:
            assert f"cann-{row['cann'].lower()}" in done.stderr, row
        else:
            assert json.loads(done.stdout)["version"] == row["cann"].lower(), row


def test_a_framework_that_brings_nothing_gets_its_libraries_with_reasons(cli, index, needing):
    index.add("tensorflow", "2.13.1", tag=BINARY)
    found = plan(cli, "--for", needing("TensorFlow==2.13.*"))
    components = found["components"]
    assert (found["sdk"], found["version"]) == ("cuda", "11.8.0")
    assert components["cudnn"]["version"].startswith("8.")
    assert components["cudnn"]["reason"] == "tensorflow 2.13.1 needs cudnn 8, from 8.6"
    assert {"ptxas", "nvvm"} < components.keys() and "nvcc" not in components
    assert not components["cublas"]["development"]
    assert "XLA_FLAGS" in found["said"] and index.downloads == []


def test_torch_gets_a_compiler_and_headers_and_with_app_nothing(cli, index, needing):
    index.add_torch("2.7.1", "12.6.77")
    found = plan(cli, "--for", needing("torch"))
    assert found["version"] == "12.6.3"
    assert {"nvcc", "headers"} < found["components"].keys()
    assert found["components"].keys().isdisjoint({"cublas", "cudnn"})
    assert plan(cli, "--app", "requirements.txt")["components"].keys() == {"base", "python", "app"}
    asked = plan(cli, "--app", "requirements.txt", "--components", "devel")
    assert "nvcc" in asked["components"] and "cudnn" not in asked["components"]
    assert "builds extensions with ninja" in asked["said"]


def test_what_one_package_brings_is_not_taken_for_another(cli, index, needing):
    index.add_torch("2.7.1", "12.6.77")
    index.add("cupy-cuda12x", "13.6.0", tag=BINARY)
    found = plan(cli, "--for", needing("torch", "cupy_CUDA12x"))
    assert found["version"] == "12.6.3"
    assert found["components"].keys() & CUPY_NEEDS == CUPY_NEEDS - {"cudart", "cublas"}


@pytest.mark.parametrize(
    ("version", "release"), [("2.8.0+rocm6.4", "6.4.2"), ("2.6.0+rocm6.2.4", "6.3.4")]
)
def test_torch_for_rocm(cli, index, needing, version, release):
    index.add("torch", version, tag=BINARY)
    found = plan(cli, "--for", needing("torch"))
    assert (found["sdk"], found["version"]) == ("rocm", release) and "hipcc" in found["components"]


def test_a_release_that_no_table_has_is_refused_unless_the_wheels_need_none(cli, index, needing):
    index.add("torch", "2.0.1+rocm5.4.2", tag=BINARY)
    assert "the tables have no rocm 5.4.2" in cli.refuses(2, "--for", needing("torch"))
    assert plan(cli, "--app", "requirements.txt")["version"] == "5.4.2"


def test_torch_npu_decides_over_a_torch_for_cuda(cli, index, needing):
    index.add_torch("2.7.1", "12.6.77")
    index.add("torch-npu", "2.7.1.post2", ["torch==2.7.1"], tag=BINARY)
    assert "needs --chip" in cli.refuses(2, "--for", needing("torch_npu"))
    found = plan(cli, "--for", "requirements.txt", "--chip", "910b")
    assert (found["sdk"], found["version"]) == ("cann", "8.5.0")
    assert {"toolkit", "ops"} < found["components"].keys() and "CPU build" in found["said"]


def test_an_unknown_version_is_refused_until_a_site_table_has_it(cli, index, needing):
    index.add("tensorflow", "2.99.0", tag=BINARY)
    assert "tensorflow 2.99.0 is of a version" in cli.refuses(2, "--for", needing("tensorflow"))
    table = """format = 1
[[frameworks]]
package = "tensorflow(?:-gpu)?"
builds = [{ versions = "==2.99.*", release = "12.8", companions.cudnn = "9.11" }]
"""
    standins.write_folder(cli.folder, {"meta/frameworks/cuda.toml": table.encode()})
    found = plan(cli, "--for", "requirements.txt", "--meta", "meta")
    assert found["version"] == "12.8.1"
    assert int(found["components"]["cudnn"]["version"].split(".")[1]) >= 11


def test_an_unknown_wheel_is_judged_by_what_it_links_to(cli, index, needing):
    index.add("small", "1.0", tag=BINARY, files=linking_to("libcublas.so.11", "libcudnn.so.8"))
    found = plan(cli, "--for", needing("small"))
    assert (
        found["version"] == "11.8.0" and "links to libcublas.so.11" in found["facts"]["application"]
    )
    assert found["components"]["cudnn"]["version"].startswith("8.")


def test_a_wheel_with_builds_for_several_majors_follows_the_others(cli, index, needing):
    index.add_torch("2.7.1", "12.6.77")
    files = linking_to("libcudart.so.13", "libcudart.so.12", "libcufft.so.11", "libamdhip64.so.6")
    wheel = make_wheel(cli.folder, "many", "1.0", tag=BINARY, files=files)
    found = plan(cli, "--for", needing("torch", f"./{wheel.name}"))
    assert found["version"] == "12.6.3" and "cufft" in found["components"]


def test_an_unknown_wheel_is_judged_by_its_metadata_if_nothing_else_tells(cli, index, needing):
    extra = 'nvidia-cufft-cu12; extra == "gpu"'
    classifier = "Classifier: Environment :: GPU :: NVIDIA CUDA :: 12 :: 12.4\n"
    index.add("opener", "1.0", [extra], tag=BINARY, metadata=classifier)
    found = plan(cli, "--for", needing("opener"))
    assert found["version"] == "12.4.1" and "cufft" in found["components"]


def test_a_named_wheel_is_read_whatever_its_tag_says(cli, index):
    wheel = make_wheel(cli.folder, "mine", "1.0", files=linking_to("libcublas.so.12"))
    found = plan(cli, "--for", wheel, "--with", "nvcc", "--source", "conda")
    assert found["version"] == "12.9.1" and found["components"]["cublas"]["development"]


def test_a_compiler_from_wheels_is_said_to_lack_stubs(cli, index, needing):
    index.add_torch()
    assert "no driver stubs" in plan(cli, "--for", needing("torch"), "--source", "wheels")["said"]


def test_another_feeds_build_is_known_by_its_files(cli, index):
    files = linking_to("libcudart.so.11.0", "libcudnn.so.8", package="onnxruntime")
    wheel = make_wheel(cli.folder, "onnxruntime-gpu", "1.20.0", tag=BINARY, files=files)
    found = plan(cli, "--for", wheel)
    assert found["version"] == "11.8.0" and found["components"]["cudnn"]["version"][0] == "8"


def test_a_dry_run_reads_no_unknown_wheel_beside_a_known_framework(cli, index, needing):
    index.add("cupy-cuda12x", "13.6.0", ["other"], tag=BINARY)
    index.add("other", "1.0", tag=BINARY, files=linking_to("libnvjpeg.so.12"))
    found = plan(cli, "--for", needing("cupy-cuda12x"))
    assert index.downloads == [] and "A build will also read other" in found["said"]
    cli("fetch", "--for", "requirements.txt", "--retries", "0", "--source", "redist", status=1)
    assert index.downloads == ["other"]
    assert "nvjpeg" in plan(cli, "--for", "requirements.txt")["components"]


def test_two_majors_are_refused_with_both_named_before_any_download(cli, index, needing):
    index.add_torch("2.3.1", "12.1.105", cudnn="8.9.2.26")
    index.add("cupy-cuda11x", "13.6.0", tag=BINARY)
    index.add("onnxruntime-gpu", "1.20.2", tag=BINARY)
    message = cli.refuses(2, "--app", needing("torch", "cupy-cuda11x"))
    assert (
        "torch 2.3.1 is built for cuda 12.1, and cupy-cuda11x 13.6.0 is built for cuda 11"
        in message
    )
    message = cli.refuses(2, "--app", needing("torch", "onnxruntime-gpu"))
    assert (
        "onnxruntime-gpu 1.20.2 needs cudnn 9, and nvidia-cudnn-cu12 8.9.2.26 is cudnn 8" in message
    )
    assert index.downloads == []


def test_an_application_with_no_toolkit_is_refused(cli, index, needing):
    index.add("torch", "2.13.0+cpu", ["plain"], tag=BINARY)
    index.add("plain", "1.0")
    assert "uses no GPU or NPU toolkit" in cli.refuses(2, "--app", needing("plain"))
    assert "torch 2.13.0+cpu is a build for the CPU" in cli.refuses(2, "--app", needing("torch"))
    assert index.downloads == []
    found = plan(cli, "--app", "requirements.txt", "--sdk", "cu128", "--components", "nvrtc")
    assert "nvrtc" in found["components"] and "uses no GPU" in found["said"]


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (
            ["--sdk", "cu128"],
            "will not work with cuda 12.8.1: tensorflow 2.13.1 is built for cuda 11.8",
        ),
        (["--sdk", "rocm-6.4.2", "--components", "hip"], "will not work with rocm 6.4.2"),
        (["--with", "cudnn=9"], "cudnn 9.10.2.21 will not work: tensorflow 2.13.1 needs cudnn 8"),
        (["--components", "nvcc"], "will not work without cublas"),
        (["--without", "cufft"], "will not work without cufft"),
        (["--sdk", "cu118", "--with", "nvcc,cudnn=8.9"], None),
    ],
)
def test_an_override_holds_and_warns_if_it_will_not_work(cli, index, needing, options, warning):
    index.add("tensorflow", "2.13.1", tag=BINARY)
    said = plan(cli, "--for", needing("tensorflow"), *options)["said"]
    assert warning in said if warning else "will not work" not in said


def test_our_copy_of_a_brought_library_stays_off_the_loaders_path(cli, index, needing, runfile):
    index.add_torch("2.3.1", "11.8.89", cudnn="8.9.2.26")
    given = ("--sdk", "cu118", "--installer", runfile, "--allow-unpinned")
    index.add("needy", "1.0", tag=BINARY, files=linking_to("libnvrtc.so.11.2"))
    tree = cli.tree("--for", needing("torch", "needy"), *given, "--with", "nvcc,headers")
    searched = cli("run", tree, "--", "printenv", "LD_LIBRARY_PATH", env={"LD_LIBRARY_PATH": None})
    found = {p.name for f in searched.stdout.strip().split(":") for p in (tree / f).iterdir()}
    assert "libnvrtc.so.11.2" in found and not any("cudart" in name for name in found)
    assert (tree / "lib64/libcudart.so").exists() and (tree / "include/cublas.h").exists()
    assert not list(tree.glob("lib64/libcublas*"))
