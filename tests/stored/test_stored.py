"""What users stored must open in every later release. Never change the numbered folders.

Each is one format version, made by sdkpack from a made-up SDK. To keep them small, the
bundle's Python is a placeholder, and the host's list of libraries is cut short.
"""

import os
import shutil
import zipfile
from importlib import import_module
from pathlib import Path

import pytest
from support.bundles import snapshot
from support.programs import need, run
from support.windows import powershell

STORED = Path(__file__).parent


@pytest.fixture(params=sorted(path.name for path in STORED.glob("[0-9]*")))
def site(request, cli):
    shutil.copytree(STORED / request.param, cli.folder, dirs_exist_ok=True)
    cli.env |= {"SDKPACK_CONFIG": None, "SDKPACK_CACHE": None}
    return cli


def compiler_in(site, prefix):
    assert site.json("verify", prefix)["ok"]
    return site("run", prefix, "--", "acmec").stdout.strip()


def test_settings_tables_recipe_and_cache(site):
    assert [build["version"] for build in site.json()["builds"]] == ["1.2.0", "1.2.1"]
    site("publish", "dist", "--to", "share")
    assert site.json("verify", "share")["ok"]


def test_a_lock_gives_the_files_of_its_bundle(site):
    for name in ("meta", "recipes", "sdkpack.toml"):
        run("rm", "-r", site.folder / name)
    tree = site.tree("--lock", "lock.json", "--cache", "cache", "--offline")
    site("install", "bundle.sh", "--prefix", "p")
    ours, stored = snapshot(tree), snapshot((site.folder / "p/current").resolve())
    for_other_shells = {f"{de}activate.{x}" for de in ("", "de") for x in ("csh", "fish", "ps1")}
    assert ours.keys() == stored.keys() | for_other_shells
    assert ours["lib/libacme.so.1"] == stored["lib/libacme.so.1"]


def test_a_bundle_its_patch_and_its_manifest(site):
    site("install", "bundle.sh", "--prefix", "p")
    assert compiler_in(site, "p") == "acmec 1.2.0"
    site("install", "patch.sh", "--prefix", "p")
    assert compiler_in(site, "p") == "acmec 1.2.1"
    site("diff", "manifest.json", "bundle.sh", "-o", "new.sh")
    site("publish", "bundle.sh", "--to", "share")


def test_signed_volumes(site):
    need("ssh-keygen")
    volume, key = "volumes/acme.002-of-002.sh", "volumes/site.pub"
    site("install", volume, "--prefix", "p", "--require-signer", key)
    assert compiler_in(site, "p") == "acmec 1.2.0"
    assert "no signature" in site("install", "bundle.sh", "--prefix", "p", status=3).stderr


def test_a_windows_bundle_and_an_upgrade_of_its_prefix(site):
    def install(bundle, folder):
        assert site.json("verify", bundle)["ok"]
        zipfile.ZipFile(bundle).extractall(folder)
        powershell(folder / "install.ps1", "-Prefix", site.folder / "p")
        assert site.json("verify", "p")["ok"]
        return (site.folder / "p/current/bin/acmec").read_text()

    assert "1.2.0" in install(site.folder / "windows.bundle.zip", site.folder / "old")
    for path in (site.folder / "recipes/acme.toml", site.folder / "meta/acme/1.2.1.toml"):
        path.write_text(path.read_text().replace("linux-64", "win-64"))
    made = site.json("--sdk", "acme-1.2.1", "--platform", "win-64", "--format", "bundle")
    assert "1.2.1" in install(made["artifacts"][0]["path"], site.folder / "new")
    assert site.json("verify", "p/previous-1")["ok"]


def test_a_prefix(site):
    run("tar", "-xf", "prefix.tar.gz", cwd=site.folder)
    assert compiler_in(site, "prefix") == "acmec 1.2.1"
    site("rollback", "--prefix", "prefix")
    assert compiler_in(site, "prefix") == "acmec 1.2.0"
    assert len(site.json("status", "--prefix", "prefix")["history"]) == 3
    site("uninstall", "--prefix", "prefix")
    assert not (site.folder / "prefix").exists()


def test_host_facts_benchmark_settings_and_results(site):
    assert site.json("doctor", "lock.json", "--host", "host.json")["host"] == "node1"
    site("install", "bundle.sh", "--prefix", "p")
    site("bench", "p", "--settings", "bench.toml", "--out", "results")
    site("report", "results")
    assert "node1" in (site.folder / "report.html").read_text()


def test_the_public_python_names(site):
    for line in (site.folder / "public-names.txt").read_text().split():
        module, _, name = line.rpartition(".")
        assert name in import_module(module).__all__ and hasattr(import_module(module), name)


def test_a_prefix_with_a_spare_record_a_listed_runtime_and_an_admins_folder(cli):
    run("tar", "-xf", STORED / "prefix-0.2.tar.gz", cwd=cli.folder)
    root = cli.folder / "prefix"
    assert compiler_in(cli, root) == "acmec 1.2.1"
    (root / ".sdkpack/prefix.json").unlink()
    assert len(cli.json("status", "--prefix", root)["history"]) == 2
    python = next(root.glob(".sdkpack/runtime-*/bin/python"))
    python.write_text("changed")
    assert "bin/python" in cli("verify", root, status=3).stdout
    python.unlink()
    cli("uninstall", "--prefix", root)
    assert list(root.iterdir()) == []


def test_a_lock_with_vendor_manifests_reasons_and_a_general_rule(cli):
    folder = STORED / "lock-0.2"
    given = ["--lock", folder / "lock.json", "--installer", folder / "toolkit.tar.xz"]
    result = cli.json(*given, "--format", "tree")
    (comparison,) = result["vendor_manifests"]
    assert comparison["unmatched"] == ["builds/NEWS"]
    assert comparison["left_out"]["drivers and kernel modules belong to the host"] == 1
    tree = Path(result["artifacts"][0]["path"])
    assert (tree / "lib64/pkgconfig/cublas-11.pc").exists() and next(tree.rglob("new")).is_file()


def test_a_compact_bundle_its_chunk_index_and_a_patch_from_that(cli):
    folder = STORED / "compact-0.2"
    root = cli.folder / "p"
    cli("install", folder / "old.sh", "--prefix", root)
    table = (root / "current/lib/table").read_bytes()
    assert (root / "current/doc/table").read_bytes() == table + b"more"
    cli("install", folder / "patch.sh", "--prefix", root)
    assert (root / "current/lib/table").read_bytes() == table + b"new"
    assert cli.json("verify", root)["ok"]

    # Today's cuts must fall where the stored ones did.
    cli("rollback", "--prefix", root)
    cli("diff", folder / "old.manifest.json", folder / "new.sh", "-o", "again.sh")
    members = cli.json("inspect", "again.sh", "--files")["members"]
    assert 0 < sum(m["size"] for m in members if m["path"].startswith("packs/")) < 20_000
    cli("install", "again.sh", "--prefix", root)
    assert (root / "current/lib/table").read_bytes() == table + b"new"


def test_an_application_its_lock_its_table_of_frameworks_and_its_prefix(cli):
    """Its Python is a placeholder too, and so it has no bytecode."""
    shutil.copytree(STORED / "application-0.2", cli.folder, dirs_exist_ok=True)
    module = "current/app/lib/python3.12/site-packages/acme_ml.py"
    cli("install", "old.sh", "--prefix", "new")
    run("tar", "-xf", "prefix.tar.gz", cwd=cli.folder)
    for prefix in ("new", "prefix"):
        cli("install", "patch.sh", "--prefix", prefix)
        assert (cli.folder / prefix / module).read_text() == "VERSION = '1.1'"
        assert cli.json("verify", prefix)["ok"]
    plan = cli.json("--lock", "lock.json", "--dry-run")
    assert [item["name"] for item in plan["components"]] == ["base", "libs", "python", "app"]
    site = ("--meta", "meta", "--recipes", "recipes", "--dry-run")
    requirements = ("--for", "wheelhouse/requirements.txt")
    alone = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": None, "PIP_CONFIG_FILE": os.devnull}
    assert cli.json(*requirements, *site, env=alone)["version"] == "1.0.0"
