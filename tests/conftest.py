import compileall
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from harness import default_work
from hypothesis import settings
from support import standins
from support.programs import REPOSITORY, CondaClient, run
from support.released import released_command
from support.servers import Server
from support.windows import Wine

VENDOR_HOSTS = (
    "developer.download.nvidia.com",
    "developer.nvidia.com",
    "packages.nvidia.com",
    "ascend-repo.",
    "repo.radeon.com",
    "repo.amd.com",
)

# A shell's background job inherits an ignored SIGINT, and would pass that on to sdkpack.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the multi-gigabyte tests")


def pytest_sessionstart(session):
    # Many CI images set PYTHONDONTWRITEBYTECODE, and each of our many runs would compile anew.
    if not hasattr(session.config, "workerinput"):
        for folder in ("src", "extractors"):
            compileall.compile_dir(REPOSITORY / folder, quiet=2)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if "slow" in item.keywords])
        items[:] = [item for item in items if "slow" not in item.keywords]


@pytest.fixture(scope="session")
def closed_port():
    """A loopback URL that refuses connections: the port is ours, and nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Cli:
    """Runs sdkpack in a folder of its own, with every https URL mirrored to a closed port."""

    def __init__(self, folder, closed_port):
        self.folder, self.dist, self.cache = folder, folder / "dist", folder / "cache"
        self.command = [sys.executable, "-m", "sdkpack"]
        # Leaves the package registries within reach.
        self.registries = {
            "SDKPACK_MIRROR": " ".join(f"https://{host}={closed_port}" for host in VENDOR_HOSTS),
            "CONDA_CHANNEL_ALIAS": os.environ.get("CONDA_CHANNEL_ALIAS"),
        }
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("SDKPACK_", "AWS_"))
        } | {
            "SDKPACK_MIRROR": f"https://={closed_port} debian={closed_port}",
            "SDKPACK_CACHE": str(self.cache),
            "SDKPACK_RETRIES": "2",
            "SDKPACK_CONFIG": os.devnull,
            "CONDA_CHANNEL_ALIAS": closed_port,
            "PYTHONPATH": str(Path(__file__).parent / "support/guard"),
            "no_proxy": "127.0.0.1",
            "SDKPACK_EXECUTOR": "local",
            "AWS_ENDPOINT_URL": closed_port,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self, *arguments, env=(), prefix=(), **options):
        variables = {k: str(v) for k, v in (self.env | dict(env)).items() if v is not None}
        return subprocess.Popen(
            [*prefix, *self.command, *map(str, arguments)],
            **{"cwd": self.folder, **options},
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=1500)
        assert process.returncode == status, f"{out}\n{err}"
        assert "Traceback" not in err and "a bug in sdkpack" not in err, err
        return subprocess.CompletedProcess(process.args, status, out, err)

    def __call__(self, *arguments, status=0, **options):
        return self.finish(self.start(*arguments, **options), status)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def tree(self, *arguments, **options):
        return Path(self.json(*arguments, "--format", "tree", **options)["artifacts"][0]["path"])

    def refuses(self, status, *arguments, **options):
        """The error message of a run that must fail and leave no output."""
        message = self(*arguments, status=status, **options).stderr
        assert message.count("error: ") == 1
        assert not self.dist.exists()
        return message[message.index("error: ") :]

    def cached(self):
        return sorted(path.name for path in self.cache.glob("blobs/*"))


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
    return Path(os.environ.get("SDKPACK_TEST_SAMPLES") or pytest.skip("no SDKPACK_TEST_SAMPLES"))


@pytest.fixture
def real(cli):
    """Reaches the package registries, and keeps downloads between test runs."""
    cli.env |= {"SDKPACK_CACHE": str(default_work() / "cache"), **cli.registries}
    return cli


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
