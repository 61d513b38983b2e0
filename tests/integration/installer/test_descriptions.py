"""Messages tell builds apart, and a patch can say what it is on a host that has nothing."""

import dataclasses
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
from support import roots, standins
from support.acme import Release
from support.bundles import HEADER, Made, flip, installed, sdkctl, sh
from support.programs import run
from support.standins import noise

from sdkpack.stages.layout import TreeLayout
from sdkpack.tree.manifest import InstalledPackage, PackagedApplication

TITLE = "cuda 11.8.0 (linux-64, from installer)"
EIGHT, NINE = "8.9.7.29", "9.10.2.21"


def with_cudnn(bundler, runfile, version):
    cudnn = standins.make_tar(bundler.folder / f"cudnn-{version}.tar", standins.cudnn(version))
    result = bundler.json(
        *("--sdk", "cu118", "--with", f"cudnn={version}", "--allow-unpinned", "--out", version),
        *("--installer", runfile, "--installer", cudnn, "--format", "bundle"),
    )
    return Path(result["artifacts"][0]["path"])


@pytest.fixture(scope="module")
def eight(bundler, runfile):
    return with_cudnn(bundler, runfile, EIGHT)


@pytest.fixture(scope="module")
def nine(bundler, runfile):
    return with_cudnn(bundler, runfile, NINE)


@pytest.fixture(scope="module")
def patch(bundler, eight, nine):
    bundler("diff", eight, nine, "-o", "patch.sh")
    return bundler.folder / "patch.sh"


def fits_a_screen(text):
    lines = text.splitlines()
    return len(lines) <= 24 and max(map(len, lines)) <= 100


def test_every_message_names_the_companions_version(cli, eight, nine, patch):
    def said(*arguments, status=0):
        done = cli(*arguments, "--prefix", "p", status=status)
        return done.stderr if status else done.stdout

    old, new = f"{TITLE}, cudnn {EIGHT}", f"{TITLE}, cudnn {NINE}"
    assert f"is now {old}, generation 1" in said("install", eight)
    assert f"already has {old}, generation 1" in said("install", eight)
    assert f"cudnn {EIGHT} -> {NINE}" in said("install", nine, "--dry-run")
    assert f"Changes from generation 1: cudnn {EIGHT} -> {NINE}\n" in said("install", patch)
    assert re.search(
        rf"\*  2 .* {re.escape(new)}\n +1 .* {re.escape(old)}\n", status := said("status")
    )
    assert f"1 -> 2  cudnn {EIGHT} -> {NINE}\n" in status
    cli("diff", nine, nine, "-o", "later.sh")
    assert f"{old}, generation 1\n  Changes from generation 2: cudnn {NINE} -> {EIGHT}" in said(
        "rollback"
    )
    refusal = said("install", "later.sh", status=3)
    assert f"the patch is for  {new}" in refusal and f"the prefix has    {old}" in refusal
    refusal = cli("verify", "p", "--repair", nine, status=3).stderr
    assert f"the file has    {new}" in refusal and f"the prefix has  {old}" in refusal
    assert f"  2  {new}" in said("prune", "--keep", "0")
    assert f"2 -> -  {new}" in said("status")
    result = cli.json("install", nine, "--prefix", "p")
    assert (result["title"], result["description"]) == (TITLE, new)
    change = {"kind": "component", "name": "cudnn", "before": EIGHT, "after": NINE}
    assert result["changes"] == [change]
    assert f"  1  {old}\n  3  {new}" in said("uninstall")


def release(bundler, name, *options, chip="", **packages):
    lay_out = TreeLayout._manifest

    def altered(layout, components):
        manifest = lay_out(layout, components)
        listed = [InstalledPackage(*item, "MIT", "libs.tar") for item in packages.items()]
        application = PackagedApplication("bin/acmecc", listed, [], []) if packages else None
        facts = manifest.facts | ({"chip": chip} if chip else {})
        return dataclasses.replace(manifest, facts=facts, application=application)

    with mock.patch.object(TreeLayout, "_manifest", altered):
        return Release(bundler, name, "1.0.0", {"lib/data": name.encode()}, *options).file


def test_builds_are_told_apart_by_whatever_differs(cli, bundler):
    steps = [
        ([release(bundler, "first")], None),
        ([release(bundler, "other-files")], "files only (manifest "),
        ([second := release(bundler, "numbered", "--build-number", "2")], "build 0 -> 2"),
        ([second, "--components", "libs"], "compiler removed, docs removed"),
        ([release(bundler, "a", chip="a1", numpy="1.0"), "--components", "all"], "numpy added"),
        ([release(bundler, "b", chip="a1", numpy="2.0")], ": numpy 1.0 -> 2.0\n"),
        ([release(bundler, "c", chip="b2", numpy="2.0")], ": chip a1 -> b2\n"),
    ]
    for arguments, change in steps:
        said = cli("install", *arguments, "--prefix", "p").stdout
        assert change in said if change else "Changes" not in said
    descriptions = cli.json("status", "--prefix", "p")["descriptions"]
    assert [text.partition(")")[2] for text in descriptions.values()][2:] == [
        ", build 2, with compiler, with docs",
        ", build 2, without compiler, without docs",
        ", chip a1, numpy 1.0",
        ", chip a1, numpy 2.0",
        ", chip b2",
    ]


def test_status_fits_a_screen_unless_all_is_asked_for(cli, eight, nine):
    for file in [eight, nine] * 4:
        cli("install", file, "--prefix", "p")
    cli("rollback", "--to", "1", "--prefix", "p")
    short = sdkctl(cli.folder / "p", "status").stdout.replace(f"{cli.folder}/", "")
    assert fits_a_screen(short) and "*  1 " in short and "History (6 of 9; -v shows all)" in short
    assert sdkctl(cli.folder / "p", "status", "-v").stdout.count("upgrade") == 7


def test_a_bundles_list_fits_a_screen_unless_all_is_asked_for(cli, nine):
    short = sh(nine, "--list").stdout
    assert fits_a_screen(short) and f"cudnn {NINE}" in short and "cublas" in short
    assert re.search(rf"cudnn +{NINE} .*cuDNN-SLA", sh(nine, "--list", "-v").stdout)
    assert sh(nine, "--prefix", cli.folder / "p", "-q").stdout.count("\n") == 1


@pytest.mark.parametrize("view", [(), ("-v",), ("--json",)])
def test_a_patch_lists_itself_as_sdkpack_does(cli, patch, view):
    said = sh(patch, "--list", *view).stdout
    assert said == cli("install", patch, "--list", *view).stdout
    if view == ("--json",):
        assert json.loads(said)["base_description"] == f"{TITLE}, cudnn {EIGHT}"
    else:
        assert said.startswith(f"A patch for {TITLE}, cudnn {EIGHT}, manifest ")
        assert f"cudnn {EIGHT} -> {NINE}" in said and "libcudnn.so.9" in said


def test_a_patch_lists_itself_on_a_host_with_only_busybox(tmp_path, patch):
    bare = roots.entering(roots.busybox_root(tmp_path / "root"), media=patch.parent)
    said = run(*bare, "sh", "/media/patch.sh", "--list").stdout
    assert said == sh(patch, "--list").stdout


def test_a_split_patch_with_odd_names_lists_them_as_text(cli, bundler):
    odd = ["lib/$(touch ran)", "lib/`touch ran`", "lib/'; touch ran; '", "lib/%s & é"]
    files = {name: noise(40_000, seed) for seed, name in enumerate(odd)}
    files |= {f"lib/many/{number}": str(number).encode() for number in range(40)}
    old = Release(bundler, "plain", "1.0.0")
    new = Release(bundler, "odd", "1.1.0", files)
    made = cli.json("diff", old.manifest, new.file, "-o", "fix.sh", "--split", "64KiB")
    first, *others = (Path(item["path"]) for item in made["artifacts"])
    short = sh(first, "--list", cwd=cli.folder).stdout
    assert fits_a_screen(short) and all(name in short for name in odd)
    assert "lib/many/9" not in short and "lib/many/9" in sh(first, "--list", "-v").stdout
    assert not (cli.folder / "ran").exists()
    assert json.loads(sh(first, "--list", "--json").stdout)["volumes"] == 1 + len(others) > 2
    last = shutil.move(others[-1], cli.folder / "RENAMED.SH")
    assert sh(first, "--list").stdout == short
    flip(last, -1)
    refusal = sh(first, "--list", status=3)
    assert "altered" in refusal.stderr and not refusal.stdout


def test_quiet_reaches_only_an_sdkctl_that_knows_it(cli, bundler, released, eight, patch):
    sh(eight, "--prefix", root := cli.folder / "with space")
    assert sh(patch, "-q", "--prefix", root).stdout.count("\n") == 1
    old, new = Made(released, "old"), Made(bundler, "new", {HEADER: b"new"})
    sh(old.file, "--prefix", root := cli.folder / "of the first release")
    cli("diff", old.file, new.file, "-o", fix := cli.folder / "fix.sh")
    assert "It leads to" in sh(fix, "--prefix", root, "--list").stdout
    sh(fix, "--verbose", "--prefix", root, "-q")
    assert installed(root) == new.tree
