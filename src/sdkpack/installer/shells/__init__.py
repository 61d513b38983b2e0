"""Activation as shell code, for a tree for Linux."""

from sdkpack.base.errors import UsageError, suggest
from sdkpack.installer.shells.csh import Csh
from sdkpack.installer.shells.fish import Fish
from sdkpack.installer.shells.posix import Posix
from sdkpack.installer.shells.powershell import PowerShell
from sdkpack.installer.shells.shell import Shell

SHELLS: dict[str, type[Shell]] = {"sh": Posix, "csh": Csh, "fish": Fish, "powershell": PowerShell}
_OTHER_NAMES = {"bash": "sh", "zsh": "sh", "dash": "sh", "tcsh": "csh", "pwsh": "powershell"}


def shell_named(name: str) -> type[Shell]:
    wanted = name.strip().lower()
    if shell := SHELLS.get(_OTHER_NAMES.get(wanted, wanted)):
        return shell
    raise UsageError(f"unknown shell {name!r}", suggest(wanted, SHELLS))
