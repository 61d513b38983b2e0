"""Running sdkpack's command line: in this process, unless the test needs one of its own."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from sdkpack import plugins
from sdkpack.cli.main import main
from sdkpack.stages.fetch import debian

SDKPACK = [sys.executable, "-m", "sdkpack"]
VENDOR_HOSTS = (
    "developer.download.nvidia.com",
    "developer.nvidia.com",
    "packages.nvidia.com",
    "ascend-repo.",
    "repo.radeon.com",
    "repo.amd.com",
)
# Python or the loader reads these as a process starts.
_START_UP_VARIABLES = ("PYTHON", "LD_", "LC_", "TZ", "TMPDIR")
# They hand their process, or its standard streams, to another program.
_COMMANDS_THAT_NEED_A_PROCESS = ("run", "test")


def command_from(folder):
    """Runs the copy of the package `sdkpack` that is in `folder`."""
    start = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
sys.path.insert(0, sys.argv.pop(1))
import sdkpack.__main__
"""
    return [sys.executable, "-c", start, str(folder)]


class Cli:
    """Runs sdkpack in a folder of its own, with every https URL mirrored to a closed port."""

    def __init__(self, folder, closed_port):
        self.folder, self.dist, self.cache = folder, folder / "dist", folder / "cache"
        self.command = SDKPACK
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
            "PYTHONPATH": str(Path(__file__).parent / "guard"),
            "UV_CACHE_DIR": str(folder / "uv-cache"),
            "no_proxy": "127.0.0.1",
            "SDKPACK_EXECUTOR": "local",
            "AWS_ENDPOINT_URL": closed_port,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

        self._usual_env = dict(self.env)

    def _variables(self, env):
        return {k: str(v) for k, v in (self.env | dict(env)).items() if v is not None}

    def start(self, *arguments, env=(), prefix=(), **options):
        return subprocess.Popen(
            [*prefix, *self.command, *map(str, arguments)],
            **{"cwd": self.folder, **options},
            env=self._variables(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process, status=0):
        out, err = process.communicate(timeout=1500)
        return _checked(
            subprocess.CompletedProcess(process.args, process.returncode, out, err), status
        )

    def __call__(self, *arguments, status=0, env=(), **options):
        words = list(map(str, arguments))
        variables = self._variables(env)
        if options or self._needs_a_process(words, variables):
            return self.finish(self.start(*words, env=env, **options), status)
        return _checked(_run_here(words, variables, self.folder), status)

    def _needs_a_process(self, words, variables):
        changed = [name for name, value in variables.items() if self._usual_env.get(name) != value]
        return (
            self.command != SDKPACK
            or any(name.startswith(_START_UP_VARIABLES) for name in changed)
            or any(word in _COMMANDS_THAT_NEED_A_PROCESS for word in words[:1])
            or "--container" in words
        )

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


def _checked(done, status):
    assert status in (done.returncode, None), f"{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr and "a bug in sdkpack" not in done.stderr, done.stderr
    return done


def _run_here(words, variables, folder):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace") for _ in range(2))
    # Sources remember what their registries and apt have answered.
    plugins.one.cache_clear()
    debian._apt.cache_clear()
    on_termination = signal.getsignal(signal.SIGTERM)
    with (
        mock.patch.dict(os.environ, variables, clear=True),
        chdir(folder),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            status = main(words)
        finally:
            signal.signal(signal.SIGTERM, on_termination)
    texts = (stream.detach().getvalue().decode() for stream in (out, err))
    return subprocess.CompletedProcess(words, status, *texts)
