"""A channel's address, as conda itself finds it in the same settings files."""

import json

import pytest
from support import standins
from support.programs import need, run

ALIAS, OURS = "channel_alias: URL/{}", "custom_channels: {{conda-forge: URL/{}}}"
CASES = {
    "maps merge": {
        ".config/conda/.condarc": OURS.format("right"),
        ".condarc": "custom_channels: {other: URL/wrong}\n" + ALIAS.format("wrong"),
    },
    "a folder of files": {
        ".conda/condarc.d/10-old.yaml": ALIAS.format("wrong"),
        ".conda/condarc.d/20-new.yml": ALIAS.format("right"),
        ".conda/condarc.d/30-new.yml.bak": ALIAS.format("wrong"),
    },
    "XDG_CONFIG_HOME": {"xdg/conda/condarc": ALIAS.format("right")},
    "a later file wins": {".conda/condarc": OURS.format("wrong"), ".condarc": OURS.format("right")},
    "a final setting stays": {
        ".conda/.condarc": ALIAS.format("right") + "  #!final",
        ".condarc": ALIAS.format("wrong"),
    },
    "an empty setting": {".condarc": "custom_channels:\n" + ALIAS.format("right")},
}


@pytest.fixture
def at_home(cli):
    """Gives the environment of a user who has these files."""
    home = cli.folder / "home"

    def environment(files):
        for name, text in files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text + "\n")
        cli.env = {k: v for k, v in cli.env.items() if not k.startswith(("CONDA", "MAMBA"))}
        return cli.env | {"HOME": str(home), "XDG_CONFIG_HOME": str(home / "xdg")}

    return environment


@pytest.fixture
def fetching(vendor, runfile):
    row = {"channel": "conda-forge/linux-64", "filename": runfile.name, **standins.pin(runfile)}
    vendor.pin_toolkit(url=None, **row)
    return ["fetch", "--sdk", "cu118", "--source=installer", "--without=cudnn", "--format=tar"]


@pytest.mark.parametrize("case", CASES)
def test_the_files_mean_what_they_mean_to_conda(cli, vendor, at_home, fetching, case):
    url = vendor.server.url
    env = at_home({name: text.replace("URL", url) for name, text in CASES[case].items()})
    shown = ("config", "--json", "--show", "custom_channels", "channel_alias")
    theirs = json.loads(run(need("conda"), *shown, env=env).stdout)
    place = theirs["custom_channels"].get("conda-forge", theirs["channel_alias"])
    assert place["location"].endswith("/right")

    cli(*fetching, env=env)
    assert {path for path, _ in vendor.server.requests} == {"/right/conda-forge/linux-64/cuda.run"}


@pytest.mark.parametrize("text", ["custom_channels: s3cret", "channel_alias: [s3cret]", "- s3cret"])
def test_a_setting_of_the_wrong_kind_is_named_and_not_quoted(cli, at_home, fetching, text):
    message = cli.refuses(2, *fetching, env=at_home({".condarc": text}))
    assert "is not a valid .condarc" in message and "s3cret" not in message
