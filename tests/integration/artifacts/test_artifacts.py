"""Every command that takes a path agrees on what it is."""

import json
import shutil
from pathlib import Path

import pytest
from support.bundles import Made

from sdkpack.artifacts import open_artifact

MANIFEST = "sdkpack-manifest.json"


@pytest.fixture(scope="module")
def made(shared_cli, local):
    """The path of each kind."""
    result = shared_cli.json(*local, "--format", "conda,tar,tree,oci")
    paths = {artifact["format"]: Path(artifact["path"]) for artifact in result["artifacts"]}
    return {
        "archive": paths["tar"],
        "channel": Path(result["channel"]),
        "conda package": paths["conda"],
        "image": paths["oci"],
        "lock": Path(result["lock"]),
        "manifest": paths["tree"] / MANIFEST,
        "tree": paths["tree"],
    }


@pytest.mark.parametrize(
    ("kind", "container"),
    [
        ("archive", "tar"),
        ("channel", "channel"),
        ("conda package", "conda"),
        ("image", "tar"),
        ("lock", "lock"),
        ("manifest", "manifest"),
        ("tree", "tree"),
    ],
)
def test_each_kind_is_known_under_any_name(cli, made, kind, container):
    copy = cli.folder / "renamed"
    if made[kind].is_dir():
        shutil.copytree(made[kind], copy, symlinks=True)
    else:
        shutil.copy(made[kind], copy)
    for path in (made[kind], copy):
        with open_artifact(path) as artifact:
            assert artifact.kind == kind
        inspection = cli.json("inspect", path)
        assert inspection["container"] == container and inspection["members"]
        assert cli.json("verify", path)["ok"]


def test_a_bundles_manifest_lists_its_tree(cli, bundler):
    bundle = Made(bundler, "plain")
    manifest = bundle.file.with_suffix(".manifest.json")
    inspection = cli.json("inspect", manifest)
    assert {member["path"] for member in inspection["members"]} == bundle.tree.keys() - {MANIFEST}
    assert inspection["facts"]["holds"] == cli.json("inspect", bundle.file)["facts"]["holds"]


@pytest.mark.parametrize("kind", ["lock", "manifest"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_document_that_was_saved_another_way(cli, made, kind, encoding):
    copy = cli.folder / made[kind].name
    copy.write_text(made[kind].read_text(), encoding, newline="\r\n")
    assert cli.json("inspect", copy)["members"] == cli.json("inspect", made[kind])["members"]
    assert cli.json("verify", copy)["ok"]


def test_an_edited_lock_no_longer_fits_its_name(cli, made):
    copy = cli.folder / made["lock"].name
    copy.write_text(json.dumps(json.loads(made["lock"].read_text()) | {"build_number": 7}))
    (problem,) = cli.json("verify", copy, status=3)["problems"]
    assert problem["state"] == "changed"
    assert cli.json("verify", copy.rename(cli.folder / "ours.lock.json"))["ok"]


@pytest.mark.parametrize(("kind", "status"), [("lock", 2), ("manifest", 3)])
def test_a_cut_document_is_refused(cli, made, kind, status):
    copy = cli.folder / made[kind].name
    copy.write_bytes(made[kind].read_bytes()[:-200])
    for command in ("inspect", "verify"):
        assert "not valid JSON" in cli.refuses(status, command, copy)


def test_a_kind_that_a_command_cannot_take_is_named(cli, made):
    assert "is a channel, which has no manifest" in cli.refuses(2, "doctor", made["channel"])
    assert "--as-files" in cli.refuses(2, "publish", made["lock"], "--to", "dist")
    assert "no conda packages" in cli.refuses(2, "publish", made["tree"], "--to", "dist")
    assert "a manifest, not a lock" in cli.refuses(2, "--lock", made["manifest"])


def test_a_renamed_tarball_is_published(cli, made):
    cli("publish", shutil.copy(made["archive"], cli.folder / "renamed"), "--to", "share")
    assert (cli.folder / "share/renamed").read_bytes() == made["archive"].read_bytes()
