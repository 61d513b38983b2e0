"""The 7z self-extractor, through 7-Zip and without it."""

import os
import random
import shutil
import sys
from pathlib import Path

import pytest
from support import windows
from support.bundles import flip
from support.standins import Link, noise

from sdkpack.extractors.sevenzip import SevenZipExtractor
from sdkpack.model import IntegrityError, SdkpackError

METHODS = {
    "default": (),
    "bcj2": windows.BCJ2,
    "bcj2, not solid": (*windows.BCJ2, "-ms=off"),
    "bcj2 as 7-Zip picks it": ("-mf=BCJ2",),
    "lzma and bcj": ("-m0=LZMA", "-mf=BCJ"),
    "delta": ("-mf=Delta:4",),
    "copy": ("-mx0",),
    "deflate": ("-m0=Deflate",),
    "bzip2": ("-m0=BZip2",),
    "ppmd": ("-m0=PPMd",),
}


@pytest.fixture(params=["7-Zip", "py7zr"])
def route(request, monkeypatch, tmp_path):
    """Call it once the archive is made."""
    hidden = windows.without_7zip(tmp_path / "no programs")["PATH"]
    return lambda: request.param == "py7zr" and monkeypatch.setenv("PATH", hidden)


def branchy(size, seed):
    """Bytes that are dense in what BCJ2 looks for, with addresses that it finds worth moving."""
    words = [b"\xe8", b"\xe9", b"\x0f", b"\x85", b"\x0f\x84", b"\0\0\0", b"\xff\xff\xff", b"\x10"]
    return b"".join(random.Random(seed).choices(words, k=size))


def read(path, wanted=lambda name: True):
    members = SevenZipExtractor().members(path, lambda _: None)
    return {
        m.path: Link(m.target) if m.kind == "link" else b"".join(m.content)
        for m in members
        if m.kind != "folder" and wanted(m.path)
    }


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_the_files(tmp_path, route, method):
    files = {
        "a/real code.dll": Path(shutil.which("bash")).read_bytes(),
        "a/é.exe": branchy(100_000, 1) + b"\xe8",
        "a/empty": b"",
        "b/noise": noise(100_000),
        "b/link": Link("noise"),
    }
    path = windows.make_exe(tmp_path / "setup.exe", files, *METHODS[method])
    route()
    assert read(path) == files
    assert read(path, lambda name: "noise" in name) == {"b/noise": files["b/noise"]}
    assert SevenZipExtractor().describe(path)["archive at"] == str(len(windows.STUB))


@pytest.mark.parametrize("chunk", [1, 3, 64])
def test_bcj2_does_not_depend_on_where_chunks_end(tmp_path, monkeypatch, chunk):
    files = {f"{seed}.exe": branchy(2000 + seed, seed) for seed in range(8)}
    path = windows.make_exe(tmp_path / "setup.exe", files, *windows.BCJ2)
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys.modules["sdkpack.extractors.sevenzip_decode"], "CHUNK", chunk)
    assert read(path) == files


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda path: os.truncate(path, 600_000), "no 7z archive"),
        (lambda path: os.truncate(path, 1_100_000), "truncated, 1100000 of"),
        (lambda path: flip(path, len(windows.STUB) + 50_000), "altered"),
        (lambda path: flip(path, -8010), "altered"),
    ],
    ids=["cut in the stub", "cut in the data", "bit in the data", "bit in the directory"],
)
def test_damage(tmp_path, route, damage, expected):
    files = {"a": noise(100_000), "b": branchy(50_000, 0)}
    damage(path := windows.make_exe(tmp_path / "setup.exe", files, *windows.BCJ2))
    route()
    with pytest.raises(IntegrityError, match=expected):
        read(path)


@pytest.mark.parametrize("names_too", ["off", "on"])
def test_a_password(tmp_path, names_too):
    path = windows.make_exe(tmp_path / "setup.exe", {"a": b"a"}, "-px", f"-mhe={names_too}")
    with pytest.raises(SdkpackError, match="encrypted"):
        read(path)
