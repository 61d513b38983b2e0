"""The built-in advisory table, and a site's."""

import csv
import re
import tomllib

import pytest
from support.audits import TABLE, advisories_of, lock_of, said

from sdkpack.base.patterns import matches

TEXT = TABLE.read_text()
NEW_ROW = '    { id = "CVE-2099-1", components = ["nvjpeg"], score = 9.0, fixed_in = "99.0" },\n'


def site_table(cli, text, encoding="utf-8"):
    path = cli.folder / "meta/advisories/nvidia.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)
    return ("--meta", "meta")


def only_two_rows(date):
    """A new advisory, and another score for a known one."""
    rows = NEW_ROW + '    { id = "CVE-2023-0193", components = ["cuobjdump"], score = 1.0 },\n'
    text = re.sub(r"(?m)(^    \{ id = .*\n)+", rows, TEXT)
    return text.replace("date = 2026-08-18", f"date = {date}")


def test_the_table_agrees_with_the_vendors_bulletins(samples):
    ours = {row["id"]: row for row in tomllib.loads(TEXT)["advisories"]}
    with (samples / "nvidia/advisories.tsv").open() as stream:
        theirs = list(csv.DictReader(stream, delimiter="\t"))
    assert ours.keys() == {row["cve"] for row in theirs}
    for row in theirs:
        found = ours[row["cve"]]
        named = row["component_named_in_text"].split()[0].lower().split(",")
        assert [name.partition("-")[0] for name in found["components"]] == named
        assert found["score"] == float(row["cvss3"])
        numbers = re.findall(r"\d+", re.search(r"\d+\.\d[^;]*", row["fixed_in"])[0])
        assert found["fixed_in"] == ".".join([*numbers, "0"][:3])
        assert row["source"].endswith(f"/{found['bulletin']}.json")


@pytest.mark.parametrize("listing", ["cuda-12.9.1-linux-x86_64", "cuda-12.6.3-windows-installed"])
def test_the_globs_find_the_files_of_real_toolkits(samples, listing):
    paths = (samples / f"nvidia/listings/{listing}.txt").read_text().splitlines()
    components = tomllib.loads(TEXT)["components"]
    for name in ("cuobjdump", "nvdisasm", "nvjpeg"):
        found = [path for path in paths if matches(path, tuple(components[name]["files"]))]
        assert found and not any(path.endswith(".h") for path in found)


def test_a_sites_newer_table(cli):
    lock = lock_of(cli, "cu118")
    site = site_table(cli, only_two_rows("2026-09-01").replace("\n", "\r\n"), "utf-8-sig")
    found = advisories_of(cli, lock, *site)
    assert found["CVE-2099-1"]["severity"] == "critical" and found["CVE-2023-0193"]["score"] == 1
    assert found["CVE-2023-0196"]["state"] == "affected"  # a row that it lacks
    done = cli("audit", lock, *site, "--fail-on", "critical", status=1)
    assert "The table of 2026-09-01" in said(done) and not done.stderr
    plan = ("--sdk", "cu118", "--dry-run")
    assert cli.json(*plan, *site)["key"] == cli.json(*plan)["key"]


def test_a_sites_older_table_only_adds(cli):
    lock = lock_of(cli, "cu118")
    site = site_table(cli, only_two_rows("2025-01-01"))
    found = advisories_of(cli, lock, *site)
    assert "CVE-2099-1" in found and found["CVE-2023-0193"]["score"] == 4.4
    done = cli("audit", lock, *site)
    assert "The table of 2026-08-18" in said(done) and "is of 2025-01-01, older" in done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT[:3000], "not valid TOML"),
        (TEXT.partition("[products]")[0], "`products`"),
        (TEXT.partition("[components.tensorrt]")[0], "`components` lacks"),
        ("", "`format` is missing"),
        (re.sub(r"(?m)^    \{ id = .*\n", "", TEXT), "advisories"),
        (TEXT.replace("score = 7.8", "score = 78"), "advisories[0].score"),
        (TEXT.replace('"11.6.2"', '"11.6 Update 2"'), "is not a version"),
        (TEXT.replace("CVE-2023-0196", "CVE-2023-0193"), "CVE-2023-0193 twice"),
        (TEXT.replace('"triton"', '"triton("'), "not a regular expression"),
        (TEXT.replace("https://nvd", "javascript://nvd"), "not an http or https URL"),
    ],
    ids=range(10),
)
def test_a_damaged_table(cli, text, cause):
    arguments = (lock_of(cli, "cu118"), *site_table(cli, text), "--export", "dist")
    message = cli.refuses(2, "audit", *arguments)
    assert "meta/advisories/nvidia.toml" in message and cause in message


def test_a_slip_that_would_hide_an_advisory_is_refused(cli):
    lock = lock_of(cli, "cu118")
    site = site_table(cli, TEXT.replace("nvjpeg]", "nvjepg]").replace('["nvjpeg"]', '["nvjepg"]'))
    assert "no component 'nvjepg'\n  Did you mean nvjpeg?" in cli.refuses(2, "audit", lock, *site)
    (cli.folder / "meta/advisories/nvidia.toml").rename(cli.folder / "meta/nvidia.toml")
    assert "goes in advisories/" in cli.refuses(2, "audit", lock, *site)
