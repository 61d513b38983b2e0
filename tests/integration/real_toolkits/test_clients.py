"""Each conda client installs NVIDIA's real nvcc from our channel, and solves in step with it."""

import json
from pathlib import Path

import pytest
from support import cuda, registries, standins
from support.programs import CondaClient, run

COMPILE = "nvcc kernel.cu -o kernel && ./kernel"
COMPILED = "compiled by 13.0\n"


@pytest.fixture(scope="module")
def channel(shared_real):
    options = ("--source", "wheels", "--components", "nvcc", "--with", "gcc", "--format", "conda")
    return Path(shared_real.json("--sdk", "cu130", *options, "--compression", "fast")["channel"])


@pytest.fixture
def project(tmp_path):
    return standins.write_folder(tmp_path / "project", cuda.PROJECT)


def assert_ours_compiled(project):
    assert b"conda-forge gcc 15" in (project / "kernel").read_bytes()


def test_conda_and_micromamba(channel, project, client):
    client("create", project / "env", channel, "sdkpack-cuda", network=False)
    assert client.activated(project / "env", f'cd "$1"; {COMPILE}', project) == COMPILED
    assert_ours_compiled(project)


def test_pixi(channel, project):
    (project / "pixi.toml").write_text(
        f'[workspace]\nname = "a"\nchannels = ["{channel.as_uri()}"]\nplatforms = ["linux-64"]\n'
        f'[dependencies]\nsdkpack-cuda = "*"\n[tasks]\nkernel = "{COMPILE}"\n'
    )
    env = CondaClient("micromamba", project.parent / "home").env
    assert run("pixi", "run", "kernel", cwd=project, env=env).stdout == COMPILED
    assert_ours_compiled(project)


def test_conda_lock(channel, project):
    client = CondaClient("micromamba", project.parent / "home")
    wanted = {
        "channels": [channel.as_uri(), "nodefaults"],
        "dependencies": ["sdkpack-cuda"],
        "platforms": ["linux-64"],
    }
    (project / "environment.yml").write_text(json.dumps(wanted))
    (project / "names.json").write_text("{}")  # by default it fetches this table
    solver, options = ("--conda", client.program), {"cwd": project, "env": client.env}
    names = ("--pypi_to_conda_lookup_file", (project / "names.json").as_uri())
    run("conda-lock", "lock", *solver, *names, "--with-cuda", "13.0", **options)
    run("conda-lock", "install", *solver, "--prefix", project / "env", **options)
    assert client.activated(project / "env", f'cd "$1"; {COMPILE}', project) == COMPILED
    assert_ours_compiled(project)


def test_a_solve_keeps_cuda_version_and_gcc_in_step(cli, local, client):
    ours, theirs = Path(cli.json(*local, "--format", "conda")["channel"]), cli.folder / "theirs"
    offered = {"cuda-version": ("11.7", "11.8", "13.2"), "gcc_impl_linux-64": ("11.4.0", "12.1.0")}
    packages = [(name, version, []) for name, versions in offered.items() for version in versions]
    registries.conda_channel(theirs, packages)
    specs = ("-c", theirs.as_uri(), "sdkpack-cuda", *offered, "--dry-run", "--json")
    solved = client("create", cli.folder / "env", ours, *specs)
    linked = json.loads(solved.stdout)["actions"]["LINK"]
    chosen = {row["name"]: row["version"] for row in linked if row["name"] in offered}
    assert chosen == {"cuda-version": "11.8", "gcc_impl_linux-64": "11.4.0"}
