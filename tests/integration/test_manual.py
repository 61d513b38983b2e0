"""The guides' commands, as they are written, on stand-ins, and the manual's links."""

import os
import re
import sys
from pathlib import Path

import pytest
from support import cann, standins, windows
from support.programs import REPOSITORY, need, run, unavailable
from support.squashfs import need_tools
from support.wheels import Index, only_index

DOCS = REPOSITORY / "docs"
STAND_IN_TORCH = b"""
from types import SimpleNamespace as Thing
cuda = Thing(is_available=lambda: False)
def ones(count, device):
    return Thing(sum=lambda: Thing(item=lambda: count))
"""


def blocks(guide, language="sh"):
    text = (DOCS / "guides" / f"{guide}.md").read_text()
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def commands(guide, language="sh"):
    return "".join(blocks(guide, language))


@pytest.fixture
def walk(bundler, tmp_path):
    """Runs a guide in an empty folder. `walk.pin` swaps a vendor's file for a stand-in."""
    drop, pinned = tmp_path / "drop", {}
    drop.mkdir()

    def call(guide, opening="", **variables):
        env = {k: v for k, v in bundler.env.items() if v is not None and k != "SDKPACK_CONFIG"}
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
        }
        env |= {"SDKPACK_META": str(tmp_path / "meta"), **variables}
        env["SDKPACK_MIRROR"] += f" https://vendor.example={drop}"
        (tmp_path / "meta").mkdir(exist_ok=True)
        # As in a reader's shell, a command that fails does not stop those after it.
        failures = tmp_path / "failed-commands"
        watch = """set -E; trap 'echo "$BASH_COMMAND" >>"$FAILURES"' ERR"""
        script = f"{opening}\n{watch}\n{commands(guide)}"
        done = run("bash", "-c", script, env=env | {"FAILURES": str(failures)}, cwd=tmp_path)
        assert not failures.exists(), f"{failures.read_text()}\n{done.stderr}"
        return done.stdout

    def pin(table, path, **fields):
        file = {"source": "installer", "input": "toolkit", **standins.pin(path), **fields}
        file["container"] = {".run": "makeself", ".exe": "7z"}.get(path.suffix, path.suffix[1:])
        pinned.setdefault(table, []).append(file | {"url": f"https://vendor.example/{path.name}"})
        standins.write_table(tmp_path / f"meta/{table}.toml", *pinned[table])

    def pin_cuda(release, *cudnns):
        short, major = release.rpartition(".")[0], release.partition(".")[0]
        pin(
            f"cuda/{release}", standins.make_runfile(drop / f"{short}.run", standins.toolkit(short))
        )
        for cudnn in cudnns:
            archive = standins.make_tar(drop / f"{cudnn}-{major}.tar", standins.cudnn(cudnn, major))
            pin(f"cudnn/{cudnn}", archive, input="cudnn", variant=major)

    call.drop, call.pin, call.pin_cuda = drop, pin, pin_cuda
    return call


def cudnn_of(cli, *options):
    files = cli.json(*options, "--dry-run")["files"]
    name = next(file["filename"] for file in files if file["input"] == "cudnn")
    return re.search(r"\d+(\.\d+){3}", name)[0]


def test_a_teams_month(walk, cli, new_server, tmp_path):
    walk.pin_cuda("12.8.1", cudnn_of(cli, "--sdk", "cu128"))
    (new_cudnn,) = re.findall(r"--sdk cudnn-(\S+)", commands("team"))
    index = Index(new_server(), tmp_path / "index")
    files = {
        "include/cudnn.h": b"// newer\n",
        "lib/libcudnn.so.9": standins.library("libcudnn.so.9"),
    }
    wheel = {f"cudnn/{name}": content for name, content in files.items()}
    standins.make_wheel(index.folder, "nvidia-cudnn-cu12", new_cudnn, wheel)
    only_index(cli, index.url)
    variables = {k: v or "" for k, v in cli.env.items() if k.startswith(("PIP_", "UV_"))}
    for role in ("AUTHOR", "COMMITTER"):
        variables |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@localhost"}
    project, prefix, channel = (
        tmp_path / "toolkits",
        tmp_path / "the prefix",
        tmp_path / "a channel",
    )
    # The tables of the stand-ins come before the project's own.
    variables["SDKPACK_META"] = f"{tmp_path}/meta:{project}/tables"
    (project / "tables").mkdir(parents=True)

    said = walk("team", CHANNEL=str(channel), PREFIX=str(prefix), **variables)

    assert said.count(f"  cudnn     9.10.2.21 -> {new_cudnn}\n") == 2  # by the update and by diff
    assert "Passed --fail-on high" in said and "CVE-2025-23247" in said
    assert "2 uploaded" in said and len(list(channel.glob("*/sdkpack-cudnn-*"))) == 2
    assert (project / "dist/papers/report.html").exists()
    headers = (prefix / f"{name}/include/cudnn.h" for name in ("generations/2", "current"))
    assert [path.read_text() for path in headers] == ["// newer\n", "// cudnn\n"]
    assert run("git", "status", "--short", cwd=project).stdout == ""
    changed = run("git", "show", "--name-only", "--format=", "HEAD~", cwd=project).stdout
    assert changed.split() == ["locks/toolkit-linux-64.json", f"tables/cudnn/{new_cudnn}.toml"]


def test_a_bank_with_a_data_diode(walk, cli, tmp_path):
    walk.pin_cuda("11.8.0", *(cudnn_of(cli, "--sdk", "cu118", f"--with=cudnn={n}") for n in "89"))
    said = walk("data-diode", INBOX=f"{tmp_path}/in box", PREFIX=f"{tmp_path}/the prefix")
    assert "Good" in said and "\nnvcc\n" in said
    assert (tmp_path / "papers/report.html").exists()
    assert len(list(tmp_path.glob("papers/signatures/*.sig"))) == 1
    assert (tmp_path / "the prefix/current/lib64/libcudnn.so.8").exists()
    assert (tmp_path / "the prefix/generations/2/lib64/libcudnn.so.9").exists()
    (first,), (again,) = (list(tmp_path.glob(f"{name}/*.sh")) for name in ("first", "again"))
    assert first.read_bytes() == again.read_bytes()


@pytest.mark.parametrize("signed", ["", "a", "b", "ab"])
def test_the_data_diode_guide_runs_no_volume_unless_all_are_signed(tmp_path, signed):
    volumes = {f"first/{name}.sh": b"touch ran" for name in "ab"}
    standins.write_folder(tmp_path, volumes)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key")
    (tmp_path / "allowed_signers").write_text(f"release {(tmp_path / 'key.pub').read_text()}")
    for name in signed:
        run(
            "ssh-keygen",
            "-Y",
            "sign",
            "-n",
            "sdkpack",
            "-f",
            "key",
            f"first/{name}.sh",
            cwd=tmp_path,
        )
    (block,) = (text for text in blocks("data-diode") if "ssh-keygen -Y verify" in text)
    env = {"PATH": os.environ["PATH"], "INBOX": str(tmp_path), "PREFIX": str(tmp_path / "p")}
    run("bash", "-c", block, cwd=tmp_path, env=env, check=False)
    assert (tmp_path / "ran").exists() == (signed == "ab")


def test_an_hpc_centre_with_lmod(walk, cli, tmp_path):
    if not (init := Path(need("conda")).parent.parent / "lmod/lmod/init/bash").exists():
        unavailable("lmod is not installed")
    need_tools()
    need("squashfuse")
    need("fusermount")
    for release in ("11.8.0", "12.8.1"):
        walk.pin_cuda(release, cudnn_of(cli, "--sdk", f"cuda-{release}"))
    said = walk("hpc", '. "$LMOD_INIT"', APPS=f"{tmp_path}/apps", LMOD_INIT=str(init))
    assert f"\nnvcc\n{tmp_path}/apps/cuda/generations/2\n" in said
    # The image's nvcc, which is gone with its mount, and not that of the prefix's module.
    (mounted,) = re.findall(r"(?m)^/.*/bin/nvcc$", said)
    assert not Path(mounted).exists()
    assert cli.json("verify", "apps/conda")["ok"]


def test_a_pytorch_job_behind_an_air_gap(walk, new_server, cli, tmp_path):
    index = Index(new_server(), tmp_path / "index")
    index.add_torch(files={"torch.py": STAND_IN_TORCH})
    index.add("numpy", "2.0")
    for version in ("3.1.4", "3.1.6"):
        index.add("jinja2", version, files={"jinja2.py": f"__version__ = {version!r}".encode()})
    only_index(cli, index.url)
    settings = {k: v or "" for k, v in cli.env.items() if k.startswith(("PIP_", "UV_", "XDG_"))}
    (media := tmp_path / "the media").mkdir()
    said = walk("application", MEDIA=str(media), PREFIX=f"{tmp_path}/the job", **settings)
    assert "import torch 2.14.1" in said and "\ntrained on cpu 3\n" in said and "\n3.1.6\n" in said
    assert "  packages  jinja2 3.1.4 -> 3.1.6\n" in said
    assert (media / "update.sh").stat().st_size < 50_000


def test_a_windows_ci(walk, tmp_path, monkeypatch):
    installer = windows.make_exe(walk.drop / "cuda.exe", windows.installer("13.0"))
    walk.pin("cuda/13.0.0", installer, platform="win-64")
    walk("windows-ci", STORE=f"{tmp_path}/store")
    monkeypatch.setenv("STORE", f"{tmp_path}/store")
    script = "$ErrorActionPreference = 'Stop'\n" + commands("windows-ci", "powershell")
    (tmp_path / "job.ps1").write_text(script)
    for outcome in ("is now cuda 13.0.0", "nothing changed"):  # a runner may keep its folder
        said = windows.powershell("job.ps1", cwd=tmp_path).stdout
        assert outcome in said and said.splitlines()[-1] == f"{tmp_path}/cuda/current"


def test_an_ascend_cluster(walk, tmp_path):
    for name, parts, fields in (
        ("toolkit", cann.toolkit(), {}),
        ("kernels-910b", cann.kernels(), {"input": "kernels", "variant": "910b"}),
    ):
        name = f"Ascend-cann-{name}_8.2.RC1_linux-x86_64"
        cann.download(walk.drop, name, cann.package(parts))
        walk.pin("cann/8.2.rc1", walk.drop / f"{name}.zip", **fields)
    (tmp_path / "hosts").write_text(
        f"node ansible_connection=local ansible_python_interpreter={sys.executable} "
        f"sdkpack_root={tmp_path}/node\n"
    )
    places = {"DOWNLOADS": str(walk.drop), "PREFIX": f"{tmp_path}/p", "SDKPACK": str(REPOSITORY)}
    said = walk("ascend", **places, LC_ALL="C.UTF-8", ANSIBLE_REMOTE_TEMP=f"{tmp_path}/remote")
    assert f"\n{tmp_path}/p/generations/1\n" in said and said.count("failed=0") == 2
    assert (tmp_path / "node/cann/current/set_env.sh").exists()


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, (page, name, anchor)
