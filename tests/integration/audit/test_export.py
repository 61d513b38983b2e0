"""`audit --export`."""

import csv
import json
import os
import re
import shutil
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import pytest
from support import standins, windows
from support.audits import ACME, STORED, TOOLS, advisories_of, lock_of, waive
from support.bundles import Made, flip, sh, snapshot
from support.programs import need, run
from support.sbom import assert_is_cyclonedx

CVE = "CVE-2023-0193"


def export(cli, *arguments, **options):
    cli("audit", *arguments, "--export", "papers", **options)
    return cli.folder / "papers"


def load(path):
    return json.loads(path.read_text())


def test_the_papers_of_a_tarball(cli, build_from):
    result = cli.json(*build_from(standins.toolkit() | TOOLS), "--format", "tar")
    tarball = Path(result["artifacts"][0]["path"])
    reason = "Only <script>our</script> binaries."
    papers = export(cli, tarball, *waive(cli, (CVE, reason, None)), "--fail-on", "low", status=1)
    sums = dict(line.split("  ")[::-1] for line in (papers / "SHA256SUMS").read_text().splitlines())
    files = {name: found[0] for name, found in snapshot(papers).items() if name != "SHA256SUMS"}
    assert sums == files and "licenses/MISSING.txt" not in files
    assert (papers / "licenses/cuobjdump/EULA.txt").read_bytes() == standins.EULA
    (origin,) = csv.DictReader((papers / "origins.csv").read_text().splitlines())
    assert origin["sha256"] == standins.sha256(cli.folder / "toolkit.tar")
    assert origin["pinned"] == "no"

    page = (papers / "report.html").read_text()
    assert "Only &lt;script&gt;our" in page and not re.search(r"<script|<link|src=|url\(", page)
    assert standins.sha256(tarball) in page and standins.EULA.decode() in page
    assert "no signature" in page and "Not covered: other vendors" in page
    assert str(cli.folder) not in page + (papers / "audit.json").read_text()

    sbom = load(papers / "sbom.cdx.json")
    (toolkit,) = (item for item in sbom["components"] if "cpe" in item)
    assert toolkit["cpe"] == "cpe:2.3:a:nvidia:cuda_toolkit:11.8.0:*:*:*:*:*:*:*"
    refs = {item["bom-ref"] for item in (sbom["metadata"]["component"], *sbom["components"])}
    vex = {item["id"]: item for item in load(papers / "vex.cdx.json")["vulnerabilities"]}
    links = {unquote(link["ref"]) for item in vex.values() for link in item["affects"]}
    start = sbom["serialNumber"].replace("uuid", "cdx") + "/1#"
    assert start + toolkit["bom-ref"] in links and links <= {start + ref for ref in refs}
    assert (
        vex[CVE]["analysis"]["state"] == "exploitable" and reason in vex[CVE]["analysis"]["detail"]
    )
    assert vex["CVE-2025-33228"]["analysis"]["justification"] == "code_not_present"
    assert vex["CVE-2022-21821"]["analysis"]["state"] == "resolved"

    statements = load(papers / "vex.openvex.json")["statements"]
    by_name = {item["vulnerability"]["name"]: item for item in statements}
    assert by_name[CVE]["status"] == "affected" and reason in by_name[CVE]["status_notes"]
    assert by_name["CVE-2025-33228"]["justification"] == "component_not_present"
    assert {"@id": toolkit["purl"]} in by_name["CVE-2025-33228"]["products"]


@pytest.mark.full
def test_sbom_and_vex_fit_their_schema(cli):
    waivers = waive(cli, (CVE, "Accepted.", "2999-01-01"))
    for arguments in (
        (lock_of(cli, "cu118", with_=["tensorrt", "gcc"]), *waivers),
        (lock_of(cli, "rocm-6.4.2"),),
        (STORED / "application-0.2/old.sh", *ACME),
        (STORED / "application-0.2/lock.json", *ACME),
    ):
        papers = export(cli, *arguments)
        assert_is_cyclonedx((papers / "sbom.cdx.json").read_text())
        assert_is_cyclonedx((papers / "vex.cdx.json").read_text())


def test_a_lock_has_no_licence_texts(cli):
    papers = export(cli, lock_of(cli, "cu118", with_=["tensorrt=10.8"]))
    assert os.listdir(papers / "licenses") == ["MISSING.txt"]
    for name in ("licenses/MISSING.txt", "report.html"):
        assert "holds none of their texts" in (papers / name).read_text()
    assert "cpe:2.3:a:nvidia:tensorrt:10.8.0.43:" in (papers / "sbom.cdx.json").read_text()


def test_a_bundles_own_sbom_is_the_one_that_is_exported(bundler):
    made = Made(bundler, "tools", TOOLS)
    papers = export(bundler, made.file)
    sh(made.file, "--extract", bundler.folder / "parts")
    text = (bundler.folder / "parts/sbom.cdx.json").read_text()
    assert text == (papers / "sbom.cdx.json").read_text() and "nvidia:cuda_toolkit:11.8.0" in text
    assert (papers / "licenses/runtime/python/LICENSE").is_file()
    assert advisories_of(bundler, made.file)[CVE]["state"] == "affected"


def test_a_windows_bundle_in_volumes(cli):
    tool = {"cuda_cuobjdump/cuobjdump/bin/cuobjdump.exe": b"tool"}
    installer = standins.make_tar(cli.folder / "cuda.tar", windows.installer() | tool)
    result = cli.json(
        *("--sdk", "cu118", "--platform", "win-64", "--without", "cudnn", "--allow-unpinned"),
        *("--installer", installer, "--format", "bundle", "--split", "150k"),
    )
    first, *others = (Path(item["path"]) for item in result["artifacts"])
    assert advisories_of(cli, first)[CVE]["copies"][0]["files"] == ["bin/cuobjdump.exe"]
    papers = export(cli, others[-1])
    assert (papers / "licenses/cuobjdump/EULA.txt").read_bytes() == standins.EULA
    assert len(load(papers / "audit.json")["provenance"]["files"]) == 1 + len(others)
    flip(first, -2000)
    assert "altered" in cli("audit", others[-1], "--export", "papers", status=3).stderr
    others[0].unlink()
    assert "missing or damaged: 2" in cli("audit", first, status=3).stderr


def test_the_signer_is_named_only_as_far_as_it_was_checked(cli):
    need("ssh-keygen")
    volumes = shutil.copytree(STORED / "1/volumes", cli.folder / "volumes")
    first, second = sorted(volumes.glob("*.sh"))
    key = run("ssh-keygen", "-lf", volumes / "site.pub").stdout.split()[1]

    def signer(path, **options):
        return load(export(cli, path, **options) / "audit.json")["provenance"]["signer"]

    assert re.match(f"{re.escape(key)}.*matches.*trust was not checked", signer(first))
    assert len(os.listdir(cli.folder / "papers/signatures")) == 2
    assert "NOT checked" in signer(first, env={"PATH": cli.folder})
    cli("install", first, "--prefix", "unchecked")
    assert signer("unchecked").startswith("Not known")
    cli("install", first, "--prefix", "checked", "--require-signer", volumes / "site.pub")
    assert signer("checked").startswith(f"{key}, by the prefix's record")
    shutil.copyfile(f"{first}.sig", f"{second}.sig")
    assert "not a good signature" in cli.refuses(3, "audit", first, "--export", "dist")
    os.unlink(f"{second}.sig")
    assert f"NOT signed: {second.name}" in signer(first)


def test_an_altered_prefix_gets_no_papers(cli):
    cli("install", STORED / "1/bundle.sh", "--prefix", "p")
    assert "is inside p" in cli.refuses(2, "audit", "p", "--export", "p/current/papers")
    (cli.folder / "p/current/bin/acmec").unlink()
    assert "bin/acmec" in cli.refuses(3, "audit", "p", "--export", "dist")


@pytest.mark.parametrize("name", ["notes.txt", "report.html", "report.html~", "licenses/ours/A"])
def test_nobodys_file_is_overwritten(cli, name):
    papers = export(cli, STORED / "1/lock.json")
    standins.write_folder(papers, {name: b"mine"})
    before = snapshot(cli.folder)
    assert name in cli.refuses(2, "audit", STORED / "1/bundle.sh", "--export", papers)
    assert snapshot(cli.folder) == before


def test_what_cannot_take_an_export(cli):
    lock = STORED / "1/lock.json"
    sums = f"{standins.sha256(b'{}')}  audit.json\n".encode()
    standins.write_folder(cli.folder, {"theirs/audit.json": b"{}", "theirs/SHA256SUMS": sums})
    before = snapshot(cli.folder)
    assert "did not write" in cli.refuses(2, "audit", lock, "--export", "theirs")
    assert "not a folder" in cli.refuses(2, "audit", lock, "--export", "theirs/audit.json")
    assert "current folder" in cli.refuses(2, "audit", lock, "--export", ".")
    assert "one build" in cli.refuses(2, "audit", lock, lock, "--export", "dist")
    assert snapshot(cli.folder) == before


def test_a_failed_export_leaves_the_earlier_one(cli):
    export(cli, STORED / "1/lock.json")
    before = snapshot(cli.folder)
    rename = Path.rename

    def refuse_the_new(path, target):
        if path.name == "new":
            raise OSError(5, "Input/output error")
        return rename(path, target)

    with mock.patch.object(Path, "rename", refuse_the_new):
        export(cli, STORED / "1/bundle.sh", status=1)
    assert snapshot(cli.folder) == before
