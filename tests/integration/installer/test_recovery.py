"""A prefix after ordinary mess: lost records, edits, strays, and damage to sdkctl."""

import cProfile
import json
import os
import shutil
import time

import pytest
from support import standins
from support.acme import Release
from support.bundles import Made, installed, sdkctl, sh, snapshot
from support.programs import as_user, run, with_tmpfs
from support.standins import Link

from sdkpack import api

RECORDS = (".sdkpack/prefix.json", ".sdkpack/.prefix.spare.part")


@pytest.fixture(scope="module")
def one(bundler):
    return Release(bundler, "one", "1.0.0")


@pytest.fixture(scope="module")
def two(bundler):
    return Release(bundler, "two", "1.1.0", {"lib/data": b"DATA\n"})


@pytest.fixture(scope="module")
def made(bundler):
    """With the real Python."""
    return Made(bundler, "made")


@pytest.fixture
def root(cli, one):
    cli("install", one.file, "--prefix", "p")
    return cli.folder / "p"


@pytest.mark.parametrize("lost", [RECORDS[:1], RECORDS, [".sdkpack"]], ids=["one", "both", "all"])
def test_a_lost_record_is_rebuilt_and_nothing_is_deleted(cli, root, one, two, lost):
    cli("install", two.file, "--prefix", root)
    (root / "generations/1/lib/mine").write_text("results")
    trees = snapshot(root / "generations")
    run("rm", "-r", *lost, cwd=root)
    assert "prefix.json" in cli("verify", root, status=3).stdout
    assert "was lost" in cli("status", "--prefix", root).stderr
    assert "was lost" in cli("install", two.file, "--prefix", root).stderr
    cli("verify", root)
    assert cli.json("rollback", "--prefix", root)["generation"] == 1
    assert snapshot(root / "generations") == trees


def test_a_record_from_a_backup_catches_up(cli, root, two):
    backup = (root / RECORDS[0]).read_bytes()
    cli("install", two.file, "--prefix", root)
    (root / RECORDS[0]).write_bytes(backup)
    assert len(cli.json("status", "--prefix", root)["history"]) == 2
    (root / RECORDS[1]).unlink()
    assert cli.json("rollback", "--prefix", root)["previous"] == 2


@pytest.mark.parametrize("field", ['"previous": null', '"sdk": "acme"', '"version": "1.0.0"'])
def test_an_impossible_record_is_not_believed(cli, root, field):
    name = field.partition(":")[0]
    wrong = f"{name}: 1" if "null" in field else f'{name}: "../.."'
    record = root / RECORDS[0]
    record.write_text(record.read_text().replace(field, wrong))
    assert "was damaged" in cli("prune", "--prefix", root).stderr
    assert field in record.read_text()


def test_a_later_records_fields_are_passed_over_but_not_its_format(cli, root):
    record = json.loads((root / RECORDS[0]).read_text())
    (root / RECORDS[0]).write_text(json.dumps(record | {"later": 1}))
    cli("verify", root)
    (root / RECORDS[0]).write_text(json.dumps(record | {"format": 2}))
    assert "newer release" in cli("prune", "--prefix", root, status=1).stderr


def test_an_install_goes_on_around_what_an_uninstall_left(cli, root, two):
    (root / "current/lib/mine").write_text("results")
    cli("uninstall", "--prefix", root)
    assert cli.json("install", two.file, "--prefix", root)["generation"] == 2
    assert (root / "generations/1/lib/mine").read_text() == "results"


@pytest.mark.parametrize("command", [("prune", "--keep", "0"), ("uninstall",)])
def test_what_is_not_ours_is_kept_and_named(cli, root, two, command):
    cli("install", two.file, "--prefix", root)
    old = root / "generations/1"
    (old / "lib/data").write_text("edited")
    (old / "empty").mkdir()
    elsewhere = shutil.move(old / "doc", cli.folder / "manuals")
    (old / "doc").symlink_to(elsewhere)
    shutil.copytree(root / "generations/2", root / "generations/7", symlinks=True)
    copy = snapshot(root / "generations/7")
    done = cli(*command, "--prefix", root, "--json")
    theirs = {old / "lib/data", old / "empty", old / "doc"}
    assert set(old.rglob("*")) == theirs | {old / "lib"} and (elsewhere / "manual").exists()
    assert set(map(str, theirs)) <= set(json.loads(done.stdout)["left"])
    assert "generations/1/lib/data" in done.stderr and snapshot(root / "generations/7") == copy


def test_an_admins_modules_links_and_folder_stay(cli, one, two):
    (root := cli.folder / "p").mkdir()
    cli("install", one.file, "--prefix", root)
    theirs = {
        "modulefiles/acme/.modulerc": b"#%Module\n# the site's\n",
        "modulefiles/acme/1.1.0": b"#%Module\n",
        "modulefiles/acme/stable": Link("1.0.0"),
    }
    standins.write_folder(root, theirs)
    assert ".modulerc is not sdkpack's" in cli("install", two.file, "--prefix", root).stderr
    cli("uninstall", "--prefix", root)
    assert snapshot(root).keys() == theirs.keys()
    cli("install", one.file, "--prefix", root)
    shutil.rmtree(root / "modulefiles")
    cli("uninstall", "--prefix", root)
    assert os.listdir(root) == []


def test_a_copy_that_followed_links_is_kept_aside(cli, root, one):
    run("cp", "-rL", root, copy := cli.folder / "copy")
    assert "current.changed-1" in cli("install", one.file, "--prefix", copy).stderr
    cli("verify", copy)
    assert (copy / "current.changed-1/lib/data").exists()
    assert (copy / "modulefiles/acme/1.0.0").resolve().is_relative_to(copy / "generations/1")


def test_a_copy_with_no_links_and_no_hidden_files_keeps_its_components(cli, one, two):
    cli("install", one.file, "--prefix", "p", "--components", "libs")
    run("rsync", "-r", "--exclude=.*", "p/", "copy", cwd=cli.folder)
    assert "a signer must be required again" in cli("install", two.file, "--prefix", "copy").stderr
    assert not (cli.folder / "copy/current/bin").exists()


def test_a_signer_stays_required_when_its_file_is_lost(cli, root, two):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", cli.folder / "key")
    cli("trust", "key.pub", "--prefix", root)
    (root / ".sdkpack/allowed_signers").unlink()
    assert "allowed_signers" in cli("verify", root, status=3).stdout
    assert "no signature" in cli("install", two.file, "--prefix", root, status=3).stderr
    cli("prune", "--prefix", root)
    cli("verify", root)


def test_the_last_sound_generation_is_not_pruned(cli, root, two):
    cli("install", two.file, "--prefix", root)
    shutil.rmtree(root / "generations/2")
    assert "roll back" in cli("prune", "--keep", "0", "--prefix", root, status=3).stderr
    cli("rollback", "--prefix", root)
    cli("verify", root)


def test_the_first_bundle_mends_sdkctl_of_a_patched_prefix(cli, root, one, two):
    cli("diff", one.file, two.file, "-o", "patch")
    cli("install", "patch", "--prefix", root)
    HARM["no Python"](root)
    assert cli.json("verify", root, "--repair", one.file)["generation"] == 2
    cli("verify", root)


def test_what_programs_leave_blocks_nothing(cli, one):
    root = standins.write_folder(cli.folder / "p", {".DS_Store": b"", "lost+found/#12": b""})
    cli("install", one.file, "--prefix", root)
    left = {"lib/__pycache__/a.pyc": b"", "lib/.nfs000000000123": b"", "doc/manual~": b""}
    standins.write_folder(root / "generations/1", left)
    assert cli.json("verify", root)["leftovers"] == sorted(left)
    assert not cli.json("verify", root, "--repair", one.file)["changed"]
    cli("uninstall", "--prefix", root)
    assert snapshot(root / "generations/1").keys() == left.keys()


def test_a_failed_clean_up_is_a_warning_and_finishes_later(cli, one, two):
    cli.folder.chmod(0o777)
    root = cli.folder / "p"

    def as_admin(*arguments):
        return cli(*arguments, "--prefix", root, prefix=as_user(60001))

    for release in (one, two):
        as_admin("install", release.file)
    (root / "generations/1/lib").chmod(0o555)
    assert "Permission denied" in as_admin("prune", "--keep", "0").stderr
    as_admin("install", one.file)
    as_admin("rollback")
    assert "could not be removed" in as_admin("uninstall").stderr
    assert (root / "bin/sdkctl").exists()
    (root / "generations/1/lib").chmod(0o755)
    as_admin("uninstall")
    assert not root.exists()


def test_a_damaged_manifest_is_known_from_its_repaired_twin(cli, root, one):
    (root / "current/sdkpack-manifest.json").write_text("damaged")
    assert cli.json("install", one.file, "--prefix", root)["action"] == "repair"
    assert "cannot be used" in cli("rollback", "--prefix", root, "--to", "1", status=3).stderr
    cli("prune", "--prefix", root)
    assert os.listdir(root / "generations/1") == ["sdkpack-manifest.json"]


def test_a_full_disk_can_be_pruned(cli, one, two):
    script = """
        "$@" install "$ONE" --prefix disk/p && "$@" install "$TWO" --prefix disk/p || exit
        cat /dev/zero >disk/filler
        "$@" prune --keep 0 --prefix disk/p && "$@" verify disk/p
    """
    command = [*with_tmpfs(cli.folder / "disk", "size=2m"), "sh", "-c", script, "sh"]
    cli(prefix=command, env={"ONE": one.file, "TWO": two.file})
    assert "generations/1" not in (cli.folder / "disk.left").read_text()


def test_patches_to_components_that_are_not_installed_keep_the_chain(cli, bundler, one):
    second = Release(bundler, "second", "1.0.0", {"bin/acmecc": b"2"})
    third = Release(bundler, "third", "1.0.0", {"bin/acmecc": b"2", "lib/data": b"3"})
    cli("diff", one.file, second.file, "-o", "a")
    cli("diff", second.file, third.file, "-o", "b")
    cli("install", one.file, "--prefix", "p", "--components", "libs")
    assert not cli.json("install", "a", "--prefix", "p")["changed"]
    wider = cli("install", "b", "--prefix", "p", "--components", "all", status=3)
    assert "which is not installed here" in wider.stderr
    cli("install", "b", "--prefix", "p")
    assert (cli.folder / "p/current/lib/data").read_text() == "3"


def test_a_patch_does_not_mind_changed_modes(cli, root, one, two):
    cli("diff", one.file, two.file, "-o", "patch")
    run("chmod", "-R", "g+w", root)
    cli("install", "patch", "--prefix", root)
    cli("verify", root)


def test_a_choice_that_cannot_be_met_is_said_and_remembered(cli, bundler, one, two):
    lacking = Release(bundler, "lacking", "1.0.5", {"doc/manual": None})
    cli("install", one.file, "--prefix", "p", "--components", "docs")
    assert "--components" in cli("install", lacking.file, "--prefix", "p", status=2).stderr
    cli("install", one.file, "--prefix", "p", "--components", "docs,libs")
    assert "lacks docs" in cli("install", lacking.file, "--prefix", "p").stderr
    (cli.folder / "p" / RECORDS[0]).unlink()
    cli("install", two.file, "--prefix", "p")
    assert (cli.folder / "p/current/doc").exists() and not (cli.folder / "p/current/bin").exists()
    assert "again: docs" in cli("rollback", "--prefix", "p", "--to", "1").stderr


HARM = {
    "no Python": lambda root: next(root.glob(".sdkpack/runtime-*/bin/python")).unlink(),
    "Python is no program": lambda root: next(root.glob(".sdkpack/*/bin/python")).chmod(0o644),
    "a cut module": lambda root: os.truncate(next(root.glob(".sdkpack/*/lib/*/argparse.pyc")), 99),
    "no command": lambda root: next(root.glob(".sdkpack/*/lib/*/*/*/lifecycle.py")).unlink(),
    "a cut Python": lambda root: os.truncate(next(root.glob(".sdkpack/*/bin/python")), 100_000),
    "no library": lambda root: shutil.rmtree(next(root.glob(".sdkpack/*/lib/python3*"))),
    "no runtime": lambda root: shutil.rmtree(next(root.glob(".sdkpack/runtime-*"))),
}


@pytest.mark.parametrize("harm", HARM)
def test_a_damaged_runtime_names_the_way_back(cli, made, harm):
    sh(made.file, "--prefix", root := cli.folder / "p")
    HARM[harm](root)
    assert "sh BUNDLE --prefix" in sdkctl(root, "status", status=3).stderr
    assert ".sdkpack/runtime-" in cli("verify", root, status=3).stdout
    assert json.loads(sh(made.file, "--prefix", root, "--json").stdout)["changed"]
    sdkctl(root, "verify")


def test_repair_mends_sdkctl_and_the_tree_together(cli, made):
    sh(made.file, "--prefix", root := cli.folder / "p")
    cli("diff", made.manifest, made.file, "-o", "patch")
    os.truncate(root / "bin/sdkctl", 0)
    (root / "current/bin/nvcc").unlink()
    assert "no sound bin/sdkctl" in sh(cli.folder / "patch", "--prefix", root, status=3).stderr
    sh(made.file, "--prefix", root, "--repair")
    assert installed(root) == made.tree and "as they should be" in sdkctl(root, "verify").stdout
    HARM["no Python"](root)
    assert "whole bundle" in cli("verify", root, "--repair", "patch", status=3).stderr


def test_files_have_the_time_of_their_install_and_rsync_sees_a_change(cli, root, two):
    files = [path for path in root.rglob("*") if path.is_file()]
    assert min(min(p.stat().st_atime, p.stat().st_mtime) for p in files) > time.time() - 3600
    for path in files:
        os.utime(path, (time.time() - 60,) * 2)
    run("rsync", "-a", f"{root}/current/", cli.folder / "node")
    cli("install", two.file, "--prefix", root)
    sent = run("rsync", "-ai", f"{root}/current/", cli.folder / "node").stdout
    assert (cli.folder / "node/lib/data").read_text() == "DATA\n" and "er/same" not in sent


def test_a_prefix_that_was_copied_without_its_times_is_not_called_changed(cli, root, one):
    os.utime(root / "current/lib/data", (time.time() + 60,) * 2)
    assert api.install(one.file, root).warnings == []
    (root / "current/lib/data").write_text("atad\n")
    os.utime(root / "current/lib/data", (time.time() + 60,) * 2)
    assert "lib/data" in api.install(one.file, root).warnings[0]


def test_a_path_a_thousand_folders_deep_can_be_removed(cli, bundler):
    deep = Release(bundler, "deep", "1.0.0", {"lib/" + "d/" * 1010 + "f": b"x"})
    cli("install", deep.file, "--prefix", "p")
    cli("verify", "p")
    cli("uninstall", "--prefix", "p")
    assert not (cli.folder / "p").exists()


def test_the_work_of_an_upgrade_is_linear_in_identical_files(cli, bundler):
    def calls(count):
        files = {f"lib/{number}": b"" for number in range(count)}
        old, new = (Release(bundler, f"{count}-{v}", v, files) for v in ("1.0.0", "1.1.0"))
        api.install(old.file, cli.folder / str(count))
        with cProfile.Profile() as profile:
            assert api.install(new.file, cli.folder / str(count), dry_run=True).shared_files > count
        return sum(row.callcount for row in profile.getstats())

    assert calls(1200) < 4 * calls(300)


def test_an_edited_runtime_file_outlasts_a_second_uninstall(cli, root):
    (module := next(root.glob(".sdkpack/runtime-*/lib/*/os.pyc"))).write_text("edited")
    for _ in range(2):
        assert cli.json("uninstall", "--prefix", root)["left"] == [str(module)]
