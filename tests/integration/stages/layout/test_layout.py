"""CUDA's tree: what goes where, and what stops a build."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import standins
from support.programs import REPOSITORY, need, run, shell
from support.standins import TARGET, Link, sha256


def without(files, *words):
    return {name: item for name, item in files.items() if not any(word in name for word in words)}


@pytest.fixture(scope="module")
def tree(shared_cli, local):
    return shared_cli.tree(*local).rename(shared_cli.folder / "moved")


def test_the_vendors_layout(tree):
    for name in ("bin/nvcc", "nvvm/libdevice/libdevice.10.bc", "include/cudnn.h", "version.json"):
        assert (tree / name).is_file()
    assert (tree / "lib").resolve() == (tree / "lib64").resolve() == tree / TARGET / "lib"
    assert (
        (tree / "EULA.txt").read_bytes()
        == (tree / "licenses/cublas/EULA.txt").read_bytes()
        == standins.EULA
    )
    assert b"cuDNN" in (tree / "licenses/cudnn/LICENSE").read_bytes()
    assert all(path.exists() for path in tree.rglob("*"))  # no dangling link
    for unwanted in ("NVIDIA-Linux*", "*installer", "libOpenCL*", "ncu"):
        assert not list(tree.rglob(unwanted))


def test_missing_library_links_are_made(tree):
    for link in ("lib64/libcudart.so", "lib64/libcudart.so.11.0"):
        assert os.readlink(tree / link) == "libcudart.so.11.8.89"
    assert os.readlink(tree / "nvvm/lib64/libnvvm.so.4") == "libnvvm.so"
    assert not (tree / "lib64/stubs/libcuda.so.1").exists()


def test_vendor_files_are_unchanged_and_traceable(tree, runfile):
    manifest = json.loads((tree / "sdkpack-manifest.json").read_text())
    originals = standins.toolkit() | standins.cudnn()
    from_vendor = [
        entry for entry in manifest["files"] if entry["kind"] == "file" and "blob" in entry
    ]
    assert len(from_vendor) > 20
    for entry in from_vendor:
        original = originals[entry["member"]]
        assert (
            sha256(tree / entry["path"])
            == entry["sha256"]
            == sha256(getattr(original, "content", original))
        )
    assert sha256(runfile) in [item["sha256"] for item in manifest["inputs"]]
    assert not any(
        str(tree.parent).encode() in p.read_bytes() for p in tree.rglob("*") if p.is_file()
    )


@pytest.mark.full
def test_a_moved_tree_links_a_program_through_pkg_config(tree, tmp_path):
    need("gcc"), need("pkg-config")
    (tmp_path / "a.c").write_text(
        "#include <cuda_runtime.h>\nint main(void) { return answer() != 42; }"
    )
    script = (
        '. "$1/activate.sh"; gcc a.c $(pkg-config --cflags --libs cudart-11.8 cudnn) && '
        "./a.out && ldd a.out"
    )
    assert f"{tree}/lib64/libcudart.so.11.0" in shell(script, tree, cwd=tmp_path)


def test_a_vendors_pc_file_is_made_relative(cli, build_from):
    text = (
        f"cudaroot=/usr/local/cuda-11.8\nName: x\nDescription: x\nVersion: 1\n"
        f"Libs: -L${{cudaroot}}/{TARGET}/lib\nCflags: -I${{cudaroot}}/include\n"
    )
    files = standins.toolkit() | {"builds/libcublas/pkg-config/cublas.pc": text.encode()}
    tree = cli.tree(*build_from(files)).rename(cli.folder / "moved")
    flags = run(
        "pkg-config", "--cflags", "--libs", tree / "lib64/pkgconfig/cublas.pc"
    ).stdout.split()
    assert [Path(flag[2:]).resolve() for flag in flags] == [
        tree / TARGET / "include",
        tree / TARGET / "lib",
    ]
    assert "relative" in cli.json("explain", tree / "lib/pkgconfig/cublas.pc")["file"]["edit"]


def test_runtime_has_libraries_and_libdevice_only(cli, local):
    tree = cli.tree(*local, "--components", "runtime")
    assert (tree / "nvvm/libdevice/libdevice.10.bc").exists() and (
        tree / "lib/libcudnn.so.9"
    ).exists()
    for unwanted in ("*.h", "*.a", "nvcc", "stubs", "include"):
        assert not list(tree.rglob(unwanted))


def test_all_has_the_profilers_and_never_the_driver(cli, local):
    tree = cli.tree(*local, "--components", "all")
    assert cli("run", tree, "--", "ncu").stdout == "ncu\n"
    assert not list(tree.rglob("NVIDIA-Linux*"))


@pytest.mark.parametrize("folder", ["lib", "lib64"])
def test_either_library_folder_resolves_as_both(cli, build_from, folder):
    files = {"builds/libcurand/" + folder + "/libcurand.so.10": standins.library("libcurand.so.10")}
    files["builds/libcurand/bin/shortcut"] = Link(f"../{folder}/libcurand.so.10")
    tree = cli.tree(*build_from(standins.toolkit() | files))
    assert (tree / "lib/libcurand.so").samefile(tree / "lib64/libcurand.so.10")
    assert (tree / "bin/shortcut").samefile(tree / "lib/libcurand.so")


def test_a_folder_that_the_recipe_does_not_know_is_kept(cli, build_from):
    tree = cli.tree(*build_from(standins.toolkit() | {"builds/cuda_new/bin/new": b"new"}))
    assert cli.json("explain", tree / "bin/new")["component"]["name"] == "other"


def test_a_missing_required_file_is_named_with_what_was_found(cli, build_from):
    message = cli.refuses(1, *build_from(without(standins.toolkit(), "cublasLt")))
    assert "cublas lacks the required file" in message and "libcublas.so.11.11.3.6" in message


def test_a_missing_component_stops_the_build_only_if_it_matters(cli, build_from):
    arguments = build_from(without(standins.toolkit(), "libcublas"))
    assert "builds/cuda_nvcc" in cli.refuses(1, *arguments, "--with", "cublas")
    assert "no file of cublas" in cli(*arguments).stderr


def test_two_different_files_for_one_path_are_both_named(cli, build_from):
    files = {"builds/libcublas/README": b"1", "builds/cuda_nvrtc/README": b"2"}
    message = cli.refuses(1, *build_from(standins.toolkit() | files))
    assert all(name in message for name in files)


def test_a_profile_that_points_nowhere_fails_the_build(cli, build_from):
    profile = standins.PROFILE.replace(b"/libdevice", b"/moved")
    message = cli.refuses(
        1, *build_from(standins.toolkit() | {"builds/cuda_nvcc/bin/nvcc.profile": profile})
    )
    assert "NVVMIR_LIBRARY_DIR to nvvm/moved" in message


def test_an_installer_for_another_version_or_platform(cli, build_from):
    assert "12.8, not 11.8" in cli.refuses(3, *build_from(standins.toolkit("12.8")))
    assert "sbsa-linux" in cli.refuses(
        3, *build_from(standins.toolkit(target="targets/sbsa-linux"))
    )
    arm = bytearray(standins.library("libarm.so"))
    arm[18] = 183
    files = standins.toolkit() | {"builds/libcublas/lib/libarm.so": bytes(arm)}
    assert "linux-aarch64, not linux-64" in cli.refuses(3, *build_from(files))


def test_a_pinned_installer_is_recognised_whatever_its_name(cli, vendor):
    renamed = shutil.copy(vendor.runfile, cli.folder / "download (2).bin")
    message = cli.refuses(3, "--sdk", "cu128", "--installer", renamed, "--allow-unpinned")
    assert "it is cuda 11.8.0 for linux-64" in message
    assert cli.json("--installer", renamed)["version"] == "11.8.0"
    assert [path for path, _ in vendor.server.requests] == ["/cudnn/cudnn.tar.xz"]


def test_a_cudnn_archive_for_another_cuda(cli, runfile):
    other = standins.make_tar(cli.folder / "x", standins.cudnn(cuda="12"), "xz")
    files = ("--installer", runfile, "--installer", other)
    assert "12, not 11" in cli.refuses(3, "--sdk", "cu118", "--allow-unpinned", *files)


def test_explain(shared_cli, tree, runfile):
    found = shared_cli.json("explain", tree / "lib64/libcudart.so")
    assert found["file"]["member"] == f"builds/cuda_cudart/{TARGET}/lib/libcudart.so.11.8.89"
    assert (found["input"]["sha256"], found["change"]) == (sha256(runfile), "")
    assert found["license_files"] == ["licenses/cudart/EULA.txt"]
    assert "made by sdkpack" in shared_cli("explain", tree / "activate.sh").stdout
    assert "not inside a tree" in shared_cli("explain", runfile, status=2).stderr


def test_verify_names_every_difference(cli, tree):
    copy = shutil.copytree(tree, cli.folder / "copy", symlinks=True)
    assert cli.json("verify", copy)["ok"]
    (copy / "version.json").write_text("{}")
    (copy / "bin/ptxas").unlink()
    (copy / "bin/nvcc").chmod(0o644)
    (copy / "bin/mine").touch()
    (copy / "lib").unlink()
    (copy / "lib").symlink_to("bin")
    assert {p["path"]: p["state"] for p in cli.json("verify", copy, status=3)["problems"]} == {
        "version.json": "changed",
        "bin/ptxas": "missing",
        "bin/nvcc": "changed",
        "bin/mine": "extra",
        "lib": "changed",
    }
    against = cli.json("verify", tree, "--against", copy, status=3)["problems"]
    assert [problem["path"] for problem in against] == ["bin/ptxas", "version.json"]
    assert "CHANGED" in cli("explain", copy / "version.json").stdout


@pytest.mark.parametrize(
    ("files", "pattern", "more", "is_reported"),
    [
        ("bin/nvcc.profile", "INCLUDES", "", False),
        ("bin/nvcc.profile", "no such text", "", True),
        ("bin/no-such-file", "INCLUDES", "", True),
        ("bin/no-such-file", "INCLUDES", "optional = true", False),
    ],
)
def test_an_edit_that_changes_nothing_is_reported(cli, local, files, pattern, more, is_reported):
    edit = f"""
        [[layout.edits]]
        files = ["{files}"]
        pattern = "{pattern}"
        replacement = "HEADERS"
        why = "the site's wish"
        {more}
    """
    recipe = (REPOSITORY / "recipes/cuda.toml").read_text() + edit
    standins.write_folder(cli.folder, {"recipes/cuda.toml": recipe.encode()})
    said = cli(*local, "--recipes", "recipes", "--format", "tree").stderr
    assert said.count("changed nothing") == is_reported
    assert (f"no text file at {files}" in said) == is_reported
