"""A compact bundle of the real CUDA 11.8, from Debian's packages and NVIDIA's wheels."""

import json
import shutil
from pathlib import Path

import pytest
from support import roots
from support.bundles import Made, installed, sdkctl, sh, snapshot
from support.programs import run

pytestmark = pytest.mark.slow


def build(real, out, cudnn, *options):
    """The files of a build, by format."""
    chosen = ("--sdk", "cu118", "--source", "debian", "--with", f"cudnn={cudnn}")
    result = real.json(*chosen, "--format", "bundle", "--out", out, *options)
    files = {}
    for item in result["artifacts"] + result["sidecars"]:
        files.setdefault(item["format"], []).append(Path(item["path"]))
    return files


def test_split_and_signed_it_installs_patches_and_rolls_back_on_a_bare_host(
    real, released, record_property
):
    folder = real.folder
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := folder / "key")
    old = build(real, "media", "9.10.1", "--compact", "--split", "700M", "--sign", key)
    new = build(real, "new", "9.10.2")
    assert len(old["bundle"]) == len(old["signature"]) > 1
    for volume in old["bundle"]:
        sh(volume, "--verify", "--require-signer", f"{key}.pub")
    made = real.json("diff", *old["manifest"], *new["bundle"], "-o", "media/fix.sh", "--sign", key)
    patch_size = made["artifacts"][0]["size"]
    assert patch_size < 8_000_000
    sizes = [sum(path.stat().st_size for path in files["bundle"]) for files in (old, new)]
    record_property("bytes", {"compact": sizes[0], "plain": sizes[1], "patch": patch_size})

    def plain_tree(files):
        sh(*files["bundle"], "--prefix", folder / "plain")
        tree = installed(folder / "plain")
        shutil.rmtree(folder / "plain")
        files["bundle"][0].unlink()
        return tree

    new_tree = plain_tree(new)
    old_tree = plain_tree(build(real, "old", "9.10.1"))
    (opt := folder / "opt").mkdir()
    inside = roots.entering(roots.busybox_root(folder / "root"), media=folder / "media", opt=opt)
    run(*inside, "sh", f"/media/{old['bundle'][-1].name}", "--prefix", "/opt/cuda")
    assert installed(opt / "cuda") == old_tree
    run(*inside, "sh", "/media/fix.sh", "--prefix", "/opt/cuda")
    assert installed(opt / "cuda") == new_tree
    run(*inside, "/opt/cuda/bin/sdkctl", "rollback")
    assert installed(opt / "cuda") == old_tree
    assert json.loads(run(*inside, "/opt/cuda/bin/sdkctl", "verify", "--json").stdout)["ok"]

    sh(Made(released, "first").file, "--prefix", first := folder / "first")
    before = snapshot(first)
    refusal = sdkctl(first, "install", old["bundle"][0], "--require-signer", f"{key}.pub", status=1)
    assert "newer release" in refusal.stderr and snapshot(first) == before
