"""Patches of applications, which carry their manifest as a difference from the base's."""

import dataclasses
import json
import os
import shutil
from unittest import mock

import pytest
from support import acme, compact
from support.bundles import flip, installed, sh, snapshot
from support.programs import need, run
from support.standins import noise, sha256

from sdkpack.base.zstd import zstd
from sdkpack.installer.bundle import MANIFEST_MEMBER
from sdkpack.installer.listing import CHANGES_MEMBER, LISTING_MEMBER
from sdkpack.installer.manifest_edits import EDITS_MEMBER, EXCERPT_MEMBER
from sdkpack.stages.layout import TreeLayout
from sdkpack.tree.manifest import MANIFEST_NAME, Entry, PackagedApplication

LIBRARY = noise(200_000)
LINKS = {"lib/down": "deep/er", "lib/up": "down/../../../lib/data"}


def wheel(version, modules=20):
    files = {f"lib/small/{n}.py": f"number = {n}\n".encode() for n in range(modules)}
    files |= {f"lib/small/v{n}.py": f"is_{n} = '{version}'\n".encode() for n in range(modules)}
    files["lib/small/_native.so"] = LIBRARY + version.encode()
    files[f"lib/small-{version}.dist-info/METADATA"] = f"Version: {version}\n".encode()
    return files | {"doc/news": version.encode()}


def application(bundler, name, version, *options, modules=20, others=30, links=()):
    """A release whose manifest has an application, with the wheel `small` of this version."""
    lay_out = TreeLayout._manifest

    def as_application(layout, components):
        manifest = lay_out(layout, components)
        files = [
            dataclasses.replace(entry, blob=f"small-{version}.whl")
            if entry.path.startswith("lib/small")
            else entry
            for entry in manifest.files
        ]
        files += (Entry(path, "libs", "link", 0o777, target=LINKS[path]) for path in links)
        files.sort(key=lambda entry: entry.path)
        packaged = PackagedApplication("bin/acmecc", [], [], [])
        return dataclasses.replace(manifest, files=files, application=packaged)

    files = wheel(version, modules) | {f"lib/large/{n}.py": noise(20, n) for n in range(others)}
    with mock.patch.object(TreeLayout, "_manifest", as_application):
        return acme.Release(bundler, name, "1.0.0", files, *options)


@pytest.fixture(scope="module")
def old(bundler):
    return application(bundler, "old", "1.0", "--compact")


@pytest.fixture(scope="module")
def new(bundler):
    return application(bundler, "new", "1.1")


@pytest.fixture(scope="module")
def newest(bundler):
    return application(bundler, "newest", "1.2", "--compact")


@pytest.fixture(scope="module")
def patch(bundler, old, new):
    bundler("diff", old.file, new.file, "-o", "patch.sh")
    return bundler.folder / "patch.sh"


def prefix_of(cli, release, *options):
    root = cli.folder / f"prefix-{len(os.listdir(cli.folder))}"
    cli("install", release.file, "--prefix", root, *options)
    return root


def members(cli, file):
    return {item["path"]: item["size"] for item in cli.json("inspect", file)["members"]}


def origins(root):
    return sorted(root.glob(".sdkpack/origin-*"))


def test_the_size_follows_the_changed_files_alone(cli, bundler):
    sizes = {"modules": 150, "others": 6000}
    before = application(bundler, "many", "1.0", "--compact", **sizes)
    after = application(bundler, "more", "1.1", **sizes)
    whole = members(cli, after.file)[MANIFEST_MEMBER]
    for base in (before.file, before.manifest):
        cli("diff", base, after.file, "-o", "p.sh")
        assert (cli.folder / "p.sh").stat().st_size < min(whole / 5, 48_000)
        assert len(members(cli, "p.sh").keys() - {CHANGES_MEMBER, LISTING_MEMBER}) <= 5
    root = prefix_of(cli, before)
    cli("install", "p.sh", "--prefix", root)
    assert sha256(root / "current" / MANIFEST_NAME) == sha256(after.manifest)


@pytest.mark.parametrize("base", ["bundle", "chunks", "manifest", "tree"])
def test_every_kind_of_base_gives_the_new_tree(cli, old, new, newest, base):
    root = prefix_of(cli, old)
    before = installed(root)
    bare = shutil.copy(old.manifest, cli.folder / "bare.json")
    given = {"bundle": old.file, "chunks": old.manifest, "manifest": bare, "tree": root / "current"}
    for release in (new, newest):
        cli("diff", given[base], release.file, "-o", "p.sh")
        assert MANIFEST_MEMBER not in members(cli, "p.sh")
        has_library = (cli.folder / "p.sh").stat().st_size > len(LIBRARY)
        assert has_library == (base in ("manifest", "tree"))
        assert cli.json("install", "p.sh", "--prefix", root)["action"] == "patch"
        assert installed(root) == installed(prefix_of(cli, release))
        cli("verify", root)
        cli("rollback", "--prefix", root)
        assert installed(root) == before


def test_split_and_signed(cli, old, new):
    run(need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key := cli.folder / "key")
    root = prefix_of(cli, old)
    made = cli.json("diff", root, new.file, "-o", "p.sh", "--split", "64KiB", "--sign", key)
    volumes = [item["path"] for item in made["artifacts"] if item["format"] == "patch"]
    assert len(volumes) > 1
    cli("install", volumes[-1], "--prefix", root, "--require-signer", f"{key}.pub")
    assert installed(root) == installed(prefix_of(cli, new))


def test_a_chain_serves_a_choice_of_components(cli, old, new, newest, patch):
    root = prefix_of(cli, old, "--components", "libs")
    cli("diff", new.manifest, newest.file, "-o", "next.sh")
    for file, release in ((patch, new), ("next.sh", newest)):
        cli("install", file, "--prefix", root)
        cli("prune", "--prefix", root, "--keep", "0")
        assert not cli.json("install", file, "--prefix", root)["changed"]
        assert installed(root) == installed(prefix_of(cli, release, "--components", "libs"))
        assert len(origins(root)) == 1
    cli("uninstall", "--prefix", root)
    assert not root.exists()


def test_it_can_be_looked_at_with_no_prefix(cli, new, patch):
    assert cli.json("inspect", patch)["container"] == "patch"
    cli("verify", patch)
    sh(patch, "--verify")
    cli("publish", patch, "--to", "share")
    assert (cli.folder / "share" / patch.name).read_bytes() == patch.read_bytes()
    assert cli("doctor", patch).stdout == cli("doctor", new.file).stdout
    listed, whole = (cli.json("install", f, "--prefix", "no", "--list") for f in (patch, new.file))
    assert listed["components"] == whole["components"]
    changed = {path for path, text in wheel("1.1").items() if wheel("1.0").get(path) != text}
    assert set(listed["changed_files"]) == changed
    refusal = cli("diff", patch, new.file, "-o", "p.sh", status=2).stderr
    assert "only a part of its manifest" in refusal


def test_a_dry_run_and_a_wrong_base_change_nothing(cli, old, newest, patch):
    root = prefix_of(cli, old)
    before = snapshot(root)
    assert cli.json("install", patch, "--prefix", root, "--dry-run")["changed"]
    assert snapshot(root) == before
    other = prefix_of(cli, newest)
    before = snapshot(other)
    assert "wrong base" in cli("install", patch, "--prefix", other, status=3).stderr
    assert "is not what" in cli("verify", other, "--repair", patch, status=3).stderr
    assert snapshot(other) == before


@pytest.mark.parametrize("has_copy", [True, False])
def test_a_damaged_base_manifest_is_named(cli, old, patch, has_copy):
    root = prefix_of(cli, old)
    flip(root / "current" / MANIFEST_NAME, -100)
    if not has_copy:
        origins(root)[0].unlink()
    refusal = cli("install", patch, "--prefix", root, status=3).stderr
    assert "whose manifest is lost or changed" in refusal
    cli("verify", root, "--repair", old.file)
    cli("install", patch, "--prefix", root)


def test_it_repairs_the_manifest_that_it_made(cli, old, patch):
    root = prefix_of(cli, old)
    cli("install", patch, "--prefix", root)
    cli("prune", "--prefix", root, "--keep", "0")
    sound = installed(root)
    with (root / "current" / MANIFEST_NAME).open("ab") as stream:
        stream.write(b"\n")
    assert cli.json("verify", root, "--repair", patch)["action"] == "repair"
    assert installed(root) == sound


def test_only_a_choice_of_components_needs_the_kept_copy(cli, old, patch):
    whole = prefix_of(cli, old)
    part = prefix_of(cli, old, "--components", "libs")
    for root in (whole, part):
        flip(origins(root)[0], 200)
    cli("install", patch, "--prefix", whole)
    assert "whose copy in" in cli("install", patch, "--prefix", part, status=3).stderr
    cli("install", old.file, "--prefix", part)
    cli("install", patch, "--prefix", part)


def with_runs(runs):
    return lambda text: json.dumps(json.loads(text) | {"runs": runs}).encode()


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        (EDITS_MEMBER, with_runs([]), "does not give the manifest"),
        (EDITS_MEMBER, with_runs([[10**6] * 3]), "does not give the manifest"),
        (EDITS_MEMBER, with_runs([[0, -1, 0]]), "bad edits"),
        (EDITS_MEMBER, lambda text: text[:-1], "bad edits"),
        (EDITS_MEMBER, lambda _: None, "bad index"),
        (EXCERPT_MEMBER, lambda _: zstd.compress(b"{"), "not valid JSON"),
    ],
)
def test_bad_members_change_nothing(cli, old, patch, member, change, message):
    root = prefix_of(cli, old)
    before = snapshot(root)
    bad = compact.with_member(patch, member, change, cli.folder / "patch")
    assert message in cli("install", bad, "--prefix", root, status=3).stderr
    assert snapshot(root) == before
    cli("verify", bad, status=0 if "does not give" in message else 3)


def test_a_new_link_may_pass_through_an_old_one(cli, bundler):
    before = application(bundler, "link", "1.0", "--compact", links=["lib/down"])
    after = application(bundler, "links", "1.0", "--compact", links=LINKS)
    cli("diff", before.file, after.file, "-o", "p.sh")
    root = prefix_of(cli, before)
    cli("install", "p.sh", "--prefix", root)
    assert (root / "current/lib/up").read_bytes() == after.files["lib/data"]


def test_a_base_with_no_application_gets_the_whole_manifest(cli, bundler, new):
    toolkit = acme.Release(bundler, "toolkit", "1.0.0")
    root = prefix_of(cli, toolkit, "--components", "libs")
    assert not origins(root)
    cli("diff", toolkit.file, new.file, "-o", "p.sh")
    assert MANIFEST_MEMBER in members(cli, "p.sh")
    cli("install", "p.sh", "--prefix", root)
    assert installed(root) == installed(prefix_of(cli, new, "--components", "libs"))
