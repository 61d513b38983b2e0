"""A manifest is read piece by piece, with the result of reading it whole."""

import dataclasses
import io
import json
import sys
import tracemalloc
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdkpack.artifacts.documents import read_manifest_bytes
from sdkpack.model import Entry, IntegrityError, Manifest, SdkpackError
from sdkpack.tree import manifest_rows
from sdkpack.tree.activation import activation_script, environment
from sdkpack.tree.manifest import (
    MANIFEST_NAME,
    Environment,
    keep_none,
    load_manifest,
    parse_manifest,
    read_manifest,
    read_manifest_head,
)


def manifest_of(files):
    variables = Environment({"ACME_HOME": ""})
    return Manifest("acme", "1.0", "linux-64", "installer", False, {}, variables, [], [], files)


def numbered(count):
    file = Entry("", "toolkit", size=4000, blob="acme-toolkit_1.0_linux-x86_64.run")
    return [
        dataclasses.replace(file, path=f"lib/f{n}", sha256=f"{n:064x}", member=f"top/lib/f{n}")
        for n in range(count)
    ]


SAMPLE = manifest_of([*numbered(3), Entry("lib/é", "toolkit", "link", 0o777, target="f0")])
WRITTEN = SAMPLE.to_bytes()
DOCUMENT = json.loads(WRITTEN)
OTHER_LAYOUTS = {
    "indented": json.dumps(DOCUMENT, indent=1).encode(),
    "one line": json.dumps(DOCUMENT, ensure_ascii=False).encode(),
    "sorted keys": json.dumps(DOCUMENT, indent=1, sort_keys=True).encode() + b"\n",
    "BOM": WRITTEN.decode().encode("utf-8-sig"),
    "CRLF": WRITTEN.replace(b"\n", b"\r\n"),
    "UTF-16": WRITTEN.decode().encode("utf-16"),
    "UTF-16 with no BOM": WRITTEN.decode().encode("utf-16-le"),
    "a field of a file": WRITTEN.replace(b', "kind"', b', "later": [{},\n  {"path": 1}], "kind"'),
    "a field first": WRITTEN.replace(b"{", b'{"later": {"a": 1,\n "files": [\n]},', 1),
    "a field last": WRITTEN.removesuffix(b"\n}\n") + b',\n "later": [\n  1\n ]\n}\n',
}
SCRAPS = st.sampled_from(
    [
        *(bytes([byte]) for byte in b'{}[],":\\/.-01 \n\r\0\xff'),
        b"",
        manifest_rows.FILES_OPENING,
        manifest_rows.FILES_CLOSING,
        b'},\n  {"path": ',
        b"],[",
    ]
)


def outcome(content):
    try:
        return parse_manifest(content, "m")
    except SdkpackError as error:
        return type(error), error.message


def outcome_of_the_whole(content):
    with mock.patch.object(manifest_rows, "split_head", side_effect=ValueError):
        return outcome(content)


@given(st.lists(st.text(), max_size=5), st.integers(1, 400))
def test_what_sdkpack_wrote_is_never_decoded_whole(members, piece_bytes):
    files = [Entry(f"f{n}", "libs", member=member) for n, member in enumerate(members)]
    manifest = manifest_of(files)
    with (
        mock.patch.object(manifest_rows, "PIECE_BYTES", piece_bytes),
        mock.patch("sdkpack.tree.manifest.parse_json", side_effect=AssertionError),
    ):
        assert parse_manifest(manifest.to_bytes(), "m") == manifest


@given(st.integers(0, len(WRITTEN)), st.integers(0, 3), SCRAPS, st.integers(1, 400))
def test_an_edit_has_the_same_outcome_in_pieces_as_whole(back, cut, scrap, piece_bytes):
    place = len(WRITTEN) - back
    content = WRITTEN[:place] + scrap + WRITTEN[place + cut :]
    with mock.patch.object(manifest_rows, "PIECE_BYTES", piece_bytes):
        assert outcome(content) == outcome_of_the_whole(content)


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
def test_other_layouts_open(tmp_path, monkeypatch, layout):
    content = OTHER_LAYOUTS[layout]
    (tmp_path / MANIFEST_NAME).write_bytes(content)
    monkeypatch.setattr(manifest_rows, "PIECE_BYTES", 200)
    assert parse_manifest(content, "m") == SAMPLE
    assert load_manifest(lambda: io.BytesIO(content), "m") == SAMPLE
    assert read_manifest(tmp_path) == SAMPLE
    assert read_manifest_head(tmp_path) == manifest_of([])


@pytest.mark.parametrize("layout", ["BOM", "CRLF", "UTF-16", "UTF-16 with no BOM"])
def test_a_manifest_that_was_saved_as_text_gives_its_first_bytes(tmp_path, layout):
    (tmp_path / MANIFEST_NAME).write_bytes(OTHER_LAYOUTS[layout])
    assert read_manifest_bytes(tmp_path / MANIFEST_NAME) == WRITTEN


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"path": "lib/f1"', b'"path": "lib/f0"', "twice"),
        (b'"path": "lib/f1"', b'"path": "lib/f0/a"', "below a file"),
        (b'"path": "lib/f1"', b'"path": "./f1"', "not a plain path"),
        (b'"target": "f0"', b'"target": "../../f0"', "out of the tree"),
        (b'"mode": 420', b'"mode": true', "cannot be bool"),
        (b'"size": 4000', b'"size": -1', "impossible"),
        (b"}\n ]\n}\n", b"},\n\n ]\n}\n", "not valid JSON"),
    ],
)
def test_files_are_checked_even_if_none_is_kept(old, new, cause):
    with pytest.raises(IntegrityError, match=cause):
        parse_manifest(WRITTEN.replace(old, new), "m", keep_none)


def test_a_reader_chooses_what_to_keep():
    assert parse_manifest(WRITTEN, "m", keep_none) == manifest_of([])
    files = {entry.path: entry for entry in numbered(2)}
    kept = parse_manifest(WRITTEN, "m", lambda entry: files.get(entry.path)).files
    assert list(map(id, kept)) == list(map(id, files.values()))


def test_reading_takes_little_more_room_than_the_files_own_values(tmp_path, monkeypatch):
    files = numbered(2000)
    (tmp_path / MANIFEST_NAME).write_bytes(manifest_of(files).to_bytes())
    monkeypatch.setattr(manifest_rows, "PIECE_BYTES", 4096)
    values = (value for e in files for value in (e, e.path, e.size, e.sha256, e.member))
    floor = sum(map(sys.getsizeof, values))
    tracemalloc.start()
    try:
        manifest = read_manifest(tmp_path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert manifest.files == files
    assert peak < 1.4 * floor


def test_activation_reads_no_row(tmp_path):
    (tmp_path / MANIFEST_NAME).write_bytes(WRITTEN)
    with mock.patch("sdkpack.tree.manifest.Entry", side_effect=AssertionError):
        assert environment(tmp_path)["ACME_HOME"] == str(tmp_path)
        assert str(tmp_path) in activation_script(tmp_path)


@pytest.mark.parametrize(
    "content",
    [WRITTEN[:-3], WRITTEN[:-200], WRITTEN.replace(b'"acme"', b'"a; b"'), b""],
    ids=["no end", "cut in a row", "a bad name", "empty"],
)
def test_activation_refuses_a_cut_manifest_or_a_damaged_head(tmp_path, content):
    (tmp_path / MANIFEST_NAME).write_bytes(content)
    with pytest.raises(IntegrityError):
        environment(tmp_path)
