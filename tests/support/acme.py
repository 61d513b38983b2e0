"""Tiny releases of a made-up SDK, as bundles whose Python is a placeholder."""

import gzip
import io
import tarfile
from pathlib import Path
from unittest import mock

from support import standins
from support.standins import File

RECIPE = """
format = 1
name = "acme"
summary = "The Acme SDK"
license = "LicenseRef-Acme"
platforms.linux-64 = {}
[components]
libs = { summary = "libraries", profile = "runtime" }
compiler = { summary = "compiler", needs = { libs = "links to them" } }
docs = { summary = "manuals" }
[sources.installer]
summary = "Acme's tarballs"
licenses = ["*/LICENSE"]
rules = [
  { input = "libs", from = "*", only = ["lib/**"], component = "libs" },
  { input = "compiler", from = "*", only = ["bin/**"], component = "compiler" },
  { input = "docs", from = "*", only = ["doc/**"], component = "docs" },
]
[layout]
environment.variables = { ACME_HOME = "" }
"""
FOLDERS = {"libs": "lib/", "compiler": "bin/", "docs": "doc/"}
USUAL = {
    "lib/data": b"data\n",
    "lib/deep/er/same": b"the same in all\n",
    "bin/acmecc": b"#!/bin/sh\n",
    "doc/manual": b"manual\n",
}


def placeholder_runtime():
    """For a `with` statement around a build."""
    files = {"bin/python": b"#!/bin/sh\n", "lib/python3.14/os.pyc": b"a module"}
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            info.mode = 0o755 if name == "bin/python" else 0o644
            archive.addfile(info, io.BytesIO(content))
    packed = gzip.compress(plain.getvalue(), mtime=0)
    return mock.patch("sdkpack.stages.emit.bundle.emitter.packed_runtime", lambda _: packed)


def describe(cli, version, files):
    """Writes the tarballs, table and recipe; returns the arguments that build them."""
    standins.write_folder(cli.folder, {"recipes/acme.toml": RECIPE.encode()})
    (drop := cli.folder / "drop").mkdir(exist_ok=True)
    rows = []
    for name, folder in FOLDERS.items():
        members = {"acme/LICENSE": b"terms\n"}
        for path, content in files.items():
            if path.startswith(folder):
                members[f"acme/{path}"] = File(content, 0o755 if name == "compiler" else 0o644)
        archive = standins.make_tar(drop / f"{name}.tar", members)
        row = {"source": "installer", "input": name, "container": "tar", **standins.pin(archive)}
        rows.append(row | {"url": f"https://acme.example/{name}.tar"})
    standins.write_table(cli.folder / f"meta/acme/{version}.toml", *rows)
    site = ("--meta", "meta", "--recipes", "recipes", "--mirror", f"https://acme.example={drop}")
    chosen = [name for name, top in FOLDERS.items() if any(p.startswith(top) for p in files)]
    return ("--sdk", f"acme-{version}", *site, "--components", ",".join(chosen))


class Release:
    """`changes` are to the usual files; None leaves one out."""

    def __init__(self, bundler, name, version, changes=(), *options):
        self.name = name
        self.version = version
        self.files = {k: v for k, v in (USUAL | dict(changes)).items() if v is not None}
        self.components = {c for c, top in FOLDERS.items() if any(p[:4] == top for p in self.files)}
        arguments = describe(bundler, version, self.files)
        with placeholder_runtime():
            result = bundler.json(*arguments, "--format", "bundle", "--out", name, *options)
        self.file = Path(result["artifacts"][0]["path"])
        sidecars = {item["format"]: Path(item["path"]) for item in result["sidecars"]}
        self.manifest = sidecars["manifest"]
        self.chunk_index = sidecars.get("chunks")

    def __repr__(self):
        return self.name

    def files_of(self, components):
        tops = tuple(FOLDERS[name] for name in components)
        return {path: content for path, content in self.files.items() if path.startswith(tops)}
