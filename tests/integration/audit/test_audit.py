"""Which advisories apply, what ends them, and the gate."""

import shutil

import pytest
from support import standins
from support.audits import ACME, STORED, TOOLS, advisories_of, in_state, lock_of, said, waive
from support.bundles import flip
from support.wheels import BINARY, Index, only_index

from sdkpack.installer.bundle import MANIFEST_MEMBER, open_bundle
from sdkpack.installer.volumes import HEADER_BYTES

CVE = "CVE-2023-0193"


def test_an_advisory_counts_only_with_its_component(cli):
    whole = lock_of(cli, "cu118")
    text = said(cli("audit", whole))
    assert CVE in text.partition("Not counted")[0] and "or build --without cuobjdump" in text
    found = advisories_of(cli, whole)[CVE]
    assert found["remedy"] == "fixed in CUDA 12.1.0, or build --without cuobjdump"
    assert (found["state"], found["severity"]) == ("affected", "medium")

    slim = lock_of(cli, "cu118", without=["cuobjdump"])
    counted, _, others = said(cli("audit", slim)).partition("the component is left out")
    assert CVE in others and CVE not in counted
    assert advisories_of(cli, slim)[CVE]["state"] == "left-out"


def test_each_omission_that_is_advised_works(cli):
    found = advisories_of(cli, lock_of(cli, "cu118", components=["all"], with_=["tensorrt"]))
    omissions = {tuple(found[name]["without"]) for name in in_state(found, "affected")}
    assert {("nvdisasm", "cuobjdump"), ("nsight-compute", "nsight-systems")} < omissions
    for without in omissions:
        slim = advisories_of(cli, lock_of(cli, "cu118", components=["all"], without=without))
        ended = {name for name, item in found.items() if tuple(item["without"]) == without}
        assert ended <= in_state(slim, "left-out")
    named = said(cli("audit", lock_of(cli, "cu118", components=["cuobjdump"])))
    assert "To leave out cuobjdump, also stop asking for it" in named


@pytest.mark.parametrize(
    ("sdk", "name", "state"),
    [
        ("cuda-12.0.1", CVE, "affected"),
        ("cuda-12.1.0", CVE, "fixed"),
        ("cuda-12.1.0", "CVE-2023-25514", "affected"),
        ("cuda-12.1.1", "CVE-2023-25514", "fixed"),
        ("cuda-10.1.243", "CVE-2022-21821", "affected"),
        ("cuda-13.0.0", "CVE-2025-23339", "fixed"),
    ],
)
def test_the_release_that_ends_an_advisory(cli, sdk, name, state):
    assert advisories_of(cli, lock_of(cli, sdk))[name]["state"] == state


def test_tensorrt_is_judged_by_its_own_version(cli):
    found = advisories_of(cli, lock_of(cli, "cuda-13.2.0", with_=["tensorrt=10.16"]))
    assert found["CVE-2026-24188"]["state"] == "fixed"
    assert found["CVE-2026-24268"]["remedy"].endswith("11.0.0, or build --without tensorrt")
    assert {found[name]["product"] for name in in_state(found, "affected")} == {"TensorRT"}
    assert not {"CVE-2023-31028", "CVE-2024-0080"} & found.keys()  # of no toolkit


def test_every_report_tells_what_the_table_lacks(cli):
    lock = lock_of(cli, "cuda-13.2.0", with_=["gcc"])
    for options in ([], ["-q"], ["-v"]):
        text = said(cli("audit", lock, *options))
        assert "no advisory in the table is known to apply" in text
        assert "The table of 2026-08-18" in text
        assert "Not covered: other vendors, drivers, cuDNN, gcc" in text
    (build,) = cli.json("audit", lock)["builds"]
    assert [part.split()[0] for part in build["not_covered"]] == ["cudnn", "gcc"]


def test_the_report_fits_a_screen(cli):
    worst = lock_of(cli, "cu110", components=["all"])
    several = [worst, *(lock_of(cli, sdk) for sdk in ("cu118", "cu124", "cu128", "cu130"))]
    for paths in ([worst], several):
        lines = cli("audit", *paths, "--fail-on", "high", status=1).stdout.splitlines()
        assert len(lines) <= 50 and max(map(len, lines)) <= 100
        assert lines[0].startswith("FAILED") and "CVE-2022-21821" in "".join(lines)
    everything = cli("audit", worst, "-v").stdout
    assert all(name in everything for name in advisories_of(cli, worst))
    assert "CVE" not in cli("audit", worst, "-q").stdout


def test_the_gate_and_its_waivers(cli):
    old, new = lock_of(cli, "cu114"), lock_of(cli, "cu118")
    assert cli.json("audit", old)["passed"] is None
    assert cli.json("audit", new, "--fail-on", "HIGH")["passed"]
    report = cli.json("audit", old, new, "--fail-on", "high", status=1)
    assert [build["fails"] for build in report["builds"]] == [True, False]

    waivers = waive(cli, (" cve-2022-21821", "Only our own binaries.", "2999-01-01"))
    done = cli("audit", old, "--fail-on", "high", *waivers)
    assert "Only our own binaries." in said(done) and not done.stderr
    assert not cli("audit", new, old, "--fail-on", "high", *waivers).stderr
    assert "unused waivers: cve-2022-21821" in cli("audit", new, *waivers).stderr
    cli("audit", old, "--fail-on", "medium", *waivers, status=1)

    waivers = waive(cli, ("CVE-2022-21821", "For now.", "2020-01-01"))
    done = cli("audit", old, "--fail-on", "high", *waivers, status=1)
    assert "expired" in done.stderr and "CVE-2022-21821 (on 2020-01-01)" in done.stderr
    assert "`reason`" in cli.refuses(2, "audit", old, *waive(cli, (CVE, " ", None)))


def test_a_build_with_no_data_does_not_pass_the_gate(cli):
    lock = lock_of(cli, "rocm-6.4.2")
    assert "NOT AUDITED" in cli("audit", lock).stdout
    assert "waive no-data-rocm" in said(cli("audit", lock, "--fail-on", "critical", status=1))
    waivers = waive(cli, ("no-data-rocm", "We read AMD's bulletins.", None))
    text = said(cli("audit", lock, "--fail-on", "low", *waivers))
    assert "NOT AUDITED" in text and "We read AMD's bulletins." in text


def test_a_tree_is_judged_by_its_files(cli, build_from):
    result = cli.json(*build_from(standins.toolkit()), "--format", "tree")
    tree = cli.folder / result["artifacts"][0]["path"]
    assert advisories_of(cli, result["lock"])[CVE]["state"] == "affected"
    assert advisories_of(cli, tree)[CVE]["state"] == "left-out"  # the installer had none
    (tree / "bin/cuobjdump").write_text("copied from somewhere")
    assert advisories_of(cli, tree)[CVE]["state"] == "unknown"
    assert "bin/cuobjdump, which is not in the manifest" in said(cli("audit", tree))


def test_a_tool_inside_another_component(cli, build_from):
    files = standins.toolkit() | {"builds/cuda_new_part/bin/cuobjdump": b"tool"}
    found = advisories_of(cli, cli.tree(*build_from(files)))[CVE]
    assert (found["state"], found["without"]) == ("affected", ["other"])
    assert found["copies"][0]["files"] == ["bin/cuobjdump"]


def test_a_prefix_has_only_what_was_installed(cli):
    cli("install", STORED / "1/bundle.sh", "--prefix", "some", "--components", "libs")
    assert advisories_of(cli, "some", *ACME)["ACME-2026-1"]["state"] == "left-out"
    cli("install", STORED / "1/bundle.sh", "--prefix", "some", "--components", "all")
    assert advisories_of(cli, "some", *ACME)["ACME-2026-1"]["state"] == "affected"
    assert "Others are still on the disk (1)" in said(cli("audit", "some", *ACME))
    assert advisories_of(cli, "some/generations/1", *ACME)["ACME-2026-1"]["state"] == "left-out"


def test_a_plain_audit_checks_what_it_reads_and_an_export_checks_all(cli):
    bundle = shutil.copyfile(STORED / "1/bundle.sh", cli.folder / "bundle.sh")
    with open_bundle(bundle) as opened:
        assert opened.index.members[0][0] == MANIFEST_MEMBER
        manifest_at = HEADER_BYTES + opened.header.runtime_size + opened.header.index_size
    flip(bundle, -10)
    cli("audit", bundle, *ACME)
    assert "is altered" in cli.refuses(3, "audit", bundle, *ACME, "--export", "dist")
    flip(bundle, manifest_at + 20)
    assert "manifest.json.zst fails its hash" in cli.refuses(3, "audit", bundle, *ACME)


def test_an_applications_patch_is_refused(cli):
    assert "Audit the bundle" in cli.refuses(2, "audit", STORED / "application-0.2/patch.sh")


def test_copies_in_an_applications_wheels(bundler, new_server):
    index = Index(new_server(), bundler.folder / "index")
    only_index(bundler, index.url)
    index.add("triton", "3.1.0", files={"triton/backends/nvidia/bin/cuobjdump": b"x"}, tag=BINARY)
    jpeg = {"nvidia/nvjpeg/lib/libnvjpeg.so.11": standins.library("libnvjpeg.so.11")}
    index.add("nvidia-nvjpeg-cu11", "11.9.0.86", files=jpeg, tag=BINARY)
    index.add("other", "1.0", files={"other.libs/libnvinfer.so.8": b"x"}, tag=BINARY)
    (bundler.folder / "requirements.txt").write_text("triton\nnvidia-nvjpeg-cu11\nother\n")
    toolkit = standins.make_tar(bundler.folder / "toolkit.tar", standins.toolkit() | TOOLS)
    result = bundler.json(
        *("--app", "requirements.txt", "--sdk", "cu118", "--components", "nvdisasm"),
        *("--installer", toolkit, "--allow-unpinned", "--format", "tree"),
    )
    tree = result["artifacts"][0]["path"]
    for path in (result["lock"], tree):
        found = advisories_of(bundler, path)
        assert (found[CVE]["state"], found[CVE]["copies"][0]["holder"]) == ("unknown", "triton")
        assert found["CVE-2025-23272"]["state"] == "affected"
        assert found["CVE-2025-23272"]["remedy"].endswith("the application's nvidia-nvjpeg-cu11")
        assert found["CVE-2023-25523"]["without"] == ["nvdisasm"]
    assert found["CVE-2026-24188"]["state"] == "unknown"  # only the files tell of this one
    assert "not ruled out" in said(bundler("audit", tree, "--fail-on", "high", "--export", "out"))
    assert (
        bundler.folder / "out/licenses/app/triton/LICENSE"
    ).read_text() == "The terms of triton."
    assert "cpe:2.3:a:python:python:3." in (bundler.folder / "out/sbom.cdx.json").read_text()
