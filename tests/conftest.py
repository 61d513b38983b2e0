import compileall
import os
import runpy
import shutil
import signal
import socket
from collections import Counter
from pathlib import Path

import pytest
from harness import default_work
from hypothesis import settings
from support import standins
from support.cli import Cli
from support.programs import REPOSITORY, CondaClient, run
from support.released import released_command
from support.servers import Server
from support.windows import Wine

# A shell's background job inherits an ignored SIGINT, and would pass that on to sdkpack.
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_path(str(REPOSITORY / "tests/support/guard/sitecustomize.py"))

# A test that uses one of these takes a conda client, a daemon, a large download or much time.
FULL_TIER_FIXTURES = {
    "bundler",
    "client",
    "clone",
    "minio",
    "podman",
    "real",
    "released",
    "shared_real",
    "shim",
    "wine",
}

# --all makes stand-ins with the real gcc and makeself. Tests in these folders read their bytes.
READERS_OF_STANDINS = {"extractors", "layout"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="all that CI runs, not just the quick tier")
    parser.addoption("--slow", action="store_true", help="--all, and the multi-gigabyte tests")
    parser.addoption(
        "--after-quick", action="store_true", help="with --all: repeat no quick test needlessly"
    )


def runs_all(config):
    return config.getoption("--all") or config.getoption("--slow")


def pytest_configure(config):
    standins.prefer_real_programs = runs_all(config)


def pytest_sessionstart(session):
    # Many CI images set PYTHONDONTWRITEBYTECODE, and each of our many runs would compile anew.
    if not hasattr(session.config, "workerinput"):
        for folder in ("src", "extractors"):
            compileall.compile_dir(REPOSITORY / folder, quiet=2)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if item.get_closest_marker("slow"):
            return config.getoption("--slow")
        if item.get_closest_marker("full") or FULL_TIER_FIXTURES & set(item.fixturenames):
            return runs_all(config)
        if config.getoption("--after-quick"):
            return item.path.parent.name in READERS_OF_STANDINS
        return True

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_terminal_summary(terminalreporter, config):
    say = terminalreporter.write_line
    skipped = terminalreporter.stats.get("skipped", ())
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("skipped")
        for reason, count in reasons.most_common():
            say(f"{count:4}  {reason}")
        say("To run them, supply what is named; see CONTRIBUTING.md.")
        say("As root on Debian, `bash .ci/run` installs every program.")
    if not runs_all(config):
        say("This was the quick tier. `python build.py --self-test --all` runs all that CI does.")


@pytest.fixture(scope="session")
def closed_port():
    """A loopback URL that refuses connections: the port is ours, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def cli(tmp_path, closed_port):
    return Cli(tmp_path, closed_port)


@pytest.fixture(scope="module")
def shared_cli(tmp_path_factory, closed_port):
    return Cli(tmp_path_factory.mktemp("shared"), closed_port)


@pytest.fixture(scope="module")
def bundler(tmp_path_factory, closed_port):
    """A command line that can make bundles. Its cache keeps their Python between test runs."""
    cli = Cli(tmp_path_factory.mktemp("bundler"), closed_port)
    cli.cache = default_work() / "runtime-cache"
    cli.env |= {"SDKPACK_CACHE": str(cli.cache), **cli.registries}
    return cli


@pytest.fixture(scope="module")
def released(tmp_path_factory, closed_port):
    """The same, for sdkpack 0.1.0."""
    cli = Cli(tmp_path_factory.mktemp("released"), closed_port)
    cli.command = released_command(tmp_path_factory.mktemp("source"))
    cli.env |= {"SDKPACK_CACHE": str(default_work() / "runtime-cache"), **cli.registries}
    return cli


@pytest.fixture
def new_server():
    servers = []

    def start(tls=None):
        servers.append(Server(tls))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def runfile(tmp_path_factory):
    return standins.make_runfile(tmp_path_factory.mktemp("run") / "cuda.run", standins.toolkit())


@pytest.fixture(scope="session")
def cudnn_archive(tmp_path_factory):
    return standins.make_tar(tmp_path_factory.mktemp("xz") / "cudnn.tar.xz", standins.cudnn(), "xz")


@pytest.fixture(scope="session")
def local(runfile, cudnn_archive):
    """The arguments that build the stand-ins from disk."""
    files = ["--installer", runfile, "--installer", cudnn_archive]
    return ["--sdk", "cu118", "--allow-unpinned", *files]


@pytest.fixture
def build_from(cli):
    """Gives the arguments that build a toolkit with these files."""

    def arguments(files):
        archive = standins.make_tar(cli.folder / "toolkit.tar", files)
        return ["--sdk", "cu118", "--without", "cudnn", "--allow-unpinned", "--installer", archive]

    return arguments


class Vendor:
    """A server that has the stand-ins, and site tables that pin them there."""

    def __init__(self, cli, server, runfile, cudnn_archive):
        self.cli, self.server, self.runfile = cli, server, runfile
        server.files = {path.name: path.read_bytes() for path in (runfile, cudnn_archive)}
        cli.env["SDKPACK_META"] = str(cli.folder / "meta")
        self.pin_toolkit()
        standins.write_table(
            cli.folder / "meta/cudnn/9.10.2.21.toml",
            {"source": "installer", "input": "cudnn", "container": "tar", "variant": "11"}
            | {"url": f"{server.url}/cudnn/{cudnn_archive.name}", **standins.pin(cudnn_archive)},
        )

    def pin_toolkit(self, *other_files, **changes):
        file = {"source": "installer", "input": "toolkit", "container": "makeself"}
        file |= {"url": f"{self.server.url}/cuda/cuda.run", **standins.pin(self.runfile), **changes}
        standins.write_table(self.cli.folder / "meta/cuda/11.8.0.toml", file, *other_files)


@pytest.fixture
def vendor(cli, new_server, runfile, cudnn_archive):
    return Vendor(cli, new_server(), runfile, cudnn_archive)


@pytest.fixture(params=["micromamba", "conda"])
def client(request, tmp_path):
    return CondaClient(request.param, tmp_path / "conda-home")


@pytest.fixture(scope="session")
def samples():
    """The folder of vendors' real manifests and pin tables."""
    return Path(
        os.environ.get("SDKPACK_TEST_SAMPLES")
        or pytest.skip("SDKPACK_TEST_SAMPLES names no folder of vendors' manifests")
    )


@pytest.fixture
def real(cli):
    """Reaches the package registries, and keeps downloads between test runs."""
    cli.env |= {"SDKPACK_CACHE": str(default_work() / "cache"), **cli.registries}
    return cli


@pytest.fixture(scope="module")
def shared_real(shared_cli):
    shared_cli.env |= {"SDKPACK_CACHE": str(default_work() / "cache"), **shared_cli.registries}
    return shared_cli


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    started = Wine(tmp_path_factory.mktemp("wine"))
    yield started
    started.stop()


@pytest.fixture
def clone(tmp_path):
    """A repository with the working tree's files, committed or not."""
    root = tmp_path / "a clone"
    names = run("git", "ls-files", "-zco", "--exclude-standard", cwd=REPOSITORY).stdout.split("\0")
    for name in filter(lambda name: name and (REPOSITORY / name).exists(), names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, root / name, follow_symlinks=False)
    run("git", "init", cwd=root)
    run("git", "add", ".", cwd=root)
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    run("git", *identity, "commit", "-m", "all", cwd=root)
    return root
