"""`--source auto` and the wheels source, with the real pip on a folder of stand-in wheels."""

import json
import os
from pathlib import Path

import pytest
from support import registries, standins
from support.servers import answer

from sdkpack.api import Request, Settings
from sdkpack.pipeline.fallback import choose_source
from sdkpack.pipeline.plan import resolve_request
from sdkpack.pipeline.site import Site
from sdkpack.stages.fetch.reachability import Reachability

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
    assert len(index) > 1 and all(row["sdkpack_degraded"] for row in index.values())


def test_what_a_fallback_fetched_builds_offline(cli, wheel, unreachable):
    cli("fetch", *CUDART, *unreachable)
    wheel.unlink()
    assert cli.json(*CUDART, "--offline")["degraded"]


def test_a_proxy_that_blocks_the_vendor_causes_the_fallback(cli, vendor, wheel, new_server):
    proxy = new_server()
    proxy.proxy_login = "nobody knows it"
    behind_proxy = f"https://{vendor.server.address}"
    blocked = [f"--mirror={url}={behind_proxy}" for url in (vendor.server.url, "https://")]
    assert cli.json(*CUDART, *blocked, env={"https_proxy": proxy.url, "no_proxy": None})["degraded"]
    assert proxy.requests


def test_asking_for_wheels_is_not_degraded(cli, wheel):
    tree = cli.tree(*CUDART, "--source", "wheels")
    assert not json.loads((tree / "sdkpack-manifest.json").read_text())["degraded"]
    assert (tree / "lib64/libnvrtc.so").is_file() and not list(tree.rglob("__init__.py"))


def test_no_fallback_when_a_named_component_would_be_lost(cli, wheel, unreachable):
    message = cli.refuses(1, "--sdk", "cu118", "--components", "nvcc", *unreachable)
    assert "cannot be reached" in message and "no nvcc" in message
    assert "--mirror" in message and "--installer" in message


def test_a_profile_that_needs_nvcc_names_what_each_source_lacks(cli, wheel, unreachable):
    message = cli.refuses(1, "--sdk", "cu118", *unreachable)
    assert "wheels: it has no " in message and "conda: it has no nvcc" in message
    assert "debian: " in message and not cli.cached()


@pytest.fixture
def with_debian(cli, vendor, unreachable):
    """The arguments for a release of which only the vendor and Debian have anything."""
    file = {"source": "installer", "input": "toolkit", "container": "makeself"}
    file |= {"url": f"{vendor.server.url}/cuda.run", **standins.pin(vendor.runfile)}
    rows = registries.debian_rows(cli.folder / "mirror")
    standins.write_table(cli.folder / "meta/cuda/11.2.9.toml", file, *rows)
    mirror = ("--mirror", f"debian={cli.folder / 'mirror'}")
    return ("--sdk", "cuda-11.2.9", "--components", "nvcc", *unreachable, *mirror)


def test_a_source_with_the_compiler_is_announced_and_not_degraded(cli, with_debian):
    done = cli(*with_debian, "--format", "tree", "--json")
    announcement = done.stderr[: done.stderr.index("Fetching")]
    assert "falling back to Debian's" in announcement and "kB to download" in announcement
    result = json.loads(done.stdout)
    assert (result["source"], result["degraded"], result["fallback"]) == ("debian", False, True)
    assert cli.json("--lock", result["lock"], "--format", "tar")["fallback"]
    assert not cli.json(*with_debian, "--format", "tree", "--source", "debian")["fallback"]


@pytest.mark.parametrize("kind", ["conda", "tar"])
def test_any_fallback_is_published_only_with_consent(cli, with_debian, kind):
    def made(*more):
        result = cli.json(*with_debian, "--format", kind, *more)
        return result["channel"] or result["artifacts"][0]["path"]

    command = ("publish", made(), "--to", "share")
    assert "--allow-degraded" in cli(*command, status=1).stderr
    assert not list(cli.folder.glob("share/**/*.*"))
    cli(*command, "--allow-degraded")
    cli("publish", made("--source", "debian", "--out", "named"), *command[2:])


@pytest.mark.parametrize(
    ("request_", "source", "degraded"),
    [
        (Request(sdk="cu118"), "debian", False),
        (Request(sdk="cu118", components=["runtime"]), "wheels", True),
        (Request(sdk="cu124", with_=["nccl"]), "conda", False),
        (Request(sdk="cu124", components=["cublas"]), "wheels", True),
        (Request(sdk="cu128", components=["nvcc"]), "conda", False),
        (Request(sdk="cu130"), "wheels", True),
    ],
)
def test_the_order_in_the_real_tables(monkeypatch, tmp_path, request_, source, degraded):
    def only_the_vendor_is_lost(_, blobs):
        return "it is lost" if any(blob.url for blob in blobs) else None

    monkeypatch.setattr(Reachability, "why_unavailable", only_the_vendor_is_lost)
    monkeypatch.setattr(Reachability, "first_absent", lambda *_: None)
    site = Site(Settings(cache=tmp_path))
    resolution = resolve_request(request_, site)
    lock = choose_source(resolution.plan, resolution.fallbacks, site, lambda _: False).lock
    assert (lock.source, lock.degraded, lock.is_fallback) == (source, degraded, True)


def test_no_registry_within_reach(cli, closed_port):
    env = {"PIP_INDEX_URL": closed_port, "PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
    message = cli.refuses(1, "--sdk", "cu130", env=env | {"PIP_CONFIG_FILE": os.devnull})
    assert "no other source will do" in message
    assert "wheels: pip cannot get" in message and "out of reach" in message
    assert "conda: " in message and not cli.cached()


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
