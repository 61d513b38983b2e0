"""`--source debian`, with the real apt's settings and stand-in packages."""

import json
import os

import pytest
from support import registries, standins
from support.bundles import snapshot
from support.programs import need, run
from support.servers import answer, basic, serve

from sdkpack import api

NVCC = ("--sdk", "cu112", "--source", "debian", "--components", "nvcc")
DEBIAN = b"Origin: Debian\nLabel: Debian\nSuite: stable\n"


@pytest.fixture
def mirror(cli):
    """A folder with the packages of a made-up release, which `cu112` then means."""
    rows = registries.debian_rows(cli.folder / "mirror")
    standins.write_table(cli.folder / "meta/cuda/11.2.9.toml", *rows)
    cli.env |= {"SDKPACK_META": str(cli.folder / "meta"), "SDKPACK_MIRROR": None}
    return cli.folder / "mirror"


@pytest.fixture
def served(mirror, new_server):
    def start(release=DEBIAN):
        server = new_server()
        server.files = {path.name: path.read_bytes() for path in mirror.rglob("*.deb")}
        server.files |= {"InRelease": release, "Release": release}
        return server

    return start


@pytest.fixture
def apt(cli):
    """Gives apt a set-up of its own, with these sources."""
    need("apt-get")
    root = cli.folder / "apt"

    def configure(*urls, settings="", logins=""):
        files = {
            "config": f'Dir "{root}";\nAPT::Sandbox::User "root";\n{settings}',
            "etc/apt/sources.list": "".join(f"deb [trusted=yes] {u} stable main\n" for u in urls),
            "etc/apt/auth.conf.d/site.conf": logins,
            "var/lib/dpkg/status": "",
        }
        standins.write_folder(root, {name: text.encode() for name, text in files.items()})
        for folder in ("var/lib/apt/lists", "var/cache/apt/archives", "etc/apt/apt.conf.d"):
            (root / folder / "partial").mkdir(parents=True)
        cli.env["APT_CONFIG"] = str(root / "config")
        return root

    return configure


def asked_for_packages(server):
    return {path for path, _ in server.requests if path.endswith(".deb")}


def test_the_tree_has_the_vendors_layout_and_records_the_changes(cli, mirror):
    tree = cli.tree(*NVCC, "--mirror", f"debian={mirror}")
    assert run(tree / "bin/nvcc").stdout == "nvcc\n"
    assert (tree / "lib64/libcudart.so").resolve().name == "libcudart.so.11.8.89"
    for path in ("lib64/stubs/libcuda.so", "nvvm/bin/cicc", "nvvm/libdevice/libdevice.10.bc"):
        assert (tree / path).is_file()
    assert not (tree / "bin/g++").exists() and not (tree / "usr").exists()
    assert "/usr" not in (tree / "bin/nvcc.profile").read_text()
    assert (tree / "licenses/nvcc/copyright").read_bytes() == standins.EULA
    manifest = json.loads((tree / "sdkpack-manifest.json").read_text())
    assert "spelling" in manifest["facts"]["changed_by_debian"]
    assert [file["path"] for file in manifest["files"] if file.get("edit")] == ["bin/nvcc.profile"]


def test_a_lock_names_no_mirror(cli, served):
    server = served()
    lock = cli.json("fetch", *NVCC, "--mirror", f"Debian={server.url}/debian/", "--format", "tar")
    text = (cli.folder / lock["lock"]).read_text()
    assert registries.POOL in text and server.address not in text
    assert {path.split("/non-free")[0] for path in asked_for_packages(server)} == {"/debian/pool"}
    cli("--lock", lock["lock"], "--offline", "--format", "tree")


@pytest.mark.parametrize("is_updated", [True, False])
def test_only_the_apt_source_of_debian_itself_is_used(cli, served, apt, is_updated):
    ubuntu = served(b"Origin: Ubuntu\nLabel: Ubuntu\nSuite: stable\n")
    security = served(b"Origin: Debian\nLabel: Debian-Security\nSuite: stable\n")
    debian = served()
    root = apt(ubuntu.url, security.url, debian.url)
    if is_updated:
        for server in (ubuntu, security, debian):
            del server.files["InRelease"]
            server.files["Packages"] = b"Package: a\nVersion: 1\nArchitecture: all\n"
        run("apt-get", "update", env={"APT_CONFIG": str(root / "config"), "PATH": "/usr/bin"})
    before = snapshot(root)
    cli.tree(*NVCC)
    assert len(asked_for_packages(debian)) == len(registries.DEBS)
    assert not asked_for_packages(ubuntu) and not asked_for_packages(security)
    assert snapshot(root) == before


def test_apts_proxy_and_login_are_used(cli, served, apt, closed_port):
    proxy = served()
    proxy.always = lambda handler: (
        serve if handler.headers["Authorization"] == basic("me", "p@ss") else answer(401)
    )(handler)
    apt(
        f"{closed_port}/debian",
        settings=f'Acquire::http::Proxy "{proxy.url}";',
        logins=f"machine {closed_port}/debian login me password p@ss",
    )
    cli.tree(*NVCC)
    assert {path.split("/debian/")[0] for path in asked_for_packages(proxy)} == {closed_port}


@pytest.mark.parametrize("has_apt", [True, False])
def test_elsewhere_the_message_asks_for_a_mirror(cli, served, apt, has_apt):
    apt(served(b"Origin: Ubuntu\nLabel: Ubuntu\n").url)
    env = {} if has_apt else {"PATH": cli.folder / "nothing"}
    assert "--mirror debian=URL" in cli.refuses(1, *NVCC, "--format", "tree", env=env)


@pytest.mark.parametrize("name", registries.DEBS)
def test_a_dropped_package_is_named_before_any_download(cli, mirror, name):
    (dropped,) = mirror.rglob(f"{name}_*")
    dropped.unlink()
    message = cli.refuses(1, *NVCC, "--format", "tree", "--mirror", f"debian={mirror}")
    assert dropped.name in message and "Debian drops a package" in message
    assert not cli.cached()


def test_a_server_that_has_dropped_a_package(cli, served):
    server = served()
    dropped = next(name for name in server.files if name.startswith("nvidia-cuda-toolkit"))
    del server.files[dropped]
    server.always = lambda handler: serve(handler)
    server.always.head = lambda handler: handler.reply(200 if handler.content else 404)
    message = cli.refuses(1, *NVCC, "--format", "tree", "--mirror", f"debian={server.url}")
    assert f"the mirror does not have {server.url}/{registries.POOL}/{dropped}" in message
    assert not cli.cached()


def test_the_runtime_profile_does_not_fetch_headers_and_static_libraries(cli):
    plan = cli.json("--sdk", "cu118", "--source", "debian", "--components", "runtime", "--dry-run")
    names = {file["filename"].partition("_")[0] for file in plan["files"]}
    assert "libcublas11" in names and "nvidia-cuda-dev" not in names


def test_debians_mirror_and_those_of_urls_do_not_replace_each_other(monkeypatch):
    vendor, debian = ("https://vendor.example", "http://a.example"), ("debian", "http://b.example")
    for variable, option in ((vendor, debian), (debian, vendor)):
        monkeypatch.setenv("SDKPACK_MIRROR", "=".join(variable))
        settings = api.load_settings(os.devnull, mirrors=["=".join(option)])
        assert list(settings.mirrors) == [option, variable]
    settings = api.load_settings(os.devnull, mirrors=["debian=http://c.example"])
    assert list(settings.mirrors) == [("debian", "http://c.example")]


def test_a_folder_that_is_no_mirror_is_not_blamed_on_debian(cli, mirror):
    message = cli.refuses(1, *NVCC, "--format", "tree", "--mirror", "debian=mistyped")
    assert f"there is no folder {cli.folder / 'mistyped'}" in message
