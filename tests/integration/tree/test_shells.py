"""tcsh, fish and PowerShell, for a tree and for a conda environment."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.programs import CondaClient, need, run


@dataclass
class Syntax:
    command: list
    suffix: str
    source: str  # {} is a file's name in the tree $TREE
    evaluate: str  # {} is a command that prints code


SHELLS = {
    "csh": Syntax(["tcsh", "-f"], "csh", 'source "$TREE/{}"', 'eval "`{}`"'),
    "fish": Syntax(["fish", "--no-config"], "fish", 'source "$TREE/{}"', "{} | source"),
    "powershell": Syntax(
        ["pwsh", "-NoProfile", "-File"],
        "ps1",
        '. "$env:TREE/{}"',
        "{} | Out-String | Invoke-Expression",
    ),
}
STARTS = {
    "unset": {},
    "set": {"CUDA_HOME": "/old 'cuda' $x!", "LD_LIBRARY_PATH": "/a  b::/c*"},
}
SHOW = "/usr/bin/env; /bin/echo ---"


@pytest.fixture(scope="module")
def built(shared_cli, local):
    return shared_cli.json(*local, "--format", "tree,conda")


@pytest.fixture(scope="module")
def tree(shared_cli, built):
    odd_name = 'it\'s  $HOME `x` "q" !! [a]* é\u2019'
    return Path(built["artifacts"][0]["path"]).rename(shared_cli.folder / odd_name)


def environments(syntax, folder, lines, **variables):
    """What each SHOW in the script printed."""
    (script := folder / f"script.{syntax.suffix}").write_text("\n".join(lines) + "\n")
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C.UTF-8", **variables}
    done = run(*syntax.command, script, env=env, cwd=folder)
    assert not done.stderr or "overwriting" in done.stderr.lower()  # a conda client's warning
    shown = (part.splitlines() for part in done.stdout.split("---\n")[:-1])
    return [dict(line.partition("=")[::2] for line in part if line[:2] != "_=") for part in shown]


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("route", ["file", "env"])
@pytest.mark.parametrize("name", SHELLS)
def test_activating_twice_and_undoing_it(tree, tmp_path, name, route, start):
    syntax = SHELLS[name]
    on, off = (syntax.source.format(f"{f}.{syntax.suffix}") for f in ("activate", "deactivate"))
    if route == "env":
        (tmp_path / "link").symlink_to(tree)
        command = f"{sys.executable} -m sdkpack env link --shell {name}"
        on, off = syntax.evaluate.format(command), syntax.evaluate.format(f"{command} --deactivate")
    lines = [SHOW, off, on, on, "nvcc", SHOW, off, SHOW]
    before, during, after = environments(syntax, tmp_path, lines, TREE=str(tree), **STARTS[start])
    assert after == before
    assert "nvcc" in during and during["CUDA_HOME"] == during["CUDAToolkit_ROOT"] == str(tree)
    assert during["PATH"] == f"{tree}/bin:{before['PATH']}"
    theirs = [before["LD_LIBRARY_PATH"]] if STARTS[start] else []
    assert during["LD_LIBRARY_PATH"] == ":".join([f"{tree}/lib64", f"{tree}/nvvm/lib64", *theirs])


@pytest.mark.parametrize("name", SHELLS)
def test_a_tree_with_a_colon_is_refused_and_the_shell_lives(tree, tmp_path, name):
    syntax = SHELLS[name]
    colon = shutil.copytree(tree, tmp_path / "a:b", symlinks=True)
    script = tmp_path / f"script.{syntax.suffix}"
    script.write_text(f"{syntax.source.format(f'activate.{syntax.suffix}')}\n{SHOW}\n")
    done = run(*syntax.command, script, env={"PATH": os.environ["PATH"], "TREE": str(colon)})
    assert "colon" in done.stderr and "---" in done.stdout and "CUDA_HOME" not in done.stdout


def test_an_unknown_shell_is_refused(shared_cli, tree):
    assert "Did you mean fish?" in shared_cli("env", tree, "--shell", "fsh", status=2).stderr


@pytest.fixture(scope="module")
def prefix(shared_cli, built):
    client = CondaClient("micromamba", shared_cli.folder / "home")
    client("create", shared_cli.folder / "env", Path(built["channel"]), "sdkpack-cuda")
    (shared_cli.folder / "other/conda-meta").mkdir(parents=True)
    (shared_cli.folder / "other/conda-meta/history").touch()
    return shared_cli.folder / "env"


@pytest.mark.parametrize("client_name", ["conda", "micromamba"])
@pytest.mark.parametrize("name", ["bash", *SHELLS])
@pytest.mark.full
def test_nothing_of_ours_is_left_after_switching_environments(prefix, tmp_path, name, client_name):
    syntax = SHELLS.get(name) or Syntax(["bash"], "sh", "", 'eval "$({})"')
    their_name = "tcsh" if name == "csh" else name

    def activate(environment):
        if client_name == "conda":
            command = f"shell.{their_name} activate {environment}"
        else:
            command = f"shell activate -s {their_name} -p {environment}"
        return syntax.evaluate.format(f"{need(client_name)} {command}")

    lines = [activate(prefix), "nvcc", SHOW, activate(prefix.parent / "other"), SHOW]
    inside, outside = environments(syntax, tmp_path, lines, prompt="> ", CUDA_HOME="/old")
    assert "nvcc" in inside and inside["CUDA_HOME"] == f"{prefix}/opt/sdkpack-cuda"
    if (name, client_name) != ("csh", "micromamba"):  # it cannot run a hook
        assert outside["CUDA_HOME"] == "/old"
        assert inside["LD_LIBRARY_PATH"].startswith(f"{prefix}/opt/sdkpack-cuda/lib64")
    left = [key for key, value in outside.items() if str(prefix) in value or "SDKPACK" in key]
    assert [key for key in left if not key.startswith("CONDA_PREFIX")] == []
