"""Seeded property tests of the parsers and the path handling."""

import errno
import fcntl
import gzip
import io
import lzma
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import standins
from support.programs import need, run

from sdkpack.base.locks import locked, try_lock
from sdkpack.base.paths import clean_path, follow
from sdkpack.extractors.cksum import Cksum
from sdkpack.extractors.compression import decompressed
from sdkpack.extractors.makeself_header import parse_header
from sdkpack.extractors.tar import tar_members
from sdkpack.model import SdkpackError, zstd
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.stages.layout.elf import ElfProbe
from sdkpack.tree.writer import EPOCH, TreeWriter

PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", ""]), min_size=1, max_size=4).map("/".join)
EDITS = st.lists(st.tuples(st.integers(0, 2500), st.binary(min_size=1, max_size=4)), max_size=4)


def pieces(content, size):
    return [content[at : at + size] for at in range(0, len(content), size)]


def edited(content, edits):
    for at, patch in edits:
        content = content[:at] + patch + content[at + len(patch) :]
    return content


@given(st.text() | PATHS)
def test_a_clean_path_stays_inside(name):
    with suppress(SdkpackError):
        cleaned = clean_path(name)
        assert os.path.normpath(f"/top/{cleaned}") == f"/top/{cleaned}".rstrip("/")
        assert clean_path(cleaned) == cleaned


@given(PATHS | st.text("ab é./", max_size=12))
def test_only_a_path_that_is_absolute_or_climbs_is_refused(name):
    if name.startswith("/") or ".." in name.split("/"):
        with pytest.raises(SdkpackError, match="unsafe path"):
            clean_path(name)
    else:
        assert (clean_path(name) or ".") == os.path.normpath(name)


@given(st.lists(st.tuples(PATHS, st.none() | PATHS), max_size=6))
def test_the_writer_keeps_everything_inside_and_follow_agrees_with_the_kernel(entries):
    with tempfile.TemporaryDirectory() as folder, suppress(SdkpackError):
        root, links = Path(folder).resolve() / "root", {}
        writer = TreeWriter(root)
        try:
            for path, target in entries:
                if target is None:
                    with writer.file(path, 0o644, 0):
                        pass
                else:
                    writer.link(path, target)
                    links[clean_path(path)] = target
            writer.finish()
        finally:
            assert os.listdir(folder) == ["root"]
        for link in links:
            if (root / link).exists():
                assert (root / link).resolve() == root / follow(link, links)


@given(st.lists(st.sampled_from(["a", "b"]), min_size=1, max_size=4))
def test_the_writer_takes_a_file_and_a_link_that_stay_inside(folders):
    path = "/".join([*folders, "file"])
    with tempfile.TemporaryDirectory() as folder:
        writer = TreeWriter(Path(folder, "root"))
        with writer.file(path, 0o644, 4) as stream:
            stream.write(b"text")
        writer.link("other/link", f"../{path}")
        writer.finish()
        assert (writer.root / "other/link").read_bytes() == b"text"
    assert follow("other/link", {"other/link": f"../{path}"}) == path


@given(st.binary(max_size=3000), st.integers(1, 700))
def test_cksum_agrees_with_the_program(content, size):
    digest = Cksum()
    for piece in pieces(content, size):
        digest.update(piece)
    assert (
        digest.hexdigest().encode()
        == subprocess.check_output([need("cksum")], input=content).split()[0]
    )


@given(
    st.sampled_from([gzip.compress, lambda data: lzma.compress(data, preset=0), zstd.compress]),
    st.lists(
        st.binary() | st.sampled_from([2**20 - 1, 2**20, 2**21]).map(bytes), min_size=1, max_size=3
    ),
    st.integers(1, 5000),
)
def test_decompression_does_not_depend_on_chunk_borders(compress, parts, size):
    packed = b"".join(map(compress, parts))
    assert b"".join(decompressed(pieces(packed, size))) == b"".join(parts)
    with pytest.raises(SdkpackError):
        b"".join(decompressed(pieces(packed[:-1], size)))


@given(edits=EDITS, length=st.integers(0, 40_000))
def test_a_damaged_makeself_header_is_refused_or_stays_within_the_file(runfile, edits, length):
    assert parse_header(runfile.read_bytes(), runfile.stat().st_size).payloads
    content = edited(runfile.read_bytes(), edits)[: length or None]
    with suppress(SdkpackError):
        assert all(
            p.offset + p.size <= len(content) for p in parse_header(content, len(content)).payloads
        )


@pytest.fixture(scope="module")
def small_tar(tmp_path_factory):
    return standins.make_tar(
        tmp_path_factory.mktemp("t") / "t", {"a": b"1", "b": b"2", "c": b"3"}
    ).read_bytes()


@given(edits=EDITS)
def test_a_damaged_tar_is_refused_or_has_all_its_members(small_tar, edits):
    def names(content):
        return [member.path for member in tar_members([content])]

    assert names(small_tar) == ["a", "b", "c"]
    with suppress(SdkpackError):
        damaged = edited(small_tar, edits)
        found = names(damaged)
        if found != ["a", "b", "c"]:  # tar's checksum is a plain sum, so two edits can cancel
            with tarfile.open(fileobj=io.BytesIO(damaged)) as archive:
                assert len(found) == 3 and found == archive.getnames()


def probe(content, size):
    elf = ElfProbe()
    for piece in pieces(content, size):
        elf.feed(piece)
    return elf.result()


@given(EDITS, st.integers(50, 5000))
def test_the_elf_probe_survives_damage_at_any_chunk_size(edits, size):
    content = edited(standins.library("libx.so.1"), edits)
    assert probe(content, size) == probe(content, len(content))


def test_the_elf_probe_agrees_with_readelf_on_a_large_library(tmp_path):
    source = (
        "#include <math.h>\nconst char a[50<<20]={1}; char b[30<<20]={1}; "
        "double f(double x){return exp(x);}"
    )
    run(
        "gcc",
        "-xc",
        "-",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libbig.so.3",
        "-lm",
        "-o",
        tmp_path / "l",
        input=source,
    )
    told = run("readelf", "-dV", tmp_path / "l").stdout
    elf = probe((tmp_path / "l").read_bytes(), 1 << 20)
    assert (elf.soname, list(elf.needed)) == ("libbig.so.3", re.findall(r"NEEDED.*\[(.*)\]", told))
    assert elf.glibc == max(
        re.findall(r"GLIBC_([\d.]+)", told), key=lambda v: list(map(int, v.split(".")))
    )


@pytest.mark.parametrize("failure", [None, errno.ENOLCK, errno.ENOSYS])
def test_the_lock_excludes_with_and_without_flock(tmp_path, monkeypatch, failure):
    def unsupported(*_):
        raise OSError(failure, "no locks here")

    if failure:
        monkeypatch.setattr(fcntl, "flock", unsupported)
    counter = tmp_path / "counter"
    counter.write_text("0")

    def count(_):
        with locked(tmp_path / "lock"):
            counter.write_text(str(int(counter.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(40)))
    assert counter.read_text() == "40" and os.listdir(tmp_path) == ["counter"]
    if failure:
        gone = run(sys.executable, "-c", "import os; print(os.getpid())").stdout.strip()
        standins.write_folder(
            tmp_path, {f"lock.d/{gone}@{os.uname().nodename}": b"", "far.d/1@elsewhere": b""}
        )
        count(0)
        assert try_lock(tmp_path / "far") is None


NAMES = st.text("ab/. é-", min_size=1, max_size=120).filter(lambda name: name.strip("/") == name)


@given(
    st.lists(st.tuples(NAMES, st.binary(max_size=1100)), max_size=5),
    st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
    st.integers(100, 3000),
)
def test_our_tar_headers_agree_with_tarfile(files, form, size):
    theirs, ours = bytearray(), bytearray()
    for name, content in files:
        info = tarfile.TarInfo(name)
        info.size, info.mtime = len(content), EPOCH
        theirs += info.tobuf(form, "utf-8") + content + bytes(-len(content) % 512)
        TarWriter(ours.extend).whole_file(name, content)
    assert form == tarfile.PAX_FORMAT or ours == theirs
    members = tar_members(pieces(bytes(theirs + bytes(1024)), size))
    assert [(member.path, b"".join(member.content)) for member in members] == files
