"""A site's advisory table, its waivers and an export must serve every later release."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent
SETTINGS = ("--config", STORED / "audit-0.2/sdkpack.toml")


@pytest.mark.parametrize("name", ["bundle.sh", "lock.json", "manifest.json"])
def test_a_table_and_waivers(cli, name):
    report = cli.json("audit", STORED / "1" / name, *SETTINGS, "--fail-on", "high")
    (build,) = report["builds"]
    assert {item["id"][-1]: (item["state"], item["remedy"]) for item in build["advisories"]} == {
        "1": ("affected", "fixed in Acme 1.2.1, or build --without compiler"),
        "2": ("affected", "no release has a fix; build --without libs,compiler"),
        "3": ("fixed", "fixed in Acme 1.2.0"),
        "4": ("left-out", "fixed in Acme Net 2.0"),
    }
    assert [waiver["state"] for waiver in report["waivers"]] == ["used", "unused"]
    cli("audit", STORED / "1" / name, *SETTINGS, "--fail-on", "medium", status=1)


def test_an_earlier_export_is_replaced(cli):
    papers = shutil.copytree(STORED / "audit-0.2/papers", cli.folder / "papers")
    cli("audit", STORED / "1/bundle.sh", *SETTINGS, "--export", papers)
    assert (papers / "manifest.json").exists() and not (papers / "lock.json").exists()
