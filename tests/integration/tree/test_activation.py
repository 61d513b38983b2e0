"""Activation in POSIX shells, and `env` and `run`."""

import os
import shutil
import sys

import pytest
from support.programs import run, shell, unavailable

SHELLS = ["bash", "zsh", "dash", "busybox sh"]
STARTS = {
    "unset": {},
    "empty": {"CUDA_HOME": "", "LD_LIBRARY_PATH": "", "PKG_CONFIG_PATH": ""},
    "set": {"CUDA_HOME": "/old 'cuda' $x", "LD_LIBRARY_PATH": ":/a b::/c*:"},
}


@pytest.fixture(scope="module")
def tree(shared_cli, local):
    return shared_cli.tree(*local).rename(shared_cli.folder / "it's $HOME `x` [a]* é")


def variables(text):
    pairs = (line.partition("=") for line in text.splitlines())
    return {
        name: value
        for name, _, value in pairs
        if name not in ("_", "SHLVL", "OLDPWD", "LOADEDMODULES")
    }


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("program", SHELLS)
def test_deactivation_is_exact(shared_cli, tree, program, start):
    script = (
        'set -eu; env; echo ---; . "$1/deactivate.sh"; eval "$2"; eval "$2"; env; echo ---;'
        '. "$CUDA_HOME/deactivate.sh"; . "$1/deactivate.sh"; env'
    )
    activate = '. "$1/activate.sh"' if start != "empty" else shared_cli("env", tree).stdout
    env = {"PATH": os.environ["PATH"], **STARTS[start]}
    before, during, after = map(
        variables, shell(script, tree, activate, program=program, env=env).split("---\n")
    )
    assert after == before
    assert during["CUDA_HOME"] == during["CUDA_PATH"] == during["CUDAToolkit_ROOT"] == str(tree)
    assert during["PATH"] == f"{tree}/bin:{before['PATH']}"
    theirs = STARTS[start].get("LD_LIBRARY_PATH")
    assert during["LD_LIBRARY_PATH"] == ":".join(
        filter(None, [f"{tree}/lib64", f"{tree}/nvvm/lib64", theirs])
    )


def test_later_changes_survive_and_another_tree_replaces_this_one(tree, tmp_path):
    other = shutil.copytree(tree, tmp_path / "other", symlinks=True)
    script = (
        '. "$1/activate.sh"; PATH=/mine:$PATH; . "$2/activate.sh"; echo "$PATH"; '
        '. "$1/deactivate.sh"; echo "$PATH"'
    )
    assert shell(script, tree, other, env={"PATH": "/bin"}).split() == [
        f"{other}/bin:/mine:/bin",
        "/mine:/bin",
    ]


@pytest.mark.parametrize("program", SHELLS)
def test_the_script_finds_itself(tree, tmp_path, program):
    (tmp_path / "link.sh").symlink_to(tree / "activate.sh")
    for folder, name in (
        (tree, "./activate.sh"),
        (tree / "bin", "../activate.sh"),
        (tmp_path, "./link.sh"),
    ):
        assert shell('. "$1"; echo "$CUDA_HOME"', name, program=program, cwd=folder) == f"{tree}\n"


def test_a_failure_does_not_end_the_shell(tree, tmp_path):
    script = '. "$1/activate.sh" 2>&1 || echo "alive ${CUDA_HOME-unset}"'
    env = {"PATH": os.environ["PATH"]}
    pasted = script.replace('. "$1/activate.sh"', 'eval "$(cat "$1/activate.sh")"')
    assert shell(pasted, tree, program="dash", env=env).endswith("sdkpack env\nalive unset\n")
    colon = shutil.copytree(tree, tmp_path / "a:b", symlinks=True)
    assert "colon" in (output := shell(script, colon, env=env)) and output.endswith("alive unset\n")


def test_run(shared_cli, tree):
    assert shared_cli("run", tree, "--", "nvcc").stdout == "nvcc\n"
    code = "import ctypes, sys; print(sys.argv[1:]); sys.exit(ctypes.CDLL('libcudart.so').answer())"
    done = shared_cli(
        "run", tree, "--", sys.executable, "-c", code, "--json", "--", "a b", status=42
    )
    assert done.stdout == "['--json', '--', 'a b']\n"
    assert "no such program" in shared_cli("run", tree, "--", "nope", status=1).stderr


def test_the_modulefile_loads_and_unloads(tree, tmp_path):
    init = "/usr/share/modules/init/bash"
    if not os.path.exists(init):
        unavailable("environment-modules is not installed")
    moved = shutil.copytree(tree, tmp_path / "a b", symlinks=True)
    script = (
        '. "$2"; module use "$1/modulefiles"; env; echo ---; module load cuda/11.8.0; nvcc; '
        "env; echo ---; module unload cuda; env"
    )
    output = run("bash", "-c", script, "-", moved, init, env={"PATH": os.environ["PATH"]}).stdout
    before, during, after = map(variables, output.split("---\n"))
    assert (
        "nvcc" in during
        and during["CUDA_HOME"] == str(moved)
        and "stubs" not in during["LD_LIBRARY_PATH"]
    )
    assert after == before
