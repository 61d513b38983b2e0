"""`catalog FILE` with a companion's own wheel, conda package or archive."""

import json
import zipfile

import pytest
from support import standins

from sdkpack import api
from sdkpack.base.zstd import zstd
from sdkpack.catalog import companion_files
from sdkpack.catalog.updates import companions
from sdkpack.pipeline.site import Site

# The tables have no 9.99, only archives of 9.5, and 9.10 from every source.
NEW, AS_ARCHIVES, FROM_ALL = "9.99.0.1", "9.5.0.50", "9.10.2.21"
HEADER = b"// the one at hand\n"


def wheel(folder, version, line=11):
    files = {"include/cudnn.h": HEADER, "lib/libcudnn.so.9": standins.library("libcudnn.so.9")}
    members = {f"cudnn/{name}": content for name, content in files.items()}
    return standins.make_wheel(folder, f"nvidia-cudnn-cu{line}", version, members)


def archive(folder, version, name=None):
    top = f"cudnn-linux-x86_64-{version}_cuda11-archive"
    files = standins.cudnn(version) | {f"{top}/include/cudnn.h": HEADER}
    return standins.make_tar(folder / (name or f"{top}.tar.xz"), files, "xz")


def conda_package(folder, name, version, files):
    index = {"name": name, "version": version, "subdir": "linux-64"}
    index["depends"] = ["__glibc >=2.28", "cuda-version >=11,<12.0a0"]
    parts = {"info": {"info/index.json": json.dumps(index).encode()}, "pkg": files}
    parts["info"]["info/licenses/LICENSE"] = b"terms"
    stem = f"{name}-{version}-h0_0"
    with zipfile.ZipFile(path := folder / f"{stem}.conda", "w") as outer:
        outer.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        for part, members in parts.items():
            plain = standins.make_tar(folder / "part.tar", members).read_bytes()
            outer.writestr(f"{part}-{stem}.tar.zst", zstd.compress(plain))
    return path


def header_built(cli, runfile, version):
    given = ("--installer", runfile, "--allow-unpinned", "--meta", "meta", "--offline")
    tree = cli.tree("--sdk", "cu118", "--with", f"cudnn={version}", *given)
    return (tree / "include/cudnn.h").read_bytes()


@pytest.mark.parametrize(("make", "version"), [(wheel, NEW), (wheel, AS_ARCHIVES), (archive, NEW)])
def test_a_build_takes_the_file_with_no_network(cli, runfile, make, version):
    file = make(cli.folder, version)
    assert "+sha256" in cli("catalog", file, "--meta", "meta", "--dry-run").stdout
    assert not cli.cached() and not (cli.folder / "meta").exists()
    assert f"--with cudnn={version}" in cli("catalog", file, "--meta", "meta").stderr
    assert "nothing changed" in cli("catalog", file, "--meta", "meta").stdout
    file.unlink()
    assert header_built(cli, runfile, version) == HEADER


def test_a_preferred_file_leaves_other_lines_as_they_were(cli):
    cli("catalog", wheel(cli.folder, AS_ARCHIVES), "--meta", "meta")
    plan = ("--with", f"cudnn={AS_ARCHIVES}", "--meta", "meta", "--dry-run")
    for sdk, ending in (("cu118", ".whl"), ("cu124", "_cuda12-archive.tar.xz")):
        files = cli.json("--sdk", sdk, *plan)["files"]
        (name,) = (file["filename"] for file in files if "cudnn" in file["filename"])
        assert name.endswith(ending)


def test_conda_packages_are_added_one_by_one(cli, runfile):
    files = {"lib/libcudnn.so.9": standins.library("libcudnn.so.9")}
    library = conda_package(cli.folder, "libcudnn", NEW, files)
    headers = conda_package(cli.folder, "libcudnn-dev", NEW, {"include/cudnn.h": HEADER})
    assert "also needs libcudnn-dev" in cli("catalog", library, "--meta", "meta").stderr
    assert "also needs" not in cli("catalog", headers, "--meta", "meta").stderr
    assert 'variant = "11"' in (cli.folder / f"meta/cudnn/{NEW}.toml").read_text()
    assert header_built(cli, runfile, NEW) == HEADER


def test_other_bytes_under_a_pinned_name_need_repin(cli, runfile):
    file = archive(cli.folder, FROM_ALL)
    assert "contradicts" in cli("catalog", file, "--meta", "meta", status=3).stderr
    assert not cli.cached()
    cli("catalog", file, "--meta", "meta", "--repin")
    assert header_built(cli, runfile, FROM_ALL) == HEADER


def test_what_a_name_does_not_tell_can_be_given(cli, runfile):
    file = archive(cli.folder, NEW, "download.tar.xz")
    named = ("catalog", file, "--meta", "meta", "--sdk", f"cudnn-{NEW}")
    assert "Pass --platform" in cli(*named, status=2).stderr
    cli(*named, "--platform", "linux-64")
    assert header_built(cli, runfile, NEW) == HEADER


def test_files_that_are_not_the_companions_are_refused(cli):
    other = standins.make_wheel(cli.folder, "numpy", "2.0", {})
    assert "no recipe knows" in cli("catalog", other, "--meta", "meta", status=2).stderr
    file = wheel(cli.folder, NEW)
    refusal = cli("catalog", file, "--sdk", "nccl-2.99", "--meta", "meta", status=2).stderr
    assert "is a file of cudnn" in refusal
    file.write_bytes(file.read_bytes()[:-30])
    cli("catalog", file, "--meta", "meta", status=3)
    assert not (cli.folder / "meta").exists()


def test_the_recipe_reads_the_names_that_the_tables_pin_as_the_tables_do(tmp_path):
    catalog = Site(api.Settings()).catalog
    seen = set()
    for product in companions(catalog):
        for version in catalog.versions(product):
            for file in catalog.table(product, version).files:
                is_old_cudnn = product == "cudnn" and file.source == "installer"
                if file.source == "conda" or (is_old_cudnn and "-archive" not in file.name):
                    continue
                (told,) = companion_files._identities(tmp_path / file.name, file.container, catalog)
                assert (told.product, told.platform) == (product, file.platform), file.name
                assert told.version.removesuffix(".post1") == version, file.name
                assert told.line in ("", file.variant), file.name
                assert told.requirement == (file.requirement or ""), file.name
                seen.add(product)
    assert seen == set(companions(catalog)) - {"gcc"}
