"""Today's artifacts beside those of the first release, and bundles of a later one."""

import copy
import functools
import itertools
import json
import shutil
from pathlib import Path

import pytest
from support.bundles import HEADER, Made, installed, sdkctl, sh, snapshot
from support.cli import command_from
from support.programs import REPOSITORY, run

from sdkpack import __version__


def release_of(prefix):
    return json.loads((prefix / ".sdkpack/prefix.json").read_text())["runtime_release"]


@pytest.fixture(scope="module")
def old(released):
    return Made(released, "old")


@pytest.fixture(scope="module")
def new(bundler):
    return Made(bundler, "new", {HEADER: b"new"})


def test_the_first_sdkctl_installs_todays_bundle_and_is_never_put_back(tmp_path, old, new):
    sh(old.file, "--prefix", root := tmp_path / "p")
    assert release_of(root) == "0.1.0"
    sdkctl(root, "install", new.file)
    assert installed(root) == new.tree and release_of(root) == __version__
    sdkctl(root, "install", old.file)
    assert installed(root) == old.tree and release_of(root) == __version__


@pytest.mark.parametrize("route", ["sh", "sdkctl"])
def test_the_first_sdkctl_applies_todays_patch(cli, old, new, route):
    sh(old.file, "--prefix", root := cli.folder / "p")
    cli("diff", old.file, new.file, "-o", "patch.sh")
    if route == "sh":
        sh(cli.folder / "patch.sh", "--prefix", root)
    else:
        sdkctl(root, "install", cli.folder / "patch.sh")
    assert installed(root) == new.tree and release_of(root) == "0.1.0"
    sdkctl(root, "verify")


def test_the_first_sdkctl_refuses_what_is_compact_and_there_is_a_way_on(cli, bundler, old):
    one = Made(bundler, "compact", {HEADER: b"one"}, "--compact")
    two = Made(bundler, "compact-2", {HEADER: b"two"}, "--compact")
    sh(old.file, "--prefix", root := cli.folder / "p")
    cli("diff", old.manifest, one.file, "-o", plain := cli.folder / "plain.sh")
    cli("diff", one.manifest, two.file, "-o", chunks := cli.folder / "chunks.sh")
    sh(plain, "--prefix", root)
    before = snapshot(root)
    for file in (two.file, chunks):
        assert "newer release" in sdkctl(root, "install", file, status=1).stderr
    assert snapshot(root) == before and release_of(root) == "0.1.0"
    sh(one.file, "--prefix", root)
    sh(chunks, "--prefix", root)
    assert installed(root) == two.tree and release_of(root) == __version__


def test_todays_sdkctl_installs_the_first_releases_bundle_and_patch(tmp_path, released, old, new):
    newer = Made(released, "newer", {HEADER: b"newer"})
    released("diff", old.file, newer.file, "-o", tmp_path / "patch.sh")
    root = tmp_path / "p"
    sh(new.file, "--prefix", root)
    for file, made in ((old.file, old), (tmp_path / "patch.sh", newer)):
        sdkctl(root, "install", file)
        assert installed(root) == made.tree and release_of(root) == __version__
        sdkctl(root, "verify")


def test_the_first_releases_lock_gives_its_vendor_files_today(cli, released, local):
    def vendor_files(result):
        tree = Path(result["artifacts"][0]["path"])
        manifest = json.loads((tree / "sdkpack-manifest.json").read_text())
        return [entry for entry in manifest["files"] if entry.get("blob")]

    earlier = released.json(*local, "--format", "tree")
    done = cli("--lock", earlier["lock"], *local[3:], "--format", "tree", "--json")
    assert "changed nothing" not in done.stderr
    later = json.loads(done.stdout)
    assert vendor_files(later) == vendor_files(earlier) != []


def test_todays_packages_join_a_channel_of_the_first_release_and_win(cli, released, local, client):
    earlier = released.json(*local, "--components", "all", "--format", "conda")
    later = cli.json(*local, "--format", "conda")  # with fewer files, which would lose a tie
    for result in (earlier, later):
        cli("publish", result["channel"], "--to", "share")
    client("create", cli.folder / "env", cli.folder / "share", "sdkpack-cuda")
    chosen = {path.stem for path in cli.folder.glob("env/conda-meta/*.json")}
    assert chosen == {Path(artifact["path"]).stem for artifact in later["artifacts"]}
    assert all(cli.json("verify", artifact["path"])["ok"] for artifact in earlier["artifacts"][:2])


def test_optional_fields_of_a_later_manifest_are_passed_over(cli, local):
    path = cli.tree(*local) / "sdkpack-manifest.json"
    manifest = json.loads(path.read_text())
    for record in (manifest, manifest["proof"], manifest["components"][0], manifest["files"][0]):
        record["later"] = {"any": ["value"]}
    path.write_text(json.dumps(manifest))
    assert cli.json("verify", path.parent)["ok"]


def test_a_later_bundle_runs_its_own_installer_only_if_a_required_signer_vouches(
    cli, bundler, old, new
):
    source = cli.folder / "later/sdkpack"
    shutil.copytree(REPOSITORY / "src/sdkpack", source)
    (source / "__init__.py").write_text('__version__ = "99.0.0"\n')
    volumes = source / "installer/volumes.py"
    volumes.write_text(
        volumes.read_text()
        .replace("\nFORMAT = 2", "\nFORMAT = 3")
        .replace('("bundle", ', '("later", ')
    )
    writer = source / "stages/emit/bundle/volumes.py"
    writer.write_text(
        writer.read_text()
        .replace('"kind": kind', '"kind": "later"')
        .replace("else PLAIN_FORMAT", "else FORMAT")
    )
    later = copy.copy(bundler)
    later.command = command_from(source.parent)
    for name in ("ours", "theirs"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", cli.folder / name)
    made = Made(later, "later", {HEADER: b"later"}, "--sign", cli.folder / "ours", "--split", "5M")

    sh(old.file, "--prefix", root := cli.folder / "p")
    assert "newer release" in sdkctl(root, "install", made.file, status=1).stderr
    sh(new.file, "--prefix", root)
    assert "run `sh FILE" in sdkctl(root, "install", made.file, status=1).stderr
    sdkctl(root, "trust", cli.folder / "theirs.pub")
    assert "not signed by" in sdkctl(root, "install", made.file, status=3).stderr
    assert installed(root) == new.tree
    sdkctl(root, "trust", cli.folder / "ours.pub")
    assert "cublas" in sdkctl(root, "install", made.file, "--list").stdout
    assert "is not what" in sdkctl(root, "verify", "--repair", made.file, status=3).stderr
    assert json.loads(sdkctl(root, "install", made.file, "--json").stdout)["action"] == "upgrade"
    assert installed(root) == made.tree and release_of(root) == "99.0.0"


@pytest.mark.parametrize("driver", ["its own sdkctl", "today's sdkpack", "each in turn"])
def test_the_life_of_a_prefix_of_the_first_release(cli, bundler, old, new, driver):
    sh(old.file, "--prefix", root := cli.folder / "p")
    newest = Made(bundler, "newest", {HEADER: b"newest"})
    cli("diff", old.file, new.file, "-o", patch := cli.folder / "patch.sh")
    theirs = functools.partial(sdkctl, root)

    def ours(*arguments):
        return cli(*arguments, "--prefix", root)

    turns = {"its own sdkctl": [theirs], "today's sdkpack": [ours], "each in turn": [ours, theirs]}
    drivers = itertools.cycle(turns[driver])
    for arguments, made in (
        (("install", patch), new),
        (("rollback",), old),
        (("prune", "--keep", "0"), old),
        (("install", patch), new),
    ):
        next(drivers)(*arguments)
        assert installed(root) == made.tree and release_of(root) == "0.1.0"
        sdkctl(root, "verify")
        cli("verify", root)
    shutil.copytree(root, twin := cli.folder / "twin", symlinks=True)
    cli("rollback", "--prefix", twin)
    sdkctl(twin, "uninstall")
    assert not twin.exists()
    for arguments, made in ((("install", newest.file), newest), (("rollback", "2"), old)):
        assert "were changed" not in next(drivers)(*arguments).stderr
        assert installed(root) == made.tree and release_of(root) == __version__
        sdkctl(root, "verify")
    next(drivers)("uninstall")
    assert not root.exists()


def test_an_older_bundle_mends_a_newer_runtime_and_does_not_replace_it(cli, old, new):
    sh(new.file, "--prefix", root := cli.folder / "p")
    next(root.glob(".sdkpack/runtime-*/bin/python")).unlink()
    cli("install", old.file, "--prefix", root)
    assert release_of(root) == __version__
    sdkctl(root, "verify")


def test_a_first_releases_prefix_that_lost_its_record_keeps_its_components(cli, old, new):
    sh(old.file, "--prefix", root := cli.folder / "p", "--components", "cublas")
    (root / ".sdkpack/prefix.json").write_text("{")
    said = sh(new.file, "--prefix", root).stderr
    assert "prefix.json.damaged-1" in said and "--components all" in said
    assert (root / "current/include/cublas.h").exists() and not (root / "current/bin").exists()
