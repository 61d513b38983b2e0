"""Seeded property tests of checksums, decompression and headers."""

import gzip
import io
import lzma
import subprocess
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import standins
from support.programs import need
from support.strategies import EDITS, edited, pieces

from sdkpack.extractors.cksum import Cksum
from sdkpack.extractors.compression import decompressed
from sdkpack.extractors.makeself_header import parse_header
from sdkpack.extractors.tar import tar_members
from sdkpack.model import SdkpackError, zstd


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
