"""Seeded faults in every stage. CI takes a few points of each kind, and the slow tier many."""

import json
import os
import random
import shutil
import socket
import struct
import time
from collections import Counter

import pytest
from support.bundles import HEADER, Made, installed, snapshot
from support.programs import REPOSITORY, need, run
from support.servers import answer, cut_at, serve
from support.standins import sha256

BUILD = ("--sdk", "cu118", "--source", "installer", "--format", "conda,tar,tree")


def tiers(quick, slow):
    return pytest.mark.parametrize("rounds", [quick, pytest.param(slow, marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    path = tmp_path_factory.mktemp("shim") / "faults.so"
    run("gcc", "-shared", "-fPIC", "-o", path, REPOSITORY / "tests/support/faults.c")
    return path


def shown(folder):
    return {name: item for name, item in snapshot(folder).items() if "/." not in f"/{name}"}


def assert_whole(folder, reference):
    """Whatever can be seen is finished, and an index lists only what is there."""
    now = shown(folder)
    for name, item in now.items():
        if name.endswith("repodata.json"):
            for file, row in json.loads((folder / name).read_text())["packages.conda"].items():
                assert sha256((folder / name).with_name(file)) == row["sha256"]
        elif "repodata" not in name:
            assert item == reference[name], name
    for tree in (path for path in folder.glob("cuda-*") if path.is_dir()):
        assert all(name in now for name in reference if name.startswith(f"{tree.name}/"))


def assert_sound_cache(cli):
    assert all(sha256(path) == path.name for path in cli.cache.glob("blobs/*"))


def ending(process):
    _, said = process.communicate(timeout=300)
    assert "Traceback" not in said and "a bug in sdkpack" not in said, said
    assert process.returncode in (0, -9) or said.count("error: ") == 1, said
    return {0: "coped", -9: "killed"}.get(process.returncode, "refused")


@pytest.fixture(params=["fetch", "build", "publish", "install"])
def stage(request, cli, vendor):
    """A command that writes below `site`, with what is there before it."""
    site = cli.folder / "site"
    cli.cache, out = site / "cache", site / "out"
    cli.env["SDKPACK_CACHE"] = str(cli.cache)
    site.mkdir()
    if request.param == "fetch":
        return "fetch", *BUILD, "--out", out
    if request.param == "install":
        bundler = request.getfixturevalue("bundler")
        cli("install", Made(bundler, "old").file, "--prefix", out)
        return "install", Made(bundler, "new", {HEADER: b"new"}).file, "--prefix", out
    if request.param == "publish":
        cli(*BUILD, "--build-number", "1", "--out", "earlier")
        cli("publish", "earlier/channel", "--to", out)
        return "publish", cli.json(*BUILD)["channel"], "--to", out
    return "build", *BUILD, "--out", out


@tiers(2, 30)
@pytest.mark.parametrize("kind", ["kill", "full", "error"])
def test_a_fault_loses_nothing_and_running_again_finishes(
    cli, stage, shim, kind, rounds, record_property
):
    site, start, count = (cli.folder / name for name in ("site", "start", "count"))
    out, is_prefix = site / "out", stage[0] == "install"
    state = installed if is_prefix else shown
    run("cp", "-a", site, start)
    before = state(out)

    def with_fault(point):
        shutil.rmtree(site)
        run("cp", "-al" if is_prefix else "-a", start, site)
        count.write_text("")
        env = {"FAULT_ROOT": site, "FAULT_KIND": kind, "FAULT_AT": point, "FAULT_COUNT": count}
        return ending(cli.start(*stage, env=env | {"LD_PRELOAD": shim}))

    assert with_fault(0) == "coped"
    after, steps, endings = state(out), range(1, count.stat().st_size + 1), Counter()
    assert len(steps) > 10, "the shim does not see the command's calls"
    strikes = 0
    for point in random.Random(f"{stage[0]} {kind}").sample(steps, min(rounds, len(steps))):
        print("fault at", point)
        endings[end := with_fault(point)] += 1
        strikes += "!" in count.read_text()
        assert_sound_cache(cli)
        if is_prefix:
            assert state(out) in (before, after)
        else:
            assert_whole(out, after)
            assert before.keys() <= state(out).keys()
        if end != "coped":
            cli(*stage)
        assert state(out) == after
    record_property("endings", f"{dict(endings)} of {len(steps)} steps")
    assert strikes
    if kind == "kill":
        assert endings["killed"]
    elif rounds >= 10:  # a few points may all be calls whose failure does not matter
        assert endings["refused"]


def reset(handler):
    handler.reply(200, handler.content, cut=100)
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.connection.close()


def stall(handler):
    handler.reply(200, handler.content, cut=200)
    time.sleep(0.7)


def ranged(first, last=None):
    """Sends this share of the file, whatever was asked for."""

    def action(handler):
        size = len(handler.content)
        start, end = int(size * first), int(size * (last or 1))
        extent = {"Content-Range": f"bytes {start}-{end - 1}/{size}"}
        handler.reply(206, handler.content[start:end], extent)

    return action


MISBEHAVIOURS = [
    *(reset, stall, cut_at(0.3), cut_at(0.9), ranged(0.5), ranged(0, 0.4), ranged(0.2, 0.6)),
    *(answer(503), answer(429, Retry_After=0), answer(416), answer(200, b"<html>Log in")),
    lambda handler: None,
    lambda handler: serve(handler, ranges=False),
    lambda handler: handler.reply(206, handler.content[9:], {"Content-Range": "nonsense"}),
    lambda handler: handler.reply(200, handler.content, {"Content-Length": None}, cut=500),
    lambda handler: handler.reply(200, handler.content, {"Content-Length": 10**9}),
    lambda handler: handler.reply(200, handler.content + b"more", {"Content-Length": None}),
    lambda handler: handler.reply(200, handler.content[:-40] + bytes(40)),
]


@tiers(3, 40)
def test_a_flaky_mirror_never_gives_wrong_bytes(cli, vendor, rounds, record_property):
    cli(*BUILD)
    reference, endings = shown(cli.dist), Counter()
    for seed in range(rounds):
        print("seed", seed)
        for folder in (cli.dist, cli.cache):
            shutil.rmtree(folder)
        vendor.server.script = random.Random(seed).choices(MISBEHAVIOURS, k=4)
        endings[end := ending(cli.start(*BUILD, "--timeout", "0.5", "--retries", "4"))] += 1
        assert_sound_cache(cli)
        if end != "coped":
            assert not shown(cli.dist)
            vendor.server.script = []
            cli(*BUILD)
        assert shown(cli.dist) == reference
    record_property("endings", dict(endings))


@tiers(1, 10)
def test_builds_share_a_cache_and_a_folder_while_one_is_killed(cli, vendor, shim, rounds):
    jobs = [BUILD, BUILD, (*BUILD, "--without", "cudnn"), (*BUILD, "--components", "runtime")]
    for job in jobs:
        cli(*job)
    reference, count = shown(cli.dist), cli.folder / "count"
    for seed in range(rounds):
        for folder in (cli.dist, cli.cache):
            shutil.rmtree(folder)
        count.write_text("")
        env = {"LD_PRELOAD": shim, "FAULT_ROOT": cli.folder, "FAULT_KIND": "kill"}
        env |= {"FAULT_AT": random.Random(seed).randrange(1, 200), "FAULT_COUNT": count}
        victim, others = cli.start(*jobs[0], env=env), [cli.start(*job) for job in jobs[1:]]
        assert [ending(process) for process in (victim, *others)] == ["killed"] + ["coped"] * 3
        assert_sound_cache(cli)
        assert shown(cli.dist) == reference


@pytest.mark.parametrize(
    ("name", "content", "arguments", "expected"),
    [
        ("s.toml", None, "list --config s.toml", "larger than 8 MiB"),
        ("s.toml", b"a = " + b"[" * 10**6, "list --config s.toml", "not valid TOML"),
        ("s.toml", b"a." * 10**6 + b"a = 1", "list --config s.toml", "nested"),
        ("s.toml", b"[" + b'"\\"" . ' * 10**5 + b"a]", "list --config s.toml", "nested"),
        ("m/cuda/11.8.0.toml", None, "show cu118 --meta m", "larger than 8 MiB"),
        ("r/cuda.toml", b"format = 1\n[" + b"a." * 99 + b"a]", "list --recipes r", "nested"),
        ("l.json", None, "--lock l.json", "larger than 8 MiB"),
        ("l.json", b"[" * 10**6, "--lock l.json", "not valid JSON"),
        ("t/sdkpack-manifest.json", None, "verify t", "larger than 512 MiB"),
        ("a.exe", None, "inspect a.exe", "holds no 7z archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_input_past_a_limit_is_refused_under_a_cap(cli, name, content, arguments, expected):
    (path := cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content or b"MZ")
    if content is None:
        os.truncate(path, 100 << 30)
    caps = [need("prlimit"), f"--data={768 << 20}", "--cpu=10"]
    process = cli.start(*arguments.split(), prefix=caps)
    assert expected in process.communicate()[1] and process.returncode in (2, 3)
