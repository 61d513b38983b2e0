"""Our tree against NVIDIA's, path by path, from skeletons of its real installers."""

import re
from pathlib import Path

import pytest
from support import skeletons, standins, windows
from support.programs import need, run
from support.standins import TARGET

from sdkpack.base.patterns import matches
from sdkpack.tree.manifest import read_manifest

pytestmark = pytest.mark.full

OURS = {
    "{,de}activate.*": "activation",
    "licenses/**": "each component carries its licence",
    "version.txt": "older CMake reads it",
}
OURS_ON_LINUX = OURS | {
    "**/modulefiles/**": "activation",
    "lib": "for consumers that do not look in lib64",
    f"{TARGET}/lib/pkgconfig/*.pc": "under plain names too, with relative paths",
}
THEIRS_ON_LINUX = {
    "extras/demo_suite/**": "demos",
    "{nsightee_plugins/**,bin/nsight_ee_plugins_manage.sh}": "plugins for Eclipse",
    "**/libOpenCL.so*": "would shadow the host's loader",
    "extras/cuda-gdb*.src.tar.gz": "installed only on request",
}
UNINSTALLERS = {"**/*-uninstaller": "know only NVIDIA's own install"}


def assert_explained(differences, reasons):
    assert [path for path in sorted(differences) if not matches(path, tuple(reasons))] == []
    assert [glob for glob in reasons if not any(matches(p, (glob,)) for p in differences)] == []


def build(cli, sdk, *options):
    everything = ["--components", "all", "--format", "tree", "--allow-unpinned"]
    result = cli.json("--sdk", sdk, *everything, *options)
    return result, read_manifest(Path(result["artifacts"][0]["path"]))


def build_runfile(cli, sdk, files):
    need("makeself")
    path = standins.run_makeself(cli.folder / "cuda.run", files)
    return build(cli, sdk, "--without", "cudnn", "--installer", path)


def as_we_name_it(path):
    """Activation puts Nsight's folders on PATH, so their names have no version."""
    path = re.sub(r"^nsight[-_](compute|systems)[^/]*", r"nsight-\1", path)
    path = re.sub(r"^pkg-?config/", f"{TARGET}/lib/pkgconfig/", path)
    return path.replace("integration/Sanitizer/", "bin/")


def test_11_8_against_its_own_manifest(cli, samples):
    files = skeletons.runfile_of_manifest(samples)
    result, manifest = build_runfile(cli, "cuda-11.8.0", files)
    rows = skeletons.manifest_rows(samples)
    places = {(name, skeletons.installed_as(row, name)) for row in rows for name in files}
    installed = {name: path for name, path in places if path}
    pc_files = re.findall(r">([^<>]+\.pc)<", files["manifests/cuda_x86_64.xml"].decode())
    theirs = {
        as_we_name_it(p) for p in [*installed.values(), *(f"pkgconfig/{n}" for n in pc_files)]
    }
    assert_explained(
        theirs - manifest.by_path.keys(),
        THEIRS_ON_LINUX
        | UNINSTALLERS
        | {
            "{NVIDIA-Linux-*.run,nvidia-fs-*/**}": "the driver and its kernel modules",
            "bin/{ncu,ncu-ui,nsight-sys,nsys,nsys-ui}": "launchers for versioned folders",
            "**/nppi{,com}-11.8.pc": "11.8 has no such libraries",
        },
    )
    assert_explained(manifest.by_path.keys() - theirs, OURS_ON_LINUX)
    (comparison,) = result["vendor_manifests"]
    accounted_for = comparison["packaged"] + sum(comparison["left_out"].values())
    assert accounted_for == len(installed) + len(pc_files)
    assert comparison["moved"] == {
        "nsight-compute-2022.3.0": "nsight-compute",
        "nsight-systems-2022.4.2": "nsight-systems",
    }
    findings = ("unmatched", "absent", "unknown_parts", "skipped_parts", "unreadable", "degraded")
    assert not any(comparison[name] for name in findings) and not result["degraded"]
    assert "the recipe leaves it out" not in comparison["left_out"]
    assert cli.json("inspect", "cuda.run", "--sdk", "cu118")["vendor_manifests"] == [
        comparison | {"file": "cuda.run"}
    ]


def test_11_8_has_nvidias_pkg_config_names_without_its_manifest_too(cli, samples):
    files = skeletons.runfile_of_manifest(samples)
    xml = files.pop("manifests/cuda_x86_64.xml").decode()
    result, _ = build_runfile(cli, "cuda-11.8.0", files)
    tree = Path(result["artifacts"][0]["path"])
    modules = set(re.findall(r">([^<>]+)\.pc<", xml)) - {"nppi-11.8", "nppicom-11.8"}
    assert len(modules) > 20
    for module in modules:
        options = ["--with-path", tree / "lib64/pkgconfig", "--libs", module]
        folder, library = run(need("pkg-config"), *options).stdout.split()
        assert Path(folder[2:], f"lib{library[2:]}.so").is_file()


@pytest.mark.parametrize("release", ["12.3.2", "12.9.1"])
def test_a_linux_listing(cli, samples, release):
    result, manifest = build_runfile(cli, f"cuda-{release}", skeletons.runfile(samples, release))
    theirs = {as_we_name_it(path) for path in skeletons.linux_paths(samples, release)}
    assert_explained(
        theirs - manifest.by_path.keys(),
        THEIRS_ON_LINUX
        | (UNINSTALLERS if release == "12.3.2" else {})
        | {
            "usr/**": "a kernel module's source",
            "integration/nsight-*/*": "launchers for versioned folders",
            "LICENSE": "is in licenses/documentation",
        },
    )
    assert_explained(
        manifest.by_path.keys() - theirs,
        OURS_ON_LINUX | {"version.json": "the distribution that made the listing drops it"},
    )
    assert not result["degraded"] and not result["vendor_manifests"]
    versions = skeletons.part_versions(samples, release)
    assert manifest.facts["cublas_version"] == versions["libcublas"]
    assert manifest.facts["nvcc_version"] == versions["cuda_nvcc"]
    # Only NVIDIA's parts that have no component of their own may be there.
    others = [e.member for e in manifest.files if e.component == "other" and "EULA" not in e.path]
    assert {member.split("/")[1] for member in others} <= {"cuda_sandbox_dev"}


def test_the_windows_listing(cli, samples):
    files, cudnn = skeletons.windows_installer(samples)
    exe = windows.make_exe(cli.folder / "cuda.exe", files, *windows.BCJ2)
    archive = standins.make_zip(cli.folder / "cudnn.zip", cudnn)
    given = ["--installer", exe, "--installer", archive]
    result, manifest = build(cli, "cuda-12.6.3", "--platform", "win-64", *given)
    theirs = set(skeletons.listed(samples, "cuda-12.6.3-windows-installed.txt"))
    assert_explained(
        theirs - manifest.by_path.keys(),
        {
            "{extras/demo_suite,cudnn_samples}/**": "demos and samples",
            "{libnvvp/**,bin/nvvp.bat}": "the Visual Profiler is packaged only for Linux",
            "LICENSE": "is in licenses/documentation",
            "EULA.txt": "is in each folder of licenses, and Windows has no link to it",
        },
    )
    assert_explained(manifest.by_path.keys() - theirs, OURS)
    (comparison,) = result["vendor_manifests"]
    listed = [name for name in files if "/" in name and not name.endswith(".nvi")]
    assert comparison["packaged"] + sum(comparison["left_out"].values()) == len(listed)
    assert not (comparison["unmatched"] or comparison["skipped_parts"] or result["degraded"])
