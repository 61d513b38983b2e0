"""Several builds at once."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
from support import daemons, standins
from support.bundles import snapshot
from support.hosts import script

from sdkpack import matrix

MATRIX = """
[[matrix]]
sdk = ["cu118", "cu128"]
without = "cudnn"
format = "conda,tar"

[[matrix]]
sdk = "cu118,cu128"
components = ["nvrtc"]
source = "installer"
format = ["conda", "tar"]
"""


@pytest.fixture
def site(vendor):
    newer = standins.make_runfile(vendor.cli.folder / "newer.run", standins.toolkit("12.8"))
    vendor.server.files[newer.name] = newer.read_bytes()
    file = {
        "source": "installer",
        "input": "toolkit",
        "container": "makeself",
        **standins.pin(newer),
    }
    table = vendor.cli.folder / "meta/cuda/12.8.1.toml"
    standins.write_table(table, file | {"url": f"{vendor.server.url}/{newer.name}"})
    (vendor.cli.folder / "sdkpack.toml").write_text(MATRIX)
    vendor.cli.env["SDKPACK_CONFIG"] = None
    return vendor


def states(result):
    return [build["state"] for build in result["builds"]]


def test_a_job_in_another_process_writes_the_same_lock(cli, local):
    direct = cli.json(*local, "--format", "tar", "--out", "direct")
    through_a_job = cli.json(*local, "--format", "tar", "--executor", "local")
    assert Path(through_a_job["lock"]).read_bytes() == Path(direct["lock"]).read_bytes()


def test_a_matrix_fetches_once_and_a_rerun_builds_only_what_is_missing(cli, site):
    planned = cli.json("--dry-run")
    assert len({build["key"] for build in planned["builds"]}) == 4 and not site.server.requests
    result = cli.json("--jobs", "4")
    assert states(result) == ["built"] * 4 and result["key"] == planned["key"]
    assert len(site.server.requests) == 2 and cli.json("verify", "dist/channel")["ok"]
    os.unlink(result["builds"][1]["artifacts"][-1]["path"])
    assert states(cli.json()) == ["reused", "built", "reused", "reused"]
    shutil.rmtree(cli.cache / "blobs")
    assert cli("--offline").stdout.count("  reused  cuda") == 4


@pytest.mark.parametrize("executor", ["local", "debug"])
@pytest.mark.parametrize("where", ["fetch", "build"])
def test_a_failed_job_loses_no_other(cli, site, executor, where):
    broken = standins.make_runfile(cli.folder / "broken.run", {"builds/EULA.txt": b""})
    site.server.files["cuda.run"] = broken.read_bytes()
    if where == "build":
        site.pin_toolkit(**standins.pin(broken))
    done = cli("--executor", executor, "--json", status=3 if where == "fetch" else 1)
    result = json.loads(done.stdout)
    assert states(result) == ["failed", "built"] * 2 and result["builds"][0]["hint"]
    assert done.stderr.count("error: cuda 11.8.0") == 2


def workers(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


@pytest.mark.parametrize("victim", ["worker", "all"])
def test_a_killed_job_and_ctrl_c(cli, site, victim):
    process = cli.start("--json", "--jobs", "2")
    while not (started := workers(process)):
        assert process.poll() is None
        time.sleep(0.01)
    if victim == "worker":
        os.kill(started[0], signal.SIGKILL)
        assert states(json.loads(cli.finish(process, 1).stdout)) == ["failed"] + ["built"] * 3
    else:
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        cli.finish(process, 130)
        assert not Path(f"/proc/{started[0]}").exists() and not list(cli.dist.glob(".*"))


@pytest.mark.full
def test_real_slurm_gives_the_same_bytes(cli, site, tmp_path_factory):
    cli("--out", "here")
    cluster = daemons.slurm(tmp_path_factory.mktemp("slurm"))
    done = cli("--offline", "--json", env={"SDKPACK_EXECUTOR": None}, prefix=cluster)
    assert (
        "Slurm jobs: 1, 2, 3, 4" in done.stderr and states(json.loads(done.stdout)) == ["built"] * 4
    )
    assert snapshot(cli.dist) == snapshot(cli.folder / "here")


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ('partition = "absent"', "Slurm refuses"),
        pytest.param(
            'chdir = "/"\noutput = "/dev/null/x"', "without a result", marks=pytest.mark.slow
        ),
    ],
)
@pytest.mark.full
def test_a_slurm_job_that_is_refused_or_lost(cli, local, tmp_path_factory, option, expected):
    (cli.folder / "s.toml").write_text(f"[executors.slurm]\n{option}\n")
    options = ("--config", "s.toml", "--executor", "slurm", "--format", "tar")
    cluster = daemons.slurm(tmp_path_factory.mktemp("slurm"))
    assert expected in cli(*local, *options, prefix=cluster, status=1).stderr


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("exclusive = false", ["--job-name=sdkpack"]),
        (
            'job-name = "ours"\nwckey = "lab"\nexclusive = true',
            ["--exclusive", "--job-name=ours", "--wckey=lab"],
        ),
        ('job_name = "ours"\nexclusive = "user"', ["--exclusive=user", "--job-name=ours"]),
    ],
)
@pytest.mark.full  # the quick tier does not install submitit
def test_a_slurm_script_has_each_option_once(cli, local, settings, expected):
    (cli.folder / "s.toml").write_text(f"[executors.slurm]\n{settings}\n")
    sbatch = script(f'cp "$1" "{cli.folder}/submitted"; exit 1')
    tools = standins.write_folder(cli.folder / "tools", {"sbatch": sbatch, "srun": script("")})
    options = ("--config", "s.toml", "--executor", "slurm", "--format", "tar")
    cli(*local, *options, env={"PATH": f"{tools}:{os.environ['PATH']}"}, status=1)
    flags = re.findall(r"(?m)^#SBATCH (.*)", (cli.folder / "submitted").read_text())
    assert [flag for flag in flags if re.match("--(exclusive|job-name|wckey)", flag)] == expected
    assert len({flag.partition("=")[0] for flag in flags}) == len(flags)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('[matrix]\nplatform = "linux-64"', "one of `sdk` and `lock`"),
        ('[matrix]\nsdks = "cu118"', "sdks"),
        ('[matrix]\nlock = "locks/*.json"', "no lock of the matrix"),
        ('[matrix]\nsdk = ["cu118", "cu999"]', "cu999"),
        ('executor = "slum"\n[matrix]\nsdk = "cu118"', "Did you mean slurm"),
    ],
)
def test_a_bad_matrix(cli, text, expected):
    (cli.folder / "s.toml").write_text(text)
    assert expected in cli.refuses(2, "--config", "s.toml", env={"SDKPACK_EXECUTOR": None})


def test_a_matrix_of_fetched_locks(cli, site):
    cli("fetch", "--out", "locks")
    (cli.folder / "sdkpack.toml").write_text('[matrix]\nlock = "locks/*.lock.json"\n')
    assert states(cli.json("build", "--format", "conda")) == ["built"] * 4
    named = cli.json("--lock", *cli.folder.glob("locks/*"), "--format", "conda")
    assert states(named) == ["reused"] * 4


def test_an_empty_matrix_builds_nothing():
    assert matrix.build([]) == []
