"""A channel's address, as conda itself finds it in the same settings files."""

import json
import ssl

import pytest
import trustme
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
@pytest.mark.full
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


@pytest.mark.parametrize(
    "text",
    [
        "channels: [URL/right/conda-forge, defaults]",
        "channels: [site]\ncustom_multichannels: {site: [URL/other, URL/right/conda-forge]}",
        "custom_multichannels: {conda-forge: [URL/right/conda-forge]}",
        "channels: [defaults]\ndefault_channels: [URL/right/conda-forge/]",
    ],
)
def test_a_mirror_that_is_listed_by_its_url(cli, vendor, at_home, fetching, closed_port, text):
    text = f"channel_alias: {closed_port}\n{text.replace('URL', vendor.server.url)}"
    cli(*fetching, env=at_home({".condarc": text}))
    assert {path for path, _ in vendor.server.requests} == {"/right/conda-forge/linux-64/cuda.run"}


def test_the_base_installs_settings_are_found_through_conda_exe(cli, vendor, at_home, fetching):
    env = at_home({"base/.condarc": f"channel_alias: {vendor.server.url}"})
    cli(*fetching, env=env | {"CONDA_EXE": f"{env['HOME']}/base/bin/conda"})
    assert vendor.server.requests


def test_proxy_servers(cli, vendor, at_home, fetching, closed_port):
    text = f"channel_alias: {closed_port}\nproxy_servers: {{http: '{vendor.server.url}'}}"
    cli(*fetching, env=at_home({".condarc": text}))
    assert vendor.server.requests[0][0] == f"{closed_port}/conda-forge/linux-64/cuda.run"


@pytest.mark.parametrize(("value", "status"), [("~/ca.pem", 0), ("False", 0), ("true", 1)])
def test_ssl_verify_and_a_client_certificate(
    cli, vendor, new_server, at_home, fetching, value, status
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    secure = new_server(context)
    secure.files = vendor.server.files
    files = {
        "ca.pem": authority.cert_pem.bytes().decode(),
        "me.pem": authority.issue_cert("me").private_key_and_cert_chain_pem.bytes().decode(),
        ".condarc": f"channel_alias: {secure.url}\nssl_verify: {value}\nclient_ssl_cert: ~/me.pem",
    }
    said = cli(*fetching, env=at_home(files) | {"SDKPACK_MIRROR": None}, status=status).stderr
    assert ("certificate" in said) == bool(status) and "Warning" not in said


def test_wrong_yaml_is_located(cli, at_home, fetching):
    env = at_home({".condarc": "channels:\n\t- s3cret"})
    message = cli.refuses(2, *fetching, env=env)
    assert "line 2, column 1" in message and "s3cret" not in message
