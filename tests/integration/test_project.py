"""The launcher, and sdkpack installed outside its checkout."""

import ast
import re
import shutil
import sys
import zipfile
from collections import defaultdict

import pytest
from support.programs import REPOSITORY, run

from sdkpack.shipped import shipped_files
from sdkpack.stages.emit.bundle.runtime import CARRIED_PACKAGES

MAPPED = ("extractors/", "meta/", "recipes/")


def test_two_first_runs_at_once(cli, clone, local):
    cli.command = [sys.executable, str(clone / "build.py")]
    cli.env["PIP_USER"] = "true"  # the user's pip settings must not misplace the install
    finished = [cli.finish(process) for process in [cli.start(*local), cli.start("list")]]
    assert sum("Preparing" in done.stderr for done in finished) == 1
    assert cli.json(*local)["reused"]
    assert run("git", "status", "--short", cwd=clone).stdout == ""


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_outside_the_checkout(cli, clone, local, origin):
    requirement = f"git+{clone.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", cli.folder / "wheels", cwd=clone)
        (requirement,) = (cli.folder / "wheels").glob("*.whl")
        tracked = run("git", "ls-files", cwd=clone).stdout.splitlines()
        sources = [
            name
            for name in tracked
            if name.startswith(("src/", *MAPPED)) and not (clone / name).is_symlink()
        ]
        packed = [
            name for name in zipfile.ZipFile(requirement).namelist() if ".dist-info/" not in name
        ]
        assert sorted(packed) == sorted(
            "sdkpack/" + name.removeprefix("src/sdkpack/") for name in sources
        )
    run(sys.executable, "-m", "venv", cli.folder / "venv")
    run(cli.folder / "venv/bin/pip", "install", requirement)
    shutil.rmtree(clone)
    cli.command = [str(cli.folder / "venv/bin/sdkpack")]
    assert cli.json("verify", cli.json(*local)["channel"])["ok"]
    assert cli.json("--sdk", "cu118", "--components", "nvtx")["source"] == "wheels"


def test_what_a_bundle_carries_imports_only_the_standard_library():
    allowed = {*sys.stdlib_module_names, "sdkpack", "backports", "compression", "_typeshed"}
    source = REPOSITORY / "src/sdkpack"
    for path in (path for name in CARRIED_PACKAGES for path in (source / name).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None) or node.names[0].name
                assert module.partition(".")[0] in allowed, path


def test_old_pythons_can_parse_the_launcher():
    assert ast.parse((REPOSITORY / "build.py").read_text(), feature_version=(3, 6)).body


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for name, path in shipped_files().items():
        if path.suffix == ".py":
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef):
                    places[node.name.lstrip("_")].append(name)
    assert len(places) > 100
    assert {name: files for name, files in places.items() if len(files) > 1} == {}


def test_the_manual_names_only_source_files_that_exist():
    text = (REPOSITORY / "docs/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+/\w+\.(?:py|sh))`", text))
    assert len(named) > 20
    assert named - shipped_files().keys() == set()
