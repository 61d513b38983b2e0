"""`catalog`, site recipes and plugins."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import standins
from support.programs import REPOSITORY, run

from sdkpack import api
from sdkpack.catalog.nvidia import from_manifest, parse_redist
from sdkpack.pipeline.site import Site


def test_every_real_manifest_parses_and_agrees_with_the_tables(samples):
    catalog, paths = Site(api.Settings()).catalog, sorted(samples.glob("nvidia/redist/*/*.json"))
    assert len(paths) > 100
    for path in paths:
        found = from_manifest(parse_redist(path.read_bytes(), path.name), "", "", catalog)
        assert found.product == path.parent.name and found.files
        known = {
            (f.url, f.sha256, f.size) for f in catalog.table(found.product, found.version).files
        }
        assert {(file.url, file.sha256, file.size) for file in found.files} <= known, path
        assert not [file for file in found.files if "driver" in file.input]


def manifest(sha256="a" * 64, **more):
    record = {"relative_path": "cuda_cudart/x.tar.xz", "sha256": sha256, "size": "5"}
    platforms = {"linux-sbsa": record, "linux-aarch64": record | {"sha256": "f" * 64}}
    parts = {name: {"version": "14.0.1", **platforms} for name in ("cuda_cudart", "nvidia_driver")}
    return json.dumps({"release_label": "14.0.0", **parts, **more})


def test_catalog_adds_a_release_and_never_repins_silently(cli):
    (given := cli.folder / "m.json").write_text(manifest(), "utf-16")
    assert "--meta" in cli("catalog", given, status=2).stderr
    assert "+sha256" in cli("catalog", given, "--meta", "m", "--dry-run").stdout
    assert not (cli.folder / "m").exists()
    table = Path(cli.json("catalog", given, "--meta", "m")["table"])
    plan = cli.json(
        "--sdk",
        "cu140",
        "--platform",
        "linux-aarch64",
        "--meta",
        "m",
        "--components",
        "runtime",
        "--dry-run",
    )
    assert [file["sha256"] for file in plan["files"]] == ["a" * 64]
    table.write_text(before := f"# reviewed\n{table.read_text()}")
    assert "nothing changed" in cli("catalog", given, "--meta", "m").stdout
    given.write_text(manifest("b" * 64))
    message = cli("catalog", given, "--meta", "m", status=3).stderr
    assert "a" * 64 in message and "b" * 64 in message and table.read_text() == before
    cli("catalog", given, "--meta", "m", "--repin")
    assert table.read_text() == before.replace("a" * 64, "b" * 64)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "{}",
        manifest("xyz"),
        manifest(release_label="../x"),
        manifest(x={"a": {"b": 1}}),
        '{"a":' * 9999,
    ],
    ids=range(6),
)
def test_catalog_refuses_a_bad_manifest(cli, text):
    (cli.folder / "m.json").write_text(text)
    cli.refuses(2, "catalog", "m.json", "--meta", "m")
    assert not (cli.folder / "m").exists()


def test_catalog_adds_an_installer(cli, runfile):
    assert "--sdk" in cli("catalog", runfile, "--meta", "m", status=2).stderr
    shutil.copy(runfile, cli.folder / "cuda_11.8.0_520.61.05_linux.run")
    cli("catalog", "cuda_11.8.0_520.61.05_linux.run", "--meta", "m", status=3)
    named = Path(shutil.copy(runfile, cli.folder / "cuda_11.8.7_520.99_linux.run"))
    cli("catalog", named, "--meta", "m")
    result = cli.json(
        "--installer", runfile, "--meta", "m", "--without", "cudnn", "--format", "tar"
    )
    assert result["version"] == "11.8.7"


def test_catalog_fetches_a_pinned_manifest_and_checks_it(cli, new_server):
    assert "sdkpack catalog" in cli.refuses(2, "--sdk", "cuda-13.1.0", "--source", "redist")
    (server := new_server()).files["redistrib_13.1.0.json"] = manifest().encode()
    options = (
        "catalog",
        "--sdk",
        "cuda-13.1.0",
        "--meta",
        "m",
        "--mirror",
        f"https://={server.url}/",
    )
    assert "altered" in cli.refuses(3, *options)
    pin = f'sha256 = "{standins.sha256(manifest().encode())}"'
    table = f'format = 1\n[manifest]\nurl = "https://vendor.invalid/redistrib_13.1.0.json"\n{pin}\n'
    standins.write_folder(cli.folder, {"m/cuda/13.1.0.toml": table.encode()})
    assert cli.json(*options)["added"] == ["x.tar.xz"]


def test_the_manuals_new_sdk(cli):
    page = (REPOSITORY / "docs/extending.md").read_text()
    blocks = dict(re.findall(r"(?s)```toml\n# (\S+)\n(.*?)```", page))
    assert len(blocks) == 2 and sum(text.count("\n") for text in blocks.values()) < 40
    standins.write_folder(cli.folder, {name: text.encode() for name, text in blocks.items()})
    files = {
        "bin/acc": standins.program("acc"),
        "lib/libacme.so.1": standins.library("libacme.so.1"),
    }
    files |= {"doc/a.html": b"", "LICENSE": b"terms"}
    archive = standins.make_tar(
        cli.folder / "a.tgz", {f"acme-1.2/{n}": i for n, i in files.items()}, "gz"
    )
    site = ("--meta", "meta", "--recipes", "recipes", "--allow-unpinned")
    tree = cli.tree("--sdk", "acme-1.2", *site, "--installer", archive)
    assert cli("run", tree, "--", "acc").stdout == "acc\n"
    assert (tree / "lib/libacme.so").exists() and not (tree / "doc").exists()


def install(cli, project):
    target = cli.folder / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, project)
    cli.env["PYTHONPATH"] += f":{target}"
    return target


@pytest.fixture
def plugin(cli):
    return install(cli, shutil.copytree(REPOSITORY / "examples/plugin", cli.folder / "plugin"))


def test_the_example_plugin_adds_an_sdk_a_source_a_container_and_a_format(cli, plugin):
    listed = cli.json("plugins")["plugins"]
    assert {p["group"] for p in listed if p["package"].startswith("sdkpack-example")} == {
        *("extractors", "sources", "emitters", "tables", "recipes")
    }
    assert not any(p["problem"] for p in listed)
    standins.write_folder(cli.folder, {"drop/hello": standins.program("hello")})
    run("ar", "rc", "hello-1.0.a", "hello", cwd=cli.folder / "drop")
    options = ("--sdk", "hello-1.0", "--allow-unpinned", "--format", "tree,sums")
    tree, sums = cli.json(*options, env={"EXAMPLE_DROP": cli.folder / "drop"})["artifacts"]
    assert "bin/hello: OK" in run("sha256sum", "-c", sums["path"], cwd=tree["path"]).stdout


def test_a_broken_plugin_is_reported_and_skipped(cli, plugin, local):
    (plugin / "sdkpack_example/archives.py").write_text("import no_such_module")
    assert "no_such_module" in cli("plugins").stdout
    assert "going on without it" in cli(*local, "--format", "tar").stderr


def test_a_name_that_two_plugins_claim(cli, plugin, local):
    (points,) = plugin.glob("*.dist-info/entry_points.txt")
    points.write_text(points.read_text().replace("\nar =", "\ntar ="))
    assert "claimed by sdkpack" in cli("plugins", status=1).stdout
    assert "sdkpack-example" in cli.refuses(1, *local)
