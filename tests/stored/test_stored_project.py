"""A project and the lock that sdkpack 0.2 wrote for it."""

import shutil
from pathlib import Path

STORED = Path(__file__).parent


def test_its_lock_is_current_and_builds_with_no_table(cli):
    shutil.copytree(STORED / "project-0.2", cli.folder, dirs_exist_ok=True)
    shutil.copytree(STORED / "1/cache", cli.cache)
    cli.env["SDKPACK_CONFIG"] = None
    assert [item["state"] for item in cli.json("lock", "--check")["locks"]] == ["current"]
    (build,) = cli.json("build", "--offline")["builds"]
    assert build["version"] == "1.2.1"
    assert Path(build["artifacts"][0]["path"]).parent == cli.folder / "built"
