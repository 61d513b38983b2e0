"""A site's table that prefers one of a companion's files must open in every later release."""

from pathlib import Path


def test_a_table_that_prefers_a_wheel(cli):
    meta = Path(__file__).parent / "preferred-0.2/meta"  # its wheel is made up
    plan = cli.json("--sdk", "cu118", "--with", "cudnn=9.5.0.50", "--meta", meta, "--dry-run")
    (name,) = (file["filename"] for file in plan["files"] if "cudnn" in file["filename"])
    assert name.endswith(".whl")
