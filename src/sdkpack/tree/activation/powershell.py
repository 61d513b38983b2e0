"""Activation for PowerShell on Linux. Trees for Windows have `windows`."""

import re

from sdkpack.tree.activation.shell import Shell, indented
from sdkpack.tree.activation.variables import HOLDS_A_COLON, assigned_variables, below
from sdkpack.tree.manifest import Environment

# PowerShell takes curly quotes for plain ones.
_SINGLE_QUOTE = re.compile("['\u2018-\u201b]")


class PowerShell(Shell):
    suffix = ".ps1"

    def undo(self) -> list[str]:
        state = f"$env:{self.state}"
        lines = []
        for name in assigned_variables(self.environment, ""):
            lines += [f"$env:{name} = {state}_OLD_{name}", f"{state}_OLD_{name} = $null"]
        for name, folders in self.environment.paths.items():
            lines.append(f"$list = [Collections.ArrayList]\"$env:{name}\".Split(':')")
            for folder in folders:
                removal = f'$list.Remove("{below(f"{state}_ROOT", folder)}")'
                if folder.startswith("/"):
                    removal = f"if ([IO.Directory]::Exists('{folder}')) {{ {removal} }}"
                lines.append(removal)
            lines += [
                f"$env:{name} = $list -join ':'",
                f"if (-not ($env:{name} -or {state}_HAD_{name})) {{ $env:{name} = $null }}",
                f"{state}_HAD_{name} = $null",
            ]
        lines.append(f"{state}_ROOT = $null")
        return [f"if ({state}_ROOT) {{ & {{", *indented(lines), "} }"]

    def apply(self, environment: Environment) -> list[str]:
        state = f"$env:{self.state}"
        lines = [f"{state}_ROOT = $_sdkpack_root"]
        for name, value in assigned_variables(environment, "$_sdkpack_root").items():
            lines += [f"{state}_OLD_{name} = $env:{name}", f'$env:{name} = "{value}"']
        for name, folders in environment.paths.items():
            lines.append(f"if ($null -ne $env:{name}) {{ {state}_HAD_{name} = '1' }}")
            for folder in reversed(folders):
                ours = f'"{below("$_sdkpack_root", folder)}"'
                lines += [
                    f"if ([IO.Directory]::Exists({ours})) {{",
                    f"  $env:{name} = @({ours}, $env:{name}).Where({{ $_ }}) -join ':'",
                    "}",
                ]
        return lines

    def take_back(self, name: str, value: str) -> list[str]:
        kept = f'"__CONDA_SHLVL_$([int]$env:CONDA_SHLVL - 1)_{name}"'
        return [
            f'if ($env:{name} -ceq "{value}") {{',
            f"  $env:{name} = [Environment]::GetEnvironmentVariable({kept})",
            "}",
        ]

    def root_at(self, path: str) -> list[str]:
        escaped = _SINGLE_QUOTE.sub(r"\g<0>\g<0>", path)
        return [f"$_sdkpack_root = '{escaped}'"]

    def root_in_conda(self, folder: str) -> list[str]:
        return [f'$_sdkpack_root = "$env:CONDA_PREFIX/{folder}"']

    def root_of_script(self) -> list[str]:
        return ['$_sdkpack_root = [IO.Path]::GetDirectoryName((readlink -f "$PSCommandPath"))']

    def with_root(self, root: list[str], body: list[str]) -> list[str]:
        checked = [
            "if (-not $_sdkpack_root) {",
            f"  Write-Error '{self.lost}'",
            "} elseif ($_sdkpack_root.Contains(':')) {",
            f"  Write-Error 'cannot activate {self.sdk}: {HOLDS_A_COLON}'",
            "} else {",
            *indented(body),
            "}",
        ]
        return ["& {", *indented([*root, *checked]), "}"]
