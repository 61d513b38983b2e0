"""The files that name an application, the indexes that serve it, and its wheelhouse."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import standins
from support.programs import run
from support.wheels import BINARY, Index, make_wheel, only_index
from uv import find_uv_bin

from sdkpack.stages.wheels.indexes import pip_settings

PROJECT = """[project]
name = "mine"
version = "1"
requires-python = ">=3.10"
dependencies = ["cupy-cuda12x", "Helper_Lib<2; sys_platform == 'linux'", "other; os_name == 'nt'"]
"""
USUAL = ["cupy-cuda12x==13.6.0", "helper-lib==1.0"]


@pytest.fixture(autouse=True)
def packages(index):
    index.add("cupy-cuda12x", "13.6.0", ['other; extra == "more"'], tag=BINARY)
    index.add("helper-lib", "1.0", files={"helper_lib.py": b"ANSWER = 42\n"})
    index.add("helper-lib", "2.0")
    index.add("other", "1.0")


def pinned(cli, path, *options, **keywords):
    files = cli.json("--app", path, "--format", "wheelhouse", "--dry-run", *options, **keywords)
    return [file["address"] for file in files["files"]]


def wheelhouse(cli, *arguments, **options):
    result = cli.json(*arguments, "--format", "wheelhouse", **options)
    return Path(result["artifacts"][0]["path"]), Path(result["lock"])


def uv(cli, *arguments):
    env = {k: v for k, v in cli.env.items() if v is not None}
    env["UV_DEFAULT_INDEX"] = env["PIP_INDEX_URL"]
    run(find_uv_bin(), *arguments, "--python", sys.executable, cwd=cli.folder, env=env)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_as_people_write_them(cli, index, encoding):
    allowed = standins.sha256(index.folder / "helper_lib-1.0-py3-none-any.whl")
    files = {
        "my requirements.txt": f"""# What it's for
--index-url={index.url}  # ours
--prefer-binary
-r "sub folder/base.txt"
CuPy_CUDA12x[More] >= 13 ; python_version >= "3.9"
absent ; sys_platform == "win32"
""",
        "sub folder/base.txt": f"""-c../limits.txt
helper.lib \\
    --hash=sha256:{"0" * 64} \\
    --hash sha256:{allowed.upper()}
""",
        "limits.txt": "helper-lib<2\nunused==1",
    }
    contents = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in files.items()}
    standins.write_folder(cli.folder, contents)
    found = pinned(cli, "my requirements.txt", env={"PIP_INDEX_URL": "http://127.0.0.1:9"})
    assert found == [*USUAL, "other==1.0"]


def test_a_project_and_its_locks_give_the_same_wheels(cli):
    (cli.folder / "pyproject.toml").write_text(PROJECT + "[tool.uv]\npackage = true\n")
    assert pinned(cli, "pyproject.toml") == USUAL
    assert pinned(cli, "pyproject.toml", "--platform", "linux-64", "--python", "3.10") == USUAL
    uv(cli, "lock")
    uv(cli, "export", "-o", "pylock.toml")
    for name in ("uv.lock", "pylock.toml", "."):
        assert pinned(cli, name) == USUAL
    (cli.folder / "pyproject.toml").write_text(
        PROJECT.replace('"cupy-cuda12x"', '"cupy-cuda12x>13.6"')
    )
    assert "does not meet cupy-cuda12x>13.6" in cli.refuses(2, "--app", "uv.lock")


def test_a_lock_is_fetched_from_the_users_index_when_its_own_is_gone(cli, index, new_server):
    (cli.folder / "pyproject.toml").write_text(PROJECT)
    uv(cli, "export", "--no-emit-project", "-o", "pylock.toml")
    mirror = Index(new_server(), index.folder)
    only_index(cli, mirror.url)
    wheelhouse(cli, "--app", "pylock.toml")
    assert index.downloads == [] and mirror.downloads == ["cupy_cuda12x", "helper_lib"]


def test_pip_installs_a_wheelhouse_and_its_environment_gives_the_same(cli, needing, closed_port):
    folder, _ = wheelhouse(cli, "--app", needing("cupy-cuda12x", "helper-lib<2"))
    moved = folder.rename(cli.folder / "far away")
    site = cli.folder / "env/lib/python3.12/site-packages"
    install = ("-m", "pip", "--isolated", "install", "--no-index", "--require-hashes")
    run(sys.executable, *install, "--target", site, "-r", moved / "requirements.txt")
    assert (site / "helper_lib.py").exists()
    assert pinned(cli, "env") == USUAL
    offline = {"PIP_INDEX_URL": closed_port}
    assert cli.json("--for", "env", "--dry-run", env=offline)["version"] == "12.9.1"


def test_wheels_are_chosen_for_the_target(cli, index, needing):
    for tag in ("cp310-cp310-manylinux_2_17_aarch64", "cp313-cp313-win_amd64"):
        index.add("cupy-cuda12x", "13.5.0", ["other; platform_machine == 'aarch64'"], tag=tag)
    arm = cli.json("--app", needing("cupy-cuda12x"), "--platform", "linux-aarch64", "--dry-run")
    names = [file["filename"] for file in arm["files"]]
    assert any(name.startswith("python-3.10.") for name in names)
    assert "other-1.0-py3-none-any.whl" in names
    assert pinned(cli, "requirements.txt", "--platform", "win-64") == ["cupy-cuda12x==13.5.0"]
    assert "no Python for win-64" in cli.refuses(
        2, "--app", "requirements.txt", "--platform=win-64"
    )


@pytest.mark.parametrize(
    ("tag", "way_on"),
    [
        ("cp312-cp312-manylinux_2_34_x86_64", "pass --glibc 2.34"),
        ("cp310-cp310-manylinux_2_17_x86_64", "pass --python 3.10"),
        ("cp312-cp312-win_amd64", "win_amd64"),
    ],
)
def test_no_wheel_for_the_target(cli, index, needing, tag, way_on):
    index.add("narrow", "1.0", tag=tag)
    message = cli.refuses(2, "--app", needing("cupy-cuda12x", "narrow"), "--python", "3.12")
    assert "narrow" in message and "Python 3.12 on linux-64 with glibc 2.28" in message
    assert way_on in message and index.downloads == []


def test_an_sdist_is_refused_by_name_and_never_built(cli, index, needing):
    code = f"open({str(cli.folder / 'ran')!r}, 'w')".encode()
    files = {"source-1.0/setup.py": code, "source-1.0/PKG-INFO": b"Name: source\nVersion: 1.0\n"}
    standins.make_tar(index.folder / "source-1.0.tar.gz", files, "gz")
    index.add("middle", "1.0", ["source"])
    message = cli.refuses(2, "--app", needing("cupy-cuda12x", "middle"), env={"UV_NO_BINARY": "1"})
    assert "no wheel of source fits, only an sdist" in message and "Build its wheel" in message
    (cli.folder / "uv.toml").write_text('[pip]\nno-binary = ["source"]\n')
    assert "tells uv to build" in cli.refuses(2, "--app", "requirements.txt")
    (cli.folder / "uv.toml").unlink()
    folder = standins.write_folder(cli.folder / "tree", {"setup.py": code})
    wheel = make_wheel(cli.folder, "outer", "1.0", [f"source @ {folder.as_uri()}"])
    assert "Build its wheel" in cli.refuses(2, "--app", wheel)
    assert not (cli.folder / "ran").exists()
    make_wheel(cli.folder / "built", "source", "1.0")
    assert "source==1.0" in pinned(cli, needing("cupy-cuda12x", "middle", "-f built"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("-e .", "editable requirement . cannot be pinned"),
        (".", "cannot be pinned"),
        ("x @ git+https://user:secret@git.example/x@main", "cannot be pinned"),
        ("https://files.example/x-1.0.tar.gz", "cannot be pinned"),
        ("--no-binary x", "asks to build x"),
        ("torch=2.1", "is not a requirement"),
        ("torch\u2013x==2", "en dash"),
        ("-r absent.txt", "there is no file"),
        ("-r https://files.example/r.txt", "may change"),
        ("--frobnicate 1", "--frobnicate is not an option"),
        ("other --hash=md5:00", "is not a SHA-256"),
        ("https://files.example/${TOKEN}/x.zip", "files.example/***/x.zip is not a wheel"),
        ("-i https://${UNSET_TOKEN}@index.example", "UNSET_TOKEN is not set"),
    ],
)
def test_a_bad_line_is_named_before_the_index_is_asked(cli, index, needing, line, cause):
    message = cli.refuses(2, "--for", needing("cupy-cuda12x", line), env={"TOKEN": "secret"})
    assert "requirements.txt, line 2" in message and cause in message and "secret" not in message
    assert index.server.requests == []


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("requirements.txt", "-r requirements.txt", "includes itself"),
        ("requirements.txt", "# nothing", "has no requirements"),
        ("setup.py", "", "cannot take requirements from"),
        ("pyproject.toml", "[project]\ndynamic = ['dependencies']", "lists no dependencies"),
        ("pyproject.toml", "[tool.poetry]", "has no [project] table"),
        ("pyproject.toml", f"{PROJECT}[tool.uv.sources]\nother.path = '..'", "is not a wheel"),
        ("pylock.toml", "lock-version = '1.0'\npackages = [1]", "not a valid lock"),
        ("pylock.toml", "<<<<<<< HEAD", "not valid TOML"),
    ],
)
def test_a_file_that_names_no_application(cli, name, text, cause):
    (cli.folder / name).write_text(text)
    message = cli.refuses(2, "--for", name)
    assert cause in message and name in message


@pytest.mark.parametrize("gives_hashes", [True, False])
def test_a_hash_in_the_requirements_must_hold(cli, index, needing, gives_hashes):
    index.gives_hashes = gives_hashes
    path = needing("cupy-cuda12x", f"other==1.0 --hash=sha256:{'0' * 64}")
    assert "other" in cli.refuses(3, "--app", path, "--format", "wheelhouse")
    _, lock = wheelhouse(cli, "--app", needing("cupy-cuda12x", "other"))
    hashes = {blob["sha256"] for blob in json.loads(lock.read_text())["blobs"]}
    assert standins.sha256(index.folder / "other-1.0-py3-none-any.whl") in hashes


@pytest.mark.parametrize("route", ["variable", "pip.conf", "uv.toml", "requirements", "url"])
def test_a_login_works_and_reaches_no_lock_log_or_cache(cli, index, needing, route, closed_port):
    index.login = ("builder", "s3cret-word")
    url = index.url.replace("://", "://builder:s3cret-word@")
    lines = ["cupy-cuda12x"]
    cli.env["PIP_INDEX_URL"] = None
    if route == "variable":
        cli.env["PIP_INDEX_URL"] = url
    elif route == "pip.conf":
        (cli.folder / "pip.conf").write_text(f"[global]\nindex-url = {url}\n")
        cli.env["PIP_CONFIG_FILE"] = str(cli.folder / "pip.conf")
        cli.env["PIP_EXTRA_INDEX_URL"] = cli.env["PIP_FIND_LINKS"] = "/nowhere"
    elif route == "uv.toml":
        table = f'[[index]]\nname = "our-site"\nurl = "{index.url}"\ndefault = true\n'
        (cli.folder / "uv.toml").write_text(table)
        cli.env |= {"UV_INDEX_OUR_SITE_USERNAME": "builder", "PIP_INDEX_URL": closed_port}
        cli.env["UV_INDEX_OUR_SITE_PASSWORD"] = "s3cret-word"
    elif route == "requirements":
        cli.env["TOKEN"] = "s3cret-word"
        lines.append("-i " + url.replace("s3cret-word", "${TOKEN}"))
    else:
        name = f"cupy_cuda12x-13.6.0-{BINARY}.whl"
        lines = ["--no-index", url.replace("/simple", f"/files/{name}")]
    done = cli("--app", needing(*lines), "--format", "wheelhouse", "--debug")
    assert index.downloads == ["cupy_cuda12x"]
    index.login = ("builder", "changed")
    shutil.rmtree(cli.folder / "uv-cache")
    failed = cli("--app", "requirements.txt", "--dry-run", "--json", status=None)
    assert "401" in failed.stderr and "s3cret" not in f"{done}{failed}"
    kept = (path for top in (cli.dist, cli.cache) for path in top.rglob("*") if path.is_file())
    assert not any(b"s3cret" in path.read_bytes() for path in kept)


def test_a_lock_builds_offline_and_from_another_index(cli, index, needing, new_server):
    first, lock = wheelhouse(cli, "--app", needing("cupy-cuda12x", "helper-lib"))
    assert index.server.address not in lock.read_text()
    listing = (first / "requirements.txt").read_text()

    def again(name, *options):
        folder, _ = wheelhouse(cli, "--lock", lock, "--out", name, *options)
        assert (folder / "requirements.txt").read_text() == listing

    again("offline", "--offline")
    mirror = Index(new_server(), index.folder)
    only_index(cli, mirror.url)
    again("mirror", "--cache", "second")
    assert mirror.downloads == ["cupy_cuda12x", "helper_lib"]
    (index.folder / "helper_lib-2.0-py3-none-any.whl").unlink()
    shutil.rmtree(cli.folder / "uv-cache")
    failed = cli("--lock", lock, "--cache", "third", status=1)
    assert "helper_lib-2.0" in failed.stderr and "no index" in failed.stderr
    again("folder", "--cache", "third", "--offline", "--mirror", f"index={first}")


def test_an_index_out_of_reach_is_named(cli, needing, closed_port):
    only_index(cli, closed_port)
    assert "cannot read the package index" in cli.refuses(1, "--for", needing("cupy-cuda12x"))
    assert "offline" in cli.refuses(1, "--for", "requirements.txt", "--offline")


def test_pips_settings_are_read_as_pip_reads_them(tmp_path, monkeypatch):
    files = {
        "shared/pip/pip.conf": b"[global]\nindex-url = https://a.example\ncert = /a\nproxy = p\n",
        "own/pip/pip.conf": b"[global]\nindex_url = https://b.example\nfind-links =\n /x\n /y\n",
    }
    standins.write_folder(tmp_path, files)
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "shared"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "own"))
    monkeypatch.setenv("PIP_CERT", "/b")
    for name in ("PIP_CONFIG_FILE", "PIP_INDEX_URL", "PIP_FIND_LINKS", "PIP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    ours = pip_settings()
    for option in ("index-url", "proxy"):
        assert (
            f"global.{option}={ours[option]!r}"
            in run(sys.executable, "-m", "pip", "config", "list").stdout
        )
    assert ours["cert"] == "/b" and ours["find-links"].split() == ["/x", "/y"]


def test_a_matrix_names_an_application_from_its_own_folder(cli):
    entry = b'[[matrix]]\napp = "wanted.txt"\npython = ["3.11", "3.13"]\n'
    standins.write_folder(
        cli.folder / "team", {"sdkpack.toml": entry, "wanted.txt": b"cupy-cuda12x"}
    )
    builds = cli.json("--config", "team/sdkpack.toml", "--dry-run")["builds"]
    pythons = [c["version"] for b in builds for c in b["components"] if c["name"] == "python"]
    assert [version[:4] for version in pythons] == ["3.11", "3.13"]


def test_an_extra_index_that_refuses_the_login_is_not_passed_over(cli, needing, new_server):
    private = Index(new_server(), cli.folder / "private")
    private.login = ("me", "right")
    url = private.url.replace("://", "://me:expired@")
    message = cli.refuses(1, "--for", needing(f"--extra-index-url {url}", "cupy-cuda12x"))
    assert "refuses the login" in message and "expired@" not in message


def test_a_version_that_the_usual_glibc_passes_over_is_named(cli, index, needing):
    index.add("cupy-cuda12x", "14.0.0", tag="py3-none-manylinux_2_34_x86_64")
    said = cli("--for", needing("cupy-cuda12x"), "--dry-run").stderr
    assert "to fit glibc 2.28, cupy-cuda12x is 13.6.0, not 14.0.0" in said
    assert pinned(cli, "requirements.txt", "--glibc", "2.35") == ["cupy-cuda12x==14.0.0"]


def test_a_folder_gives_its_requirements_its_wheels_and_its_python(cli):
    files = {
        "pyproject.toml": b"[tool.ruff]\n",
        "requirements.txt": b"-f wheels\ncupy-cuda12x\nmine\n",
        ".python-version": b"3.10.4\r\n",
    }
    standins.write_folder(cli.folder / "job", files)
    make_wheel(cli.folder / "job/wheels", "mine", "1.0")
    make_wheel(cli.folder / "wheels", "mine", "2.0")
    assert "mine==1.0" in pinned(cli, "job")
    assert "for Python 3.10" in cli("--for", "job", "--dry-run").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--app a.txt --app b.txt", "take one file"),
        ("--app a.txt --for a.txt", "both given"),
        ("--sdk cu128 --format wheelhouse --dry-run", "this build pins none"),
        ("--sdk cu128 --python 3.12", "Add --for or --app"),
        ("--app a.txt --python 2.7", "impossible Python"),
        ("--app a.txt --python 3.8", "no table pins a Python 3.8"),
        ("--app a.txt --glibc 228", "impossible glibc"),
    ],
)
def test_options_that_cannot_be(cli, arguments, cause):
    (cli.folder / "a.txt").write_text("cupy-cuda12x")
    assert cause in cli.refuses(2, *arguments.split())
