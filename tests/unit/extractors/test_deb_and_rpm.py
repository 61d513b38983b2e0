"""deb and rpm files from the real dpkg-deb and rpmbuild, against what their own tools extract."""

import os
import stat

import pytest
from support import standins
from support.bundles import flip, snapshot
from support.programs import need, run, shell
from support.standins import HardLink, Link, noise, program
from support.system_packages import make_deb, make_rpm

from sdkpack.archives import extractor_for
from sdkpack.base.paths import clean_path
from sdkpack.model import IntegrityError


def extracted(path):
    found = {}
    for member in extractor_for(path).members(path, lambda _: None):
        name = clean_path(member.path)
        if member.kind == "file":
            found[name] = (standins.sha256(b"".join(member.content)), stat.S_IFREG | member.mode)
        elif member.kind != "folder":
            found[name] = (
                found[clean_path(member.target)] if member.kind == "hardlink" else member.target
            )
    return found


ODD = {"a/big": noise(300_001), "a/twin": HardLink("a/big"), "a/empty": b"", "a/é x": program("x")}
ODD |= {"a/also empty": HardLink("a/empty"), "b/link": Link("../a/big")}


@pytest.mark.parametrize("payload", ["w6.gzdio", "w2.xzdio", "w3.zstdio", "w9.bzdio", "w0.ufdio"])
def test_an_rpm_gives_what_rpm2cpio_gives(tmp_path, payload):
    need("rpm2cpio"), need("cpio")
    package = make_rpm(tmp_path / "a.rpm", ODD, payload)
    (tmp_path / "x").mkdir()
    shell('rpm2cpio "$1" | cpio -id', package, cwd=tmp_path / "x")
    assert extracted(package) == snapshot(tmp_path / "x") and len(extracted(package)) == len(ODD)


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.full) for name in ("gzip", "libnuma1", "perl-base")),
        "made:zstd",
        "made:gzip",
        "made:none",
    ],
)
def test_a_deb_gives_what_dpkg_gives(tmp_path, name):
    if name.startswith("made:"):
        make_deb(tmp_path / "a.deb", "aa", ODD, compression=name[5:])
    else:
        run("apt-get", "download", name, cwd=tmp_path)
    (package,) = tmp_path.glob("*.deb")
    run("dpkg", "-x", package, tmp_path / "x")
    assert extracted(package) == snapshot(tmp_path / "x") != {}


@pytest.mark.parametrize("kind", ["rpm", "deb"])
@pytest.mark.parametrize("damage", [100, 100_000, -30, "flip"])
def test_a_damaged_package(tmp_path, kind, damage):
    path = (
        make_rpm(tmp_path / "a", ODD, "w6.gzdio")
        if kind == "rpm"
        else make_deb(tmp_path / "a", "aa", ODD)
    )
    if damage == "flip":
        flip(path, -100_000)
    else:
        os.truncate(path, damage % path.stat().st_size)
    with pytest.raises(IntegrityError):
        extracted(path)
