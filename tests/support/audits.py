"""Locks and stand-in builds to audit, and ways to read the result."""

import json

from sdkpack import api
from support import standins
from support.programs import REPOSITORY
from support.standins import TARGET

TABLE = REPOSITORY / "meta/advisories/nvidia.toml"
STORED = REPOSITORY / "tests/stored"
ACME = ("--config", STORED / "audit-0.2/sdkpack.toml")
TOOLS = {
    "builds/cuda_cuobjdump/bin/cuobjdump": standins.File(b"cuobjdump", 0o755),
    "builds/cuda_nvdisasm/bin/nvdisasm": standins.File(b"nvdisasm", 0o755),
    f"builds/libnvjpeg/{TARGET}/lib/libnvjpeg.so.11.9.0.86": standins.library("libnvjpeg.so.11"),
}


def lock_of(cli, sdk, **fields):
    """From the built-in tables."""
    lock = api.plan(api.Request(sdk=sdk, **fields), api.Settings(cache=cli.cache)).lock
    path = cli.folder / lock.filename
    path.write_bytes(lock.to_bytes())
    return path.name


def advisories_of(cli, *arguments, **options):
    (build,) = cli.json("audit", *arguments, **options)["builds"]
    return {item["id"]: item for item in build["advisories"]}


def in_state(advisories, state):
    return {name for name, item in advisories.items() if item["state"] == state}


def waive(cli, *waivers):
    """Gives the options that apply these (id, reason, until)."""
    text = "".join(
        f"[[waivers]]\nid = {json.dumps(name)}\nreason = {json.dumps(reason)}\n"
        + (f"until = {until}\n" if until else "")
        for name, reason, until in waivers
    )
    (cli.folder / "waivers.toml").write_text(text)
    return ("--config", "waivers.toml")


def said(done):
    """Standard output, without its line breaks."""
    return " ".join(done.stdout.split())
