"""A prefix remembers who signed each generation, and claims no signer that it did not check."""

import itertools
import json
import shutil

import pytest
from support.acme import Release
from support.children import in_child
from support.programs import need, run

from sdkpack import api
from sdkpack.base.errors import IntegrityError
from sdkpack.installer.signatures import sign, signer_of

LOG = ".sdkpack/signatures.json"
SPARE = ".sdkpack/.signatures.spare.part"


def new_key(path, kind="ed25519"):
    need("ssh-keygen")
    run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path)
    return path


def fingerprint(key):
    return run("ssh-keygen", "-lf", f"{key}.pub").stdout.split()[1]


@pytest.fixture(scope="module")
def key(bundler):
    return new_key(bundler.folder / "key")


@pytest.fixture(scope="module")
def one(bundler, key):
    return Release(bundler, "one", "1.0.0", {}, "--sign", key)


@pytest.fixture(scope="module")
def two(bundler, key):
    return Release(bundler, "two", "1.1.0", {"lib/data": b"two\n"}, "--sign", key)


@pytest.fixture
def root(cli, one, key):
    cli("install", one.file, "--prefix", "p", "--require-signer", f"{key}.pub")
    return cli.folder / "p"


def signers(cli):
    return cli.json("status", "--prefix", "p")["signers"]


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_the_signer_of_a_signature_is_what_ssh_keygen_calls_it(tmp_path, kind):
    key = new_key(tmp_path / "key", kind)
    run("ssh-keygen", "-q", "-s", new_key(tmp_path / "ca"), "-I", "ci", "-n", "ci", f"{key}.pub")
    signature = tmp_path / "file.sig"
    for signing in (key, tmp_path / "key-cert.pub"):
        signature.write_bytes(sign(key, signing).replace(b"\n", b"\r\n"))
        assert signer_of(signature) == fingerprint(key)
    for content in (b"", b"<html>", signature.read_bytes()[:61]):
        signature.write_bytes(content)
        with pytest.raises(IntegrityError, match="not an SSH signature"):
            signer_of(signature)


def test_history_names_each_signer_that_was_checked(cli, root, one, two, key):
    other = new_key(cli.folder / "other")
    (cli.folder / "allowed").write_text(f"ci@example.org {other.with_suffix('.pub').read_text()}")
    cli("trust", "allowed", "--prefix", root)
    cli("diff", one.manifest, two.file, "-o", "patch.sh", "--sign", other)
    cli("install", "patch.sh", "--prefix", root)
    cli("trust", "--clear", "--prefix", root)
    cli("install", one.file, "--prefix", root)  # it has a signature, which nothing checks
    cli("prune", "--keep", "0", "--prefix", root)
    assert signers(cli) == {"1": fingerprint(key), "2": fingerprint(other)}
    said = cli("status", "--prefix", root).stdout
    assert f"signed by {fingerprint(key)}" in said
    assert f"signed by ci@example.org {fingerprint(other)}" in said
    assert said.count("signed by") == 2
    cli("uninstall", "--prefix", root)
    assert not root.exists()


def test_a_dry_run_records_nothing_and_a_later_check_is_recorded(cli, one, key):
    cli("install", one.file, "--prefix", "p")
    again = ("install", one.file, "--prefix", "p", "--require-signer", f"{key}.pub")
    cli(*again, "--dry-run")
    assert not (cli.folder / "p" / LOG).exists()
    cli(*again)
    assert signers(cli) == {"1": fingerprint(key)}


@pytest.mark.parametrize("content", [None, "", "[]", '{"format": 1, "signatures": [7]}'])
def test_a_lost_or_damaged_file_stops_nothing(cli, root, two, key, content):
    def spoil(name):
        (root / name).unlink()
        if content is not None:
            (root / name).write_text(content)

    spoil(LOG)
    assert signers(cli) == {"1": fingerprint(key)}
    spoil(SPARE)
    assert signers(cli) == {}
    assert ("cannot be read" in cli("status", "--prefix", root).stderr) == (content is not None)
    cli("install", two.file, "--prefix", root)
    assert signers(cli) == {"2": fingerprint(key)}
    assert not cli("status", "--prefix", root).stderr


def test_signers_outlast_the_record(cli, root, key):
    for name in ("prefix.json", ".prefix.spare.part"):
        (root / ".sdkpack" / name).unlink()
    assert signers(cli) == {"1": fingerprint(key)}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_a_kill_a_generation_has_a_signer_only_if_it_was_checked(cli, root, two, key):
    copy = cli.folder / "copy"
    seen = set()
    for point in itertools.count(0, 3):
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(root, copy, symlinks=True)
        if in_child(lambda: api.install(two.file, copy), kill_at=point):
            break
        switched = api.status(copy).current.number == 2
        seen.add((switched, '"generation": 2' in (copy / LOG).read_text()))
        api.trust(copy, None)
        api.install(two.file, copy)
        assert list(api.status(copy).signers) == ([1, 2] if switched else [1]), point
    assert seen == {(False, False), (False, True), (True, True)}


def test_the_first_release_can_work_on_the_prefix_in_between(cli, released, root, one, two, key):
    released("install", two.file, "--prefix", root)
    released("rollback", "--prefix", root)
    assert signers(cli) == {"1": fingerprint(key)}
    # Its uninstall leaves the file, whose row must not pass to the next generation 1.
    released("uninstall", "--prefix", root)
    log = json.loads((root / LOG).read_text())
    log["signatures"][0]["installed"] = "2020-01-01T00:00:00Z"  # the test may take under a second
    (root / LOG).write_text(json.dumps(log))
    released("install", one.file, "--prefix", root)
    assert signers(cli) == {}
