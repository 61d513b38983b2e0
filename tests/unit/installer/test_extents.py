"""Packing files into extents and making them again, and tables that cannot be carried out."""

import io
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compact
from support.compact import BASE, LINK, PACK, A, B
from support.standins import noise, sha256

from sdkpack.base.zstd import zstd
from sdkpack.installer.cargo import Places
from sdkpack.installer.extents import MAX_CHUNKS, TABLE_MEMBER, ExtentTable
from sdkpack.installer.packs import Packs
from sdkpack.installer.unpacking import unpack
from sdkpack.model import Entry
from sdkpack.stages.emit.bundle import packer
from sdkpack.stages.emit.compressors import Zstd

BLOCKS = [b"", b"x", bytes(300_000), noise(5_000), noise(90_000, 1), noise(700_000, 2)]
CONTENTS = st.lists(st.lists(st.sampled_from(BLOCKS), max_size=4).map(b"".join), max_size=5)


def pack(contents, work, step):
    """The files, the members by name, and the chunk index's rows. Writes are of `step` bytes."""
    work.mkdir()
    files = [
        Entry(f"file-{9 - n}", f"part-{n}", size=len(content), sha256=sha256(content))
        for n, content in enumerate(contents)
    ]
    manifest = SimpleNamespace(files=sorted(files, key=lambda entry: entry.path))
    with ExitStack() as cleanup, mock.patch.object(packer, "_FULL_PACK", 100_000):
        packing = packer.Packer(work, Zstd("fast", 1), cleanup)
        for entry, content in zip(files, contents, strict=True):
            with packing.file(entry) as write:
                for start in range(0, len(content), step):
                    write(content[start : start + step])
        pieces = packing.finish(manifest)
    members = {
        piece.name: piece.source if piece.name == TABLE_MEMBER else piece.source.read_bytes()
        for piece in pieces
    }
    return manifest.files, members, b"".join(packing.chunk_rows(manifest))


def remake(files, members, wanted, folder):
    table = ExtentTable(io.BytesIO(zstd.decompress(members[TABLE_MEMBER])), files)
    cargo = Packs(table, lambda name: io.BytesIO(members[name]))
    places = Places(lambda entry: folder / entry.path, folder / "scratch")
    unpack(cargo.streams(wanted, places), lambda entry: places.path_of(entry).open("xb"))
    used = sum(path.stat().st_blocks * 512 for path in places.scratch.glob("*"))
    assert used <= cargo.scratch_bytes(wanted, places.find) + 4096 * len(files)
    return {path.name: sha256(path) for path in folder.glob("file-*")}


@settings(max_examples=40)
@given(CONTENTS, st.lists(st.booleans(), min_size=5), st.sampled_from([9_999, 70_001, 600_000]))
def test_any_choice_of_files_comes_back_however_they_were_written(contents, chosen, step):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        packed = pack(contents, folder / "one", step)
        assert pack(contents, folder / "other", 1 << 30) == packed
        files, members, _ = packed
        wanted = [entry for entry, is_chosen in zip(files, chosen, strict=False) if is_chosen]
        assert remake(files, members, wanted, folder) == {e.path: e.sha256 for e in wanted}


def test_a_chunk_is_stored_once_wherever_it_lies(tmp_path):
    code = noise(1_000_000)
    files, members, _ = pack([code, b"shifted" + code + code], tmp_path / "work", 1 << 20)
    table = ExtentTable(io.BytesIO(zstd.decompress(members[TABLE_MEMBER])), files)
    extents = [extent for name in table for extent in table.extents(name)]
    assert sum(e.length for e in extents if isinstance(e.source, int)) < 1_200_000
    assert len(extents) < 10


def test_a_choice_does_not_read_the_packs_that_it_has_no_use_for(tmp_path):
    files, members, _ = pack([noise(200_000, 1), noise(200_000, 2)], tmp_path / "work", 1 << 20)
    del members["packs/1.zst"]
    (second,) = (entry for entry in files if entry.component == "part-1")
    assert remake(files, members, [second], tmp_path) == {second.path: second.sha256}


def test_a_sound_table(tmp_path):
    table = ExtentTable(io.BytesIO(compact.table()), compact.FILES)
    assert compact.make_files(table, tmp_path) == compact.CONTENTS


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (compact.table({A: [(PACK, 0, 4), (A, 3, 2)]}), "points outside"),  # not yet made
        (compact.table({A: [(PACK, 0, 4), (B, 0, 2)]}), "points outside"),  # made later
        (compact.table({A: [(PACK, 0, 4), (LINK, 0, 2)]}), "points outside"),
        (compact.table({A: [(PACK, 0, 4), (BASE, 3, 2)]}), "points outside"),
        (compact.table({A: [(PACK, 0, 4), (PACK, 2, 2)]}), "points outside"),  # backwards
        (compact.table({A: [(PACK, 0, 4), (PACK + 1, 0, 2)]}), "points outside"),
        (compact.table({A: [(PACK, 0, 1 << 60)]}), "points outside"),
        (compact.table({A: [(PACK, 0, 0)]}), "points outside"),
        (compact.table({B: [(A, 5, 2)]}), "points outside"),
        (compact.table({B: [(A, 0, 2)]}), "do not add up to its size"),
        (compact.table({LINK: []}), "not a file"),
        (compact.table(counts=(1, 1, 2, MAX_CHUNKS + 1)), "the limit"),
        (compact.table()[:48] + b"\xff" * 8 + compact.table()[56:], "a base has over"),
        (compact.table(counts=(1, 1, 4, 5)), "more rows"),
        (compact.table(counts=(1, 1, 2, 6)), "counts do not add up"),
        (compact.table() + b"\0", "counts do not add up"),
        (compact.table()[:-1], "ends early"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_carried_out_is_refused(content, why):
    with pytest.raises(ValueError, match=why):
        ExtentTable(io.BytesIO(content), compact.FILES)


def test_a_table_that_would_expand_past_the_limit_is_refused():
    files = [Entry("a", "c", size=1 << 60), *compact.FILES[1:]]
    with pytest.raises(ValueError, match="512 GiB"):
        ExtentTable(io.BytesIO(compact.table({A: [(PACK, 0, 1 << 60)]})), files)
