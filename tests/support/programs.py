"""Running real programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def unavailable(why):
    if os.environ.get("CI"):
        pytest.fail(why)
    pytest.skip(why)


def need(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def run(program, *arguments, check=True, **options):
    command = [need(str(program)), *map(str, arguments)]
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}\n{command}"
    return done


def shell(script, *arguments, program="bash", **options):
    """`arguments` are the script's $1, $2 and so on."""
    words = program.split()
    return run(*words, "-c", script, "test", *arguments, **options).stdout


def as_user(uid):
    """A command prefix. The user may read anything, as Python may lie in root's home."""
    if os.geteuid() != 0:
        unavailable("switching users needs root")
    ids = [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    return [need("setpriv"), *ids, "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]


def with_tmpfs(folder, options):
    """A command prefix that mounts a private tmpfs, and lists it into FOLDER.left afterwards."""
    if run("unshare", "-rm", "true", check=False).returncode:
        unavailable("user namespaces are not allowed here")
    folder.mkdir(exist_ok=True)
    script = (
        'd=$1; mount -t tmpfs -o "$2" none "$d" && shift 2 && "$@"; s=$?; '
        'find "$d" -type f > "$d.left"; exit $s'
    )
    return ["unshare", "-rm", "sh", "-c", script, "sh", str(folder), options]


class CondaClient:
    """conda or micromamba, kept away from the user's own settings and caches."""

    def __init__(self, name, home):
        self.name, self.program = name, need(name)
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("CONDA", "MAMBA"))}
        self.env = kept | {
            "HOME": str(home),
            "MAMBA_ROOT_PREFIX": str(home / "mamba"),
            "CONDA_PKGS_DIRS": str(home / "pkgs"),
            "CONDA_NOTIFY_OUTDATED_CONDA": "false",
            "CONDA_NUMBER_CHANNEL_NOTICES": "0",
        }
        home.mkdir(exist_ok=True)

    def __call__(self, verb, prefix, channel, *specs, network=True, **options):
        channels = [
            "--override-channels",
            "-c",
            channel if isinstance(channel, str) else channel.as_uri(),
        ]
        program = [self.program] if network else ["unshare", "-rn", self.program]
        return run(*program, verb, "-y", "-p", prefix, *channels, *specs, env=self.env, **options)

    def activated(self, prefix, script, *arguments):
        hook = "shell.bash hook" if self.name == "conda" else "shell hook -s bash"
        opening = f'eval "$("$1" {hook})"; {self.name} activate "$2"; shift 2; set -e\n'
        return shell(opening + script, self.program, prefix, *arguments, env=self.env)
