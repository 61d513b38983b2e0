"""A prefix that has recorded a signer must tell of it in every later release."""

from pathlib import Path

from support.programs import need, run

STORED = Path(__file__).parent


def test_a_prefix_that_recorded_its_signer(cli):
    need("ssh-keygen")
    run("tar", "-xzf", STORED / "signatures-0.2/prefix.tar.gz", cwd=cli.folder)
    key = run("ssh-keygen", "-lf", STORED / "1/volumes/site.pub").stdout.split()[1]
    assert cli.json("status", "--prefix", "p")["signers"] == {"1": key}
    assert f"release@example.org {key}" in cli("status", "--prefix", "p").stdout
    cli("uninstall", "--prefix", "p")
    assert not (cli.folder / "p").exists()
