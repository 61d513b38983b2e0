"""Images, a real registry, and jobs in real podman."""

import json
import os
import shutil
import signal
import sys
import tarfile
import time
from pathlib import Path

import pytest
from harness import default_work
from support import daemons, hosts, roots, standins
from support.bundles import Made, flip, snapshot
from support.programs import as_user, run
from support.servers import basic
from support.squashfs import need_tools
from support.standins import TARGET

from sdkpack.images.archive import read_image

BASE = "localhost/base"


@pytest.fixture(scope="module")
def podman(tmp_path_factory):
    """Runs podman with a store of its own, which has an image of busybox and glibc."""
    as_user(0)
    folder = tmp_path_factory.mktemp("podman")
    (folder / "containers.conf").write_text(
        '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n[engine]\n'
        'runtime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
        f'tmp_dir = "{folder}/tmp"\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
    )

    def call(*arguments, **options):
        return run("podman", *arguments, env=os.environ | call.env, **options).stdout

    def add_image(name, root, *options):
        run("tar", "-C", root, "-cf", folder / "root.tar", ".")
        call("import", "--change", "ENV PATH=/bin:/python/bin", *options, folder / "root.tar", name)

    call.env = {
        "CONTAINERS_CONF": f"{folder}/containers.conf",
        "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
    }
    call.root, call.add_image = roots.busybox_root(folder / "root"), add_image
    roots.add_libraries(call.root, roots.HOST_LIBRARIES)
    add_image(BASE, call.root)
    return call


@pytest.fixture(scope="module")
def good(bundler, podman):
    bundler.env |= podman.env
    return Made(bundler, "good, really", {}, "--format", "tar")


def image_of(cli, *options):
    return Path(cli.json(*options, "--format", "oci")["artifacts"][0]["path"])


def test_the_registry_takes_the_image_and_podman_runs_the_real_nvcc(real, podman, tmp_path_factory):
    podman("save", "-o", real.folder / "base.tar", BASE)
    options = (
        "--sdk",
        "cu130",
        "--source",
        "wheels",
        "--components",
        "nvcc",
        "--compression",
        "fast",
    )
    image = image_of(real, *options, "--base-image", "base.tar")
    with daemons.registry(tmp_path_factory.mktemp("registry")) as address:
        for state in ("uploaded", "present"):
            result = real.json("publish", image, "--to", f"oci+http://{address}/gpu/cuda:13")
            assert result["files"][0]["state"] == state
        podman("pull", "--tls-verify=false", f"{address}/gpu/cuda:13")
    output = podman("run", "--rm", "--network=none", f"{address}/gpu/cuda:13", "nvcc", "--version")
    assert "release 13.0" in output


def test_images_are_reproducible_share_layers_and_load_both_ways(cli, local, podman):
    full = image_of(cli, *local)
    assert full.read_bytes() == image_of(cli, *local, "--out", "again", "--jobs", "1").read_bytes()
    slim = image_of(cli, *local[:5], "--components", "nvrtc")
    _base, nvrtc, _manifest = read_image(slim).layers
    assert nvrtc in read_image(full).layers
    assert "localhost/sdkpack-cuda:11.8.0-" in podman("load", "-i", full)
    run("skopeo", "copy", f"docker-archive:{full}", f"dir:{cli.folder}/as-docker")
    podman("save", "--format", "oci-dir", "-o", cli.folder / "base", BASE)
    name = podman("load", "-i", image_of(cli, *local, "--base-image", "base")).split()[-1]
    shown = podman(
        "run", "--rm", "--network=none", name, "sh", "-c", 'nvcc; echo "$CUDA_HOME $PATH"'
    )
    assert shown == "nvcc\n/opt/sdkpack-cuda /opt/sdkpack-cuda/bin:/bin:/python/bin\n"


def test_a_tag_never_moves_and_a_damaged_image_is_not_sent(cli, local, tmp_path_factory):
    one, other = image_of(cli, *local), image_of(cli, *local[:5], "--without", "cudnn")
    with daemons.registry(tmp_path_factory.mktemp("registry")) as address:
        to = ("--to", f"oci+http://{address}/cuda:latest")
        cli("publish", one, *to)
        assert "other content" in cli("publish", other, *to, status=3).stderr
        with tarfile.open(one) as archive:
            flip(one, max(archive, key=lambda member: member.size).offset_data + 9)
        assert "fails its hash" in cli("publish", one, *to, status=3).stderr


def test_a_registrys_token(cli, local, new_server):
    image, registry, tokens = image_of(cli, *local), new_server(), new_server()
    realm = tokens.url.replace("127.0.0.1", "localhost")
    challenge = {"WWW-Authenticate": f'Bearer realm="{realm}/token",service="r"'}
    registry.always = lambda h: h.reply(
        *((404,) if h.headers["Authorization"] == "Bearer T" else (401, b"", challenge))
    )
    tokens.always = lambda handler: handler.reply(200, b'{"access_token": "T"}')
    env = {"SDKPACK_PUBLISH_USER": "ci", "SDKPACK_PUBLISH_PASSWORD": "pw", "no_proxy": "*"}
    arguments = ("publish", image, "--to", f"oci+{registry.url}/cuda", "--dry-run")
    assert (
        "--token-host localhost" in cli(*arguments, env=env, status=1).stderr
        and not tokens.requests
    )
    assert "1 to upload" in cli(*arguments, "--token-host", "localhost", env=env).stdout
    ((path, headers),) = tokens.requests
    assert "cuda%3Apull%2Cpush" in path and headers["Authorization"] == basic("ci", "pw")


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        ("--base-image debian:12", 2, "podman save"),
        ("--base-image .", 2, "not an image"),
        ("--base-image base.tar --platform linux-aarch64", 2, "for amd64, not arm64"),
        ("--platform win-64", 2, "Linux only"),
    ],
)
def test_an_image_that_cannot_be(cli, local, podman, options, status, expected):
    podman("save", "-o", cli.folder / "base.tar", BASE)
    given = ("--sdk", "cu118") if "win" in options else (*local[:5], "--without", "cudnn")
    assert expected in cli.refuses(status, *given, "--format", "oci", *options.split())


def test_a_good_artifact_passes_and_a_broken_one_fails(bundler, good, podman):
    (tarball,) = good.file.parent.glob("*.tar.zst")
    for artifact in (good.file, tarball):
        done = bundler("test", artifact, "--image", BASE)
        assert done.stdout == f"passed  {BASE}\n" and "resolve their needs and load" in done.stderr
    needy = standins.compiled_library(
        "libcublasLt.so.11", "-Wl,--no-as-needed", "-l:libresolv.so.2"
    )
    broken = Made(bundler, "broken", {f"builds/libcublas/{TARGET}/lib/libcublasLt.so.11": needy})
    done = bundler("test", broken.file, "--image", BASE, "--json", status=1)
    assert "libresolv.so.2 is not found" in done.stderr
    assert json.loads(done.stdout)["trials"] == [{"image": BASE, "status": 1}]
    assert podman("ps", "-aq") == ""


@pytest.mark.slow
def test_a_squashfs_image_is_tried(bundler, good):
    need_tools()
    made = bundler.json(*good.arguments, "--format", "squashfs")["artifacts"]
    (image,) = (item["path"] for item in made if item["format"] == "squashfs")
    assert bundler("test", image, "--image", BASE).stdout == f"passed  {BASE}\n"


def test_a_container_without_mksquashfs_is_named_before_any_download(cli, vendor, podman):
    options = ("--sdk", "cu118", "--format", "squashfs", "--container", BASE)
    assert "needs mksquashfs" in cli.refuses(1, *options, env=podman.env)
    assert not vendor.server.requests


def test_a_command_variables_and_a_shell(bundler, good):
    script = 'nvcc; echo "$A $B"; ls /sys/class/net; exit 7'
    options = ("--image", BASE, "--env", "A=a b", "--env", "B")
    done = bundler(
        "test", good.file, *options, "--", "sh", "-c", script, env={"B": "$(b)"}, status=1
    )
    assert done.stderr.endswith("nvcc\na b $(b)\nlo\n") and "FAILED (7)" in done.stdout
    typed = ["sh", "-c", "echo 'echo at $CUDA_HOME' | \"$@\"", "sh"]
    assert (
        "at /tmp/sdk/"
        in bundler("test", good.file, "--image", BASE, "--interactive", prefix=typed).stdout
    )


def test_ctrl_c_removes_the_container(bundler, good, podman):
    process = bundler.start("test", good.file, "--image", BASE, "--", "sleep", "600")
    while process.poll() is None and not podman("ps", "-q"):
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    bundler.finish(process, 130)
    assert podman("ps", "-aq") == ""


def test_what_is_checked_first(bundler, good, podman, tmp_path):
    def refusal(*options, **more):
        return bundler.refuses(1, "test", good.file, "--offline", "--image", *options, **more)

    assert "no container engine" in refusal(BASE, env={"PATH": tmp_path})
    standins.write_folder(tmp_path, {"docker": standins.program("permission denied; exit 1")})
    assert "group docker" in refusal(BASE, env={"PATH": tmp_path})
    assert "is not here" in refusal("localhost/absent")
    podman.add_image("localhost/other", podman.root, "--arch", "loong64")
    if not Path("/proc/sys/fs/binfmt_misc/qemu-loong64").exists():
        assert "no qemu" in refusal("localhost/other")
    assert "no NVIDIA GPU" in refusal(
        BASE, "--gpus", "all", prefix=["bwrap", "--dev-bind", "/", "/", "--dev", "/dev"]
    )


def devices_given(folder, sdk, gpus, *host, **more):
    """The engine's flags for `--gpus`, or the refusal, on a made-up host."""
    code = """
import sys
from sdkpack import api
from sdkpack.images.engine import Container, Engine
lock = api.plan(api.Request(sdk=sys.argv[1], chip=sys.argv[2] or None), api.Settings()).lock
job = Container("image", [])
try:
    Engine(api.Settings()).give_devices(job, lock.sdk, lock.proof.accelerator, sys.argv[3])
except api.SdkpackError as error:
    print(error.message, error.hint)
print(*job.flags)
"""
    there = hosts.host(folder, *host, **more)
    standins.write_folder(folder / "tools", {"podman": standins.program("podman")})
    done = run(*there["prefix"], sys.executable, "-c", code, *sdk, gpus, env=there["env"])
    return done.stdout.replace("--device=", "").strip()


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [
        ("0", "/dev/dri/renderD130 /dev/kfd"),
        ("1", "/dev/dri/renderD129 /dev/kfd"),
        ("all", "/dev/dri/renderD130 /dev/dri/renderD129 /dev/kfd"),
        ("0,2", "--gpus: this host has no AMD GPU 2 Give all, or some of 0,1."),
    ],
)
def test_amd_gpus_are_numbered_as_the_runtime_numbers_them(tmp_path, gpus, expected):
    # They are the kernel's nodes 9 and 10, and renderD128 is another maker's.
    kfd = hosts.kfd_topology((90010, 130), (90010, 129), processors=9)
    nodes = (*hosts.TWO_AMD, "/dev/dri/renderD130")
    assert devices_given(tmp_path, ("rocm-7.2.4", ""), gpus, nodes, kfd=kfd) == expected


def test_npus_and_wsl(tmp_path):
    cann = ("cann-8.2.rc1", "910b")
    assert devices_given(tmp_path, cann, "1", hosts.ASCEND) == "/dev/davinci1 /dev/davinci_manager"
    assert "no Ascend NPU 2" in devices_given(tmp_path, cann, "2", hosts.ASCEND)
    assert "no NVIDIA GPU" in devices_given(tmp_path, ("cu128", ""), "all", hosts.WSL)
    tools = {"nvidia-smi": hosts.nvidia_smi("572.61")}
    assert devices_given(tmp_path, ("cu128", ""), "all", hosts.WSL, tools) == "nvidia.com/gpu=all"


def test_a_build_in_a_container_gives_the_same_bytes(cli, local, podman):
    root = shutil.copytree(podman.root, cli.folder / "root", symlinks=True)
    python = default_work() / "python"
    if not (python / "bin/python3").exists():
        run("micromamba", "create", "-qy", "-p", python, "-c", "conda-forge", "python=3.14")
    run("cp", "-a", python, root / "python")
    podman.add_image("localhost/python", root)
    options = (*local, "--format", "tree", "--container")
    assert "no python3" in cli.refuses(1, *options, BASE, env=podman.env)
    there = cli.json(*options, "localhost/python", "--check", env=podman.env)
    assert there["check"]["ok"]
    assert snapshot(Path(there["artifacts"][0]["path"])) == snapshot(
        cli.tree(*local, "--out", "here")
    )
