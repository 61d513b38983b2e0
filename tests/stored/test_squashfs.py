"""An image that sdkpack 0.2 made of the made-up Acme SDK. Never change it."""

from pathlib import Path

import pytest
from support.programs import shell
from support.squashfs import mounted, need_tools

IMAGE = Path(__file__).parent / "squashfs-0.2/acme.squashfs"


def test_the_image_is_read_without_a_mount(cli):
    need_tools()
    assert cli.json("verify", IMAGE)["ok"]
    assert cli.json("inspect", IMAGE)["facts"]["holds"].startswith("acme 1.0.0")
    cli("publish", IMAGE, "--to", "share")
    assert (cli.folder / "share/acme.squashfs").read_bytes() == IMAGE.read_bytes()


@pytest.mark.full
def test_the_mounted_image_works(cli):
    with mounted(IMAGE, cli.folder / "acme", "squashfuse") as root:
        assert cli.json("verify", root)["ok"]
        script = 'eval "$1"; "$ACME_HOME/bin/acmecc"'
        assert shell(script, cli("env", root).stdout) == "acmecc 1.0.0\n"
        assert shell('. "$1/activate.sh"; "$ACME_HOME/bin/acmecc"', root) == "acmecc 1.0.0\n"
