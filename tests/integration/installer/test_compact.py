"""Compact bundles, and patches that are made from their chunk index."""

import json
import os
import shutil
import struct
from pathlib import Path

import pytest
from support import compact, roots
from support.acme import Release
from support.bundles import Made, flip, installed, sh, snapshot
from support.programs import need, run
from support.sbom import assert_is_cyclonedx
from support.standins import TARGET, noise, sha256

from sdkpack.base.zstd import zstd
from sdkpack.installer.extents import COUNTS, MAX_CHUNKS, TABLE_MEMBER

CODE = noise(600_000, 1)
CHANGED = CODE[:300_000] + b"a fix" + CODE[300_000:]
OLD = {"lib/libacme.so.1": CODE, "lib/libacme.a": b"!<arch>" + CODE, "doc/listing": CODE + b"."}
NEW = OLD | {"lib/libacme.so.1": None, "lib/libacme.so.2": CHANGED, "doc/listing": CHANGED + b"."}


@pytest.fixture(scope="module")
def old(bundler):
    return Release(bundler, "old", "1.0.0", OLD, "--compact")


@pytest.fixture(scope="module")
def new(bundler):
    return Release(bundler, "new", "1.1.0", NEW, "--compact")


@pytest.fixture(scope="module")
def plain(bundler):
    return Release(bundler, "plain", "1.1.0", NEW)


@pytest.fixture
def kept(cli, old):
    """The old manifest and its chunk index, without their bundle."""
    shutil.copy(old.chunk_index, cli.folder / "old.chunks")
    return Path(shutil.copy(old.manifest, cli.folder / "old.manifest.json"))


def tree_of(cli, release, *options):
    root = cli.folder / f"{release.name}{len(os.listdir(cli.folder))}"
    cli("install", release.file, "--prefix", root, *options)
    assert not list(root.glob(".sdkpack/work*"))
    return installed(root)


def capped():
    return [need("prlimit"), f"--data={400 << 20}", "--cpu=10"]


@pytest.mark.parametrize("components", ["all", "libs", "docs", "compiler"])
def test_it_gives_the_plain_bundles_tree(cli, new, plain, components):
    choice = ("--components", components)
    assert tree_of(cli, new, *choice) == tree_of(cli, plain, *choice)
    assert new.manifest.read_bytes() == plain.manifest.read_bytes()
    assert plain.chunk_index is None and b"\nformat=1\n" in plain.file.read_bytes()[:8192]


def test_the_same_bytes_twice_whatever_the_jobs(bundler, new):
    again = Release(bundler, "again", "1.1.0", NEW, "--compact", "--jobs", "5")
    assert again.file.read_bytes() == new.file.read_bytes()
    assert again.chunk_index.read_bytes() == new.chunk_index.read_bytes()


def test_a_build_under_the_same_name_leaves_no_foreign_index(bundler):
    made = Release(bundler, "both", "1.1.0", NEW, "--compact")
    size = made.file.stat().st_size
    flip(made.chunk_index, 30)  # in the manifest's hash, as if another release had built it
    assert Release(bundler, "both", "1.1.0", NEW).file.stat().st_size > 1.5 * size
    assert not made.chunk_index.exists()


def test_split_and_signed_on_a_host_with_only_busybox_and_glibc(cli, bundler):
    library = f"builds/libcublas/{TARGET}/lib/libcublas_static.a"
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := cli.folder / "key")
    media = ("--compact", "--split", "5M", "--sign", key)
    one = Made(bundler, "one", {library: CODE}, *media)
    two = Made(bundler, "two", {library: CHANGED})
    assert len(one.volumes) > 1
    sh(one.file, "--verify", "--require-signer", f"{key}.pub")
    cli("diff", one.manifest, two.file, "-o", one.file.with_name("patch.sh"))
    (opt := cli.folder / "opt").mkdir()
    inside = roots.entering(roots.busybox_root(cli.folder / "root"), media=one.file.parent, opt=opt)
    run(*inside, "sh", f"/media/{one.volumes[-1].name}", "--prefix", "/opt/p")
    assert installed(opt / "p") == one.tree
    run(*inside, "sh", "/media/patch.sh", "--prefix", "/opt/p")
    assert installed(opt / "p") == two.tree
    run(*inside, "/opt/p/bin/sdkctl", "rollback")
    assert installed(opt / "p") == one.tree


def test_extract_gives_the_tree_and_says_what_it_cannot(cli, new, plain):
    done = cli("install", new.file, "--prefix", "unused", "--extract", "x", "--components", "libs")
    assert "Only a plain bundle" in done.stdout and "every component" in done.stderr
    assert snapshot(cli.folder / "x/tree") == tree_of(cli, plain)
    assert_is_cyclonedx((cli.folder / "x/sbom.cdx.json").read_text())
    result = cli.json("install", plain.file, "--prefix", "unused", "--extract", "y")
    assert result["tree"] is None and Path(result["channel"]).is_dir()
    assert set(os.listdir(cli.folder / "x")) ^ set(os.listdir(cli.folder / "y")) == {
        "tree",
        "channel",
    }
    assert snapshot(cli.folder / "x/licenses") == snapshot(cli.folder / "y/licenses")


def test_publishing_takes_it_as_files_with_its_index(cli, new):
    assert "--as-files" in cli("publish", new.file, "--to", "share", status=2).stderr
    cli("publish", new.file, "--to", "share", "--as-files")
    names = {path.name for path in (new.file, new.manifest, new.chunk_index)}
    assert names <= set(os.listdir(cli.folder / "share"))


def test_compact_is_refused_where_there_is_no_such_bundle(cli):
    assert "Add bundle" in cli.refuses(2, "--sdk", "cu118", "--compact", "--format", "tar")
    assert "win-64" in cli.refuses(2, "--sdk", "cu118", "--compact", "--platform", "win-64")
    keys = {cli.json("--sdk", "cu118", "--dry-run", *more)["key"] for more in ((), ["--compact"])}
    assert len(keys) == 2


def test_diff_uses_the_best_that_there_is(cli, old, new, plain, kept):
    def patch(base, target=new):
        cli("diff", base, target.file, "-o", "patch.sh")
        root = cli.folder / f"p{len(os.listdir(cli.folder))}"
        cli("install", old.file, "--prefix", root)
        before = snapshot(root / "generations/1")
        cli("install", "patch.sh", "--prefix", root)
        assert installed(root) == expected and snapshot(root / "generations/1") == before
        return (cli.folder / "patch.sh").read_bytes()

    expected = tree_of(cli, plain)
    from_bundle = patch(old.file)
    from_index = patch(kept)
    assert patch(kept, plain) == from_index
    (cli.folder / "old.chunks").rename(cli.folder / "RENAMED.CHUNKS")
    kept.write_bytes(b"\xef\xbb\xbf" + kept.read_bytes().replace(b"\n", b"\r\n"))
    assert patch(kept) == from_index
    (cli.folder / "RENAMED.CHUNKS").unlink()
    from_manifest = patch(kept)
    assert len(from_bundle) < len(from_index) < 100_000 < 1_200_000 < len(from_manifest)
    assert b"\nformat=1\n" in from_bundle and b"\nformat=1\n" in from_manifest


@pytest.mark.parametrize("components", ["libs", "docs"])
def test_a_patch_from_the_index_serves_any_choice_of_components(cli, old, new, kept, components):
    cli("diff", kept, new.file, "-o", "patch.sh")
    listed = cli.json("install", "patch.sh", "--prefix", "p", "--list")
    assert {"doc/listing", "lib/libacme.so.2"} <= set(listed["changed_files"])
    assert "lib/libacme.a" not in listed["changed_files"]
    cli("install", old.file, "--prefix", "p", "--components", components)
    cli("install", "patch.sh", "--prefix", "p")
    assert installed(cli.folder / "p") == tree_of(cli, new, "--components", components)


def test_an_altered_base_is_named_and_nothing_changes(cli, old, new, kept):
    cli("diff", kept, new.file, "-o", "patch.sh")
    cli("install", old.file, "--prefix", root := cli.folder / "p")
    flip(root / "current/lib/libacme.so.1", 5)
    before = snapshot(root)
    said = cli("install", "patch.sh", "--prefix", root, status=3).stderr
    assert "changed or missing here: lib/libacme.so.1\n" in said
    assert snapshot(root) == before
    cli("verify", root, "--repair", old.file)
    cli("install", "patch.sh", "--prefix", root)


def test_an_index_alone_is_checked_and_is_no_base(cli, new, kept):
    assert cli.json("verify", "old.chunks")["checked"] > 50
    assert cli.json("inspect", "old.chunks")["facts"]["for the manifest"] == sha256(kept)
    assert "Name its manifest" in cli("diff", "old.chunks", new.file, "-o", "p.sh", status=2).stderr
    flip(cli.folder / "old.chunks", 99)
    assert "fails its hash" in cli("verify", "old.chunks", status=3).stderr


def with_length(index, length):
    return compact.sealed(index[:53] + struct.pack("<I", length) + index[57:-32])


DAMAGE = {
    "fails its hash": lambda index: index[:99] + b"!" + index[100:],
    "truncated or": lambda index: index[:-1],
    "is truncated": lambda index: index[:20],
    "copied as text": lambda index: index.replace(b"\n", b"\r\n"),
    "not a chunk index": lambda _: b"<html>Sign in</html>",
    "foreign": lambda index: compact.sealed(index[:21] + bytes(32) + index[53:-32]),
    "points outside its file": lambda index: with_length(index, 1 << 31),
    "damaged: a chunk": lambda index: with_length(index, 0),
    "lacks chunks": lambda index: compact.sealed(index[:-52]),
    "more chunks": lambda index: compact.sealed(index[:-32] + index[-52:-32]),
}


@pytest.mark.parametrize("why", DAMAGE)
def test_a_damaged_or_foreign_index_is_refused(cli, new, kept, why):
    index = cli.folder / "old.chunks"
    index.write_bytes(DAMAGE[why](index.read_bytes()))
    before = snapshot(cli.folder)
    said = cli("diff", kept, new.file, "-o", "patch.sh", status=3).stderr
    assert why in said and "old.chunks" in said and "away" in said and "Used" not in said
    assert snapshot(cli.folder) == before


def test_an_index_past_the_limit_is_refused_under_a_cap(cli, new, kept):
    os.truncate(cli.folder / "old.chunks", 100 << 30)
    done = cli("diff", kept, new.file, "-o", "patch.sh", status=3, prefix=capped())
    assert "8,000,000 chunks" in done.stderr


def bomb(_):
    """Four gigabytes of table."""
    counts = zstd.compress(COUNTS.pack(0, 1, 1, MAX_CHUNKS) + struct.pack("<II", 0, MAX_CHUNKS))
    return counts + zstd.compress(bytes(16 << 20)) * 256


@pytest.mark.parametrize(
    ("member", "change", "why"),
    [
        (TABLE_MEMBER, bomb, "bad extent table"),
        (TABLE_MEMBER, lambda table: table[:-5], "bad extent table"),
        (TABLE_MEMBER, lambda _: zstd.compress(COUNTS.pack(0, 0, 0, 0)), "lacks"),
        ("packs/1.zst", lambda _: None, "a pack that is not there"),
        ("packs/1.zst", lambda pack: pack[:-99], "packs/1.zst is damaged"),
        ("packs/1.zst", lambda _: zstd.compress(bytes(16 << 20)) * 256, "does not match"),
    ],
)
def test_a_bundle_that_cannot_give_its_files_changes_nothing(cli, old, new, member, change, why):
    bad = compact.with_member(new.file, member, change, cli.folder / "bad")
    cli("install", old.file, "--prefix", root := cli.folder / "p")
    before = snapshot(root)
    assert why in cli("install", bad, "--prefix", root, status=3, prefix=capped()).stderr
    assert snapshot(root) == before
    if member == TABLE_MEMBER:
        assert why in json.loads(cli("verify", bad, "--json", status=3).stdout)["error"]
