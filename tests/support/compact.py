"""Extent tables and chunk indexes that no build would write."""

import dataclasses
import hashlib
import io

from sdkpack.base.zstd import zstd
from sdkpack.installer.bundle import open_bundle
from sdkpack.installer.cargo import Places
from sdkpack.installer.extents import BASE_ROW, CONTENT_ROW, COUNTS, EXTENT_ROW
from sdkpack.installer.packs import Packs
from sdkpack.model import Entry
from sdkpack.stages.emit.bundle.volumes import Piece, index_rows, write_volumes
from support.standins import sha256

PACKED = b"abcdefgh"
OLD = b"0123"
CONTENTS = {"a": b"abcdab", "b": b"cd12efgh"}
FILES = [
    *(Entry(path, "c", size=len(text), sha256=sha256(text)) for path, text in CONTENTS.items()),
    Entry("link", "c", "link", target="a"),
]
A, B, LINK, BASE, PACK = range(5)
EXTENTS = {A: [(PACK, 0, 4), (A, 0, 2)], B: [(A, 2, 2), (BASE, 1, 2), (PACK, 4, 4)]}


def table(changes=(), counts=None):
    extents = EXTENTS | dict(changes)
    rows = [row for each in extents.values() for row in each]
    return b"".join(
        [
            COUNTS.pack(*(counts or (1, 1, len(extents), len(rows)))),
            BASE_ROW.pack(hashlib.sha256(OLD).digest(), len(OLD)),
            *(CONTENT_ROW.pack(row, len(each)) for row, each in extents.items()),
            *(EXTENT_ROW.pack(*row) for row in rows),
        ]
    )


def make_files(extent_table, folder):
    """Whatever the table gives, by path. No hash is checked, and any base is OLD."""
    folder.mkdir(exist_ok=True)
    (folder / "old").write_bytes(OLD)
    cargo = Packs(extent_table, lambda _: io.BytesIO(zstd.compress(PACKED)))
    places = Places(lambda entry: folder / entry.path, folder / "scratch", lambda _: folder / "old")
    wanted = list(filter(cargo.carries, FILES))
    for files in cargo.streams(wanted, places):
        for entry, chunks in files:
            with places.path_of(entry).open("wb", buffering=0) as stream:
                stream.writelines(chunks)
    return {entry.path: places.path_of(entry).read_bytes() for entry in wanted}


def sealed(content):
    """A chunk index with the right checksum."""
    return content + hashlib.sha256(content).digest()


def with_member(file, name, change, folder):
    """A copy of a bundle or a patch whose hashes all agree with the changed member."""
    with open_bundle(file) as bundle:
        contents = {name: bundle.member(name).read() for name, _, _ in bundle.index.members}
        contents[name] = change(contents[name])
        members = [Piece.of(*item) for item in contents.items() if item[1] is not None]
        index = dataclasses.replace(bundle.index, members=index_rows(members))
        manifest = bundle.manifest
        runtime = Piece.of("runtime", bundle.runtime())
    folder.mkdir()
    (volume,) = write_volumes(
        "changed", manifest, runtime=runtime, index=index, members=members, work=folder, split=None
    )
    return volume.draft
