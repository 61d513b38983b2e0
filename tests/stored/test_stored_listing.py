"""A patch that carries its own listing must open in every later release."""

from pathlib import Path

from support.bundles import sh

STORED = Path(__file__).parent


def test_a_patch_that_carries_its_listing(cli):
    patch = STORED / "listing-0.2/patch.sh"
    assert sh(patch, "--list").stdout.startswith("A patch for acme ")
    assert cli.json("install", patch, "--list")["changes"]
    cli("install", STORED / "compact-0.2/old.sh", "--prefix", "p")
    assert cli.json("install", patch, "--prefix", "p")["action"] == "patch"
    assert cli.json("verify", "p")["ok"]
