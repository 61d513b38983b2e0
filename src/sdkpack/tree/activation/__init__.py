"""Activating a tree: as code for a shell, or as the environment of a child process."""

import os
from pathlib import Path

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.paths import is_windows
from sdkpack.tree.activation.csh import Csh
from sdkpack.tree.activation.fish import Fish
from sdkpack.tree.activation.posix import Posix
from sdkpack.tree.activation.powershell import PowerShell
from sdkpack.tree.activation.shell import Shell
from sdkpack.tree.activation.variables import activated, usable_root
from sdkpack.tree.manifest import find_tree, read_manifest_head

SHELLS: dict[str, type[Shell]] = {"sh": Posix, "csh": Csh, "fish": Fish, "powershell": PowerShell}
_OTHER_NAMES = {"bash": "sh", "zsh": "sh", "dash": "sh", "tcsh": "csh", "pwsh": "powershell"}


def shell_named(name: str) -> type[Shell]:
    wanted = name.strip().lower()
    if shell := SHELLS.get(_OTHER_NAMES.get(wanted, wanted)):
        return shell
    raise UsageError(f"unknown shell {name!r}", suggest(wanted, SHELLS))


def activation_script(path: Path | str, deactivate: bool = False, shell: str = "sh") -> str:
    """Code that activates the tree at `path`, or undoes that, for sh, csh, fish or powershell."""
    root = find_tree(Path(path))
    manifest = read_manifest_head(root)
    if is_windows(manifest.platform):
        raise UsageError(f"{root} is a tree for Windows", "Use its activate.bat or activate.ps1.")
    writer = shell_named(shell)(manifest.sdk, manifest.environment)
    if deactivate:
        return writer.deactivate_script()
    return writer.script_for(usable_root(root))


def environment(path: Path | str) -> dict[str, str]:
    """This process's environment with the tree at `path` activated, for a child process."""
    root = find_tree(Path(path))
    return activated(read_manifest_head(root).environment, root, os.environ)
