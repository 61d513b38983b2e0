"""What users ask for and type: options, settings, tables, recipes and locks."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import standins
from support.programs import REPOSITORY

from sdkpack import api


def planned(cli, *arguments, **options):
    plan = cli.json(*arguments, "--dry-run", **options)
    return {component["name"]: component for component in plan["components"]}


def test_dry_run_shows_the_plan_and_touches_nothing(cli):
    file = cli.json("show", "CU118")["files"]["installer"][0]
    text = cli("--sdk", "cu118", "--dry-run").stdout
    assert all(str(file[fact]) in text for fact in ("url", "sha256", "size"))
    text = cli("--sdk", "cu130", "--source", "wheels", "--dry-run", "-v").stdout
    assert "resolved by name" in text and "Cache key" in text
    assert not list(cli.folder.iterdir())


def test_show_and_list_are_readable(cli):
    assert "cuda-12.8.1" in cli("list", "-v").stdout
    text = cli("show", "cuda-13.0", "--platform", "linux-aarch64", "-v").stdout
    assert "580 or newer" in text and "_sbsa.run" in text and "nvjitlink" in text


def test_several_sdks_and_platforms(cli):
    targets = ("--platform", "linux-64", "--platform", "Linux-aarch64")
    builds = cli.json("--sdk", "cu118", "--sdk", "CUDA-13.0.2", *targets, "--dry-run")["builds"]
    assert len({build["key"] for build in builds}) == 4


def test_names_bring_what_they_need_with_the_reason(cli):
    components = planned(cli, "--sdk", "cu118", "--components", "cudnn")
    assert components["cublas"]["reason"] == "needed by cudnn (opens it at run time)"
    assert "nvrtc" in components and "nvcc" not in components
    assert "cudnn" not in planned(cli, "--sdk", "cu118", "--components", "nvcc, CUBLAS")
    assert "nvjitlink" in planned(cli, "--sdk", "cu128", "--components", "cusparse")
    assert "nvjitlink" not in planned(cli, "--sdk", "cu118", "--components", "cusparse")


def test_with_and_without(cli):
    assert planned(cli, "--sdk", "cu118", "--with", "cudnn=8")["cudnn"]["version"] == "8.9.7.29"
    assert (
        not {"cublas", "cudnn", "cusolver"}
        & planned(cli, "--sdk", "cu118", "--without", "cublas").keys()
    )
    mixed = planned(cli, "--sdk", "cu118", "--components", "runtime", "--with", "nvcc")
    assert mixed["cudart"]["development"] and not mixed["cublas"]["development"]


def test_only_the_needed_wheels_are_fetched(cli):
    plan = cli.json("--sdk", "cu130", "--source", "wheels", "--components", "nvrtc", "--dry-run")
    assert [file["input"] for file in plan["files"]] == ["cuda-nvrtc"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "--sdk"),
        ("biuld", "Did you mean build?"),
        ("--sdk cu181", "Did you mean cu1"),
        ("--sdk cu118 --sdk cu999", "unknown SDK 'cu999'"),
        ("--sdk cu118 --components cubals", "Did you mean cublas?"),
        ("--sdk cu118 --without cudn", "Did you mean cudnn?"),
        ("--sdk cu118 --components nvjitlink", "has no nvjitlink"),
        ("--sdk cu118 --components nvcc --source wheels", "has no nvcc"),
        ("--sdk cu118 --components cudnn --without cublas", "needed by cudnn"),
        ("--sdk cu118 --with cudnn --without cudnn", "both"),
        ("--sdk cu118 --with cublas=11", "version of the SDK"),
        ("--sdk cu130 --with cudnn=9.10", "cudnn 9.10.2.21 with cuda-11.0.1 to cuda-12.9.2"),
        ("--sdk cu130 --platform linux-ppc64le", "linux-aarch64"),
        ("--sdk cu118 --platform linux64", "Did you mean linux-64?"),
        ("--sdk cu118 --source wheel", "Did you mean wheels?"),
        ("--sdk cu118 --source wheels --installer .", "--installer cannot"),
        ("--sdk cu118 --installer nothing.run", "does not exist"),
        ("--sdk cu118 --format tarr", "Did you mean tar?"),
        ("--sdk cu118 --compression max", "balanced"),
        ("--sdk cu118 --chip 910b", "--chip"),
        ("--sdk cu118 --jobs 0", "jobs"),
        ("--sdk cu118 --build-number -1", "build number"),
        ("--sdk cu118 --mirror nonsense", "FROM=TO"),
        ("--sdk cu118 --frobnicate", "--frobnicate"),
        ("verify nowhere", "nowhere"),
        ("env .", "holds no sdkpack-manifest.json"),
    ],
)
def test_wrong_usage(cli, arguments, expected):
    assert expected in cli.refuses(2, *arguments.split())


def test_a_failure_is_json_on_request_and_a_traceback_only_on_request(cli):
    assert cli.json("--sdk", "nope", status=2)["exit_status"] == 2
    assert "Traceback" in cli.start("--sdk", "nope", "--debug").communicate()[1]


def test_flags_win_over_variables_and_variables_over_the_file(cli):
    (cli.folder / "sdkpack.toml").write_text('cache = "from-file"\n')
    env = {"SDKPACK_CONFIG": None, "SDKPACK_CACHE": None}
    assert cli("cache", "dir", env=env).stdout.strip() == str(cli.folder / "from-file")
    env["SDKPACK_CACHE"] = "from-variable"
    assert "from-variable" in cli("cache", "dir", env=env).stdout
    assert "from-flag" in cli("cache", "dir", "--cache", "from-flag", env=env).stdout
    assert "SDKPACK_OFFLINE" in cli.refuses(2, "list", env={"SDKPACK_OFFLINE": "perhaps"})


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_files_saved_another_way_mean_the_same(cli, vendor, how):
    recipe = Path(shutil.copy(REPOSITORY / "recipes/cuda.toml", cli.folder / "cuda.toml"))
    config = (
        standins.write_folder(cli.folder / "etc", {"s.toml": b'recipes = ".."\noffline = false\n'})
        / "s.toml"
    )
    lock = Path(cli.json("fetch", "--sdk", "cu118")["lock"])
    key = cli.json("--sdk", "cu118", "--dry-run")["key"]
    table, sha256 = cli.folder / "meta/cuda/11.8.0.toml", standins.sha256(vendor.runfile)
    for path in (recipe, config, lock, table):
        path.write_bytes(SAVED_AS[how](path.read_text().replace(sha256, sha256.upper())))
    assert cli.json("--sdk", "cu118", "--dry-run", "--config", config)["key"] == key
    assert cli.json("--lock", lock, "--dry-run")["key"] == key


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"sha256": "abc"}, "files[0].sha256"),
        ({"size": "large"}, "files[0].size"),
        ({"sise": 1}, "sise"),
        ({"platform": "amiga"}, "`platform`"),
        ({"url": "http://me:hunter2@127.0.0.1/a.run"}, "files[0].url"),
        ({"filename": "../a.run"}, "files[0].filename"),
    ],
)
def test_a_bad_table_names_the_file_and_the_field(cli, vendor, change, expected):
    vendor.pin_toolkit(**change)
    message = cli.refuses(2, "--sdk", "cu118")
    assert "meta/cuda/11.8.0.toml" in message and expected in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('component = "nvvp"', 'component = "nvpp"', "parts["),
        ('profile = "runtime"', 'profile = "small"', "components.cudart.profile"),
        ("CUDA_HOME =", '"A;B" =', "layout.environment"),
        ("pattern = '", "pattern = '(", "publishing.installers[0]"),
        ("[platforms]", "[platforms", "line"),
        ("format = 1", "", "`format`"),
        ("format = 1", "format = 1\nx = " + "[" * 5000, "TOML"),
    ],
    ids=range(7),
)
def test_a_bad_recipe_names_the_file_and_the_field(cli, old, new, expected):
    text = (REPOSITORY / "recipes/cuda.toml").read_text()
    (cli.folder / "mine.toml").write_text(text.replace(old, new, 1))
    message = cli.refuses(2, "--sdk", "cu118", "--recipes", cli.folder)
    assert "mine.toml" in message and expected in message


def test_files_from_a_newer_release_are_refused(cli, local):
    tree = cli.tree(*local)
    (lock,) = cli.dist.glob("*.lock.json")
    for path in (lock, tree / "sdkpack-manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    standins.write_folder(cli.folder, {"m/cuda/11.8.0.toml": b"format = 99", "c/format": b"99"})
    for arguments in (
        ["--lock", lock],
        ["verify", tree],
        ["list", "--meta", "m"],
        ["list", "--config", "m/cuda/11.8.0.toml"],
        ["cache", "--cache", "c"],
    ):
        assert "newer release" in cli(*arguments, status=1).stderr


def test_a_lock_outlives_its_tables_and_recipe(cli, vendor):
    first = cli.json("--sdk", "cu118", "--compression", "fast", "--build-number", "3")
    (cli.folder / "cuda.toml").write_text("not even TOML")
    env = {"SDKPACK_META": None, "SDKPACK_RECIPES": cli.folder}
    again = cli.json("--lock", first["lock"], "--out", "again", "--cache", "empty", env=env)
    assert [a["sha256"] for a in again["artifacts"]] == [a["sha256"] for a in first["artifacts"]]
    assert "--components" in cli("--lock", first["lock"], "--components", "all", status=2).stderr


def test_the_api_does_what_the_command_does(cli, local, runfile, cudnn_archive, capfd):
    request = api.Request(
        sdk="cu118",
        installers=[runfile, cudnn_archive],
        allow_unpinned=True,
        out=cli.folder / "api",
    )
    settings = api.Settings(cache=cli.cache, offline=True)
    build = api.build(request, settings)
    assert [a.sha256 for a in build.artifacts] == [
        a["sha256"] for a in cli.json(*local)["artifacts"]
    ]
    assert api.verify(build.channel).ok
    with pytest.raises(api.UsageError, match="unknown SDK"):
        api.build(api.Request(sdk="nope"), settings)
    assert capfd.readouterr() == ("", "")


def test_text_that_the_locale_lacks_is_escaped(cli, local):
    done = cli(
        *local, "--format", "tar", "--out", "\u8f93\u51fa", env={"PYTHONIOENCODING": "ascii"}
    )
    assert r"\u8f93\u51fa" in done.stdout


def test_what_a_shell_reads_keeps_the_bytes_of_a_path(cli, local):
    folder = cli.folder / os.fsdecode(b"caf\xe9")
    tree = cli.tree(*local).rename(folder)

    def printed(*arguments):
        env = {name: value for name, value in cli.env.items() if value is not None}
        env |= {"LC_ALL": "C.UTF-8"}
        return subprocess.check_output([*cli.command, *arguments], env=env)

    assert printed("cache", "dir", "--cache", folder) == os.fsencode(folder) + b"\n"
    assert os.fsencode(tree) in printed("env", tree)
    assert b"caf\\udce9" in printed("verify", tree)
