"""`--source auto` and the wheels source, with the real pip on a folder of stand-in wheels."""

import json
import os
from pathlib import Path

import pytest
from support import standins
from support.servers import answer

CUDART = ("--sdk", "cu118", "--components", "nvrtc")


@pytest.fixture
def wheel(cli, vendor):
    folder = cli.folder / "index"
    folder.mkdir()
    libraries = ("libnvrtc.so.11.2", "libnvrtc-builtins.so.11.8")
    files = {f"cuda_nvrtc/lib/{name}": standins.library(name) for name in libraries}
    path = standins.make_wheel(folder, "standin-nvrtc", "1.0", files)
    vendor.pin_toolkit(
        {"source": "wheels", "input": "cuda-nvrtc", "container": "wheel", "filename": path.name}
        | {"requirement": "standin-nvrtc==1.0", **standins.pin(path)}
    )
    cli.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "PIP_CONFIG_FILE": os.devnull}
    return path


@pytest.fixture
def unreachable(vendor, closed_port):
    return ("--mirror", f"{vendor.server.url}={closed_port}", "--mirror", f"https://={closed_port}")


def test_the_installer_is_taken_when_it_is_within_reach(cli, wheel):
    result = cli.json(*CUDART)
    assert (result["source"], result["degraded"]) == ("installer", False)


def test_the_fallback_is_announced_and_recorded(cli, wheel, unreachable):
    done = cli(*CUDART, *unreachable)
    assert done.stderr.index("falling back") < done.stderr.index("Fetching")
    assert "DEGRADED" in done.stdout
    result = cli.json(*CUDART, *unreachable)
    assert (result["source"], result["degraded"], result["reused"]) == ("wheels", True, True)
    assert json.loads(Path(result["lock"]).read_text())["degraded"]
    index = json.loads((cli.dist / "channel/linux-64/repodata.json").read_text())["packages.conda"]
    assert all(row["build"].startswith("wheels_") for row in index.values())
    assert [row["name"] for row in index.values() if row.get("sdkpack_degraded")] == [
        "sdkpack-cuda"
    ]


def test_what_a_fallback_fetched_builds_offline(cli, wheel, unreachable):
    cli("fetch", *CUDART, *unreachable)
    wheel.unlink()
    assert cli.json(*CUDART, "--offline")["degraded"]


def test_a_proxy_that_blocks_the_vendor_causes_the_fallback(cli, vendor, wheel, new_server):
    proxy = new_server()
    proxy.proxy_login = "nobody knows it"
    blocked = ("--mirror", f"{vendor.server.url}=https://{vendor.server.address}")
    assert cli.json(*CUDART, *blocked, env={"https_proxy": proxy.url, "no_proxy": None})["degraded"]
    assert proxy.requests


def test_asking_for_wheels_is_not_degraded(cli, wheel):
    tree = cli.tree(*CUDART, "--source", "wheels")
    assert not json.loads((tree / "sdkpack-manifest.json").read_text())["degraded"]
    assert (tree / "lib64/libnvrtc.so").is_file() and not list(tree.rglob("__init__.py"))


def test_no_fallback_when_a_named_component_would_be_lost(cli, wheel, unreachable):
    message = cli.refuses(1, "--sdk", "cu118", "--components", "nvcc", *unreachable)
    assert "cannot be reached" in message and "no nvcc" in message


def test_no_fallback_under_source_or_lock(cli, wheel, unreachable):
    assert "refused" in cli.refuses(1, *CUDART, "--source", "installer", *unreachable)
    lock = cli.json("fetch", *CUDART, "--out", "locks", "--cache", "other")["lock"]
    assert "refused" in cli.refuses(1, "--lock", lock, *unreachable)


@pytest.mark.parametrize(("status", "reply"), [(3, answer(200, b"other bytes")), (1, answer(404))])
def test_no_fallback_when_the_host_answers(cli, vendor, wheel, status, reply):
    vendor.server.always = reply
    cli.refuses(status, *CUDART)
    assert not cli.cached()


def test_an_altered_wheel_is_refused(cli, wheel):
    pinned = standins.sha256(wheel)
    standins.make_wheel(wheel.parent, "standin-nvrtc", "1.0", {"other": b""})
    message = cli.refuses(3, *CUDART, "--source", "wheels")
    assert pinned in message and standins.sha256(wheel) in message
    assert not cli.cached()


def test_a_wheel_that_pip_cannot_find(cli, wheel):
    wheel.unlink()
    assert "pip cannot get standin-nvrtc==1.0" in cli.refuses(1, *CUDART, "--source", "wheels")
