"""Activation for cmd.exe and PowerShell.

As in `variables`, names and folders need no quoting, and a tree's location is only ever a value.
"""

from sdkpack.tree.activation.variables import state_prefix
from sdkpack.tree.manifest import Environment


def tree_scripts(sdk: str, environment: Environment) -> dict[str, str]:
    return {
        "activate.bat": _activate_bat(sdk, environment, "%~dp0."),
        "activate.ps1": _activate_ps1(sdk, environment, "$PSScriptRoot"),
        "deactivate.bat": _script(_deactivate_bat(sdk, environment)),
        "deactivate.ps1": _script(_deactivate_ps1(sdk, environment)),
    }


def conda_hooks(sdk: str, environment: Environment, folder: str) -> dict[str, str]:
    """By path below etc/conda."""
    for_cmd = "%CONDA_PREFIX%" + _below(folder)
    for_powershell = f"[IO.Path]::GetFullPath($env:CONDA_PREFIX + '/{folder}')"
    return {
        f"activate.d/sdkpack-{sdk}.bat": _activate_bat(sdk, environment, for_cmd),
        f"activate.d/sdkpack-{sdk}.ps1": _activate_ps1(sdk, environment, for_powershell),
        f"deactivate.d/sdkpack-{sdk}.bat": _script(_deactivate_bat(sdk, environment)),
        f"deactivate.d/sdkpack-{sdk}.ps1": _script(_deactivate_ps1(sdk, environment)),
    }


def _script(lines: list[str]) -> str:
    return "".join(f"{line}\r\n" for line in lines)


def _below(folder: str) -> str:
    return "\\" + folder.replace("/", "\\") if folder else ""


def _deactivate_bat(sdk: str, environment: Environment) -> list[str]:
    # No blocks in parentheses: "Program Files (x86)" in a value would end one.
    state = state_prefix(sdk)
    lines = [f"@if not defined {state}_ROOT goto inactive"]
    for name in (*environment.variables, *environment.values):
        lines += [f'@set "{name}=%{state}_OLD_{name}%"', f'@set "{state}_OLD_{name}="']
    for name in environment.paths:
        added = f"{state}_ADDED_{name}"
        lines += [
            f'@if defined {added} call set "{name}=%%{name}:%{added}%=%%"',
            f'@set "{added}="',
        ]
    return [*lines, f'@set "{state}_ROOT="', ":inactive"]


def _activate_bat(sdk: str, environment: Environment, location: str) -> str:
    state = state_prefix(sdk)
    root = f"%{state}_ROOT%"
    lines = _deactivate_bat(sdk, environment)
    lines.append(f'@for %%I in ("{location}") do @set "{state}_ROOT=%%~fI"')
    places = {name: root + _below(folder) for name, folder in environment.variables.items()}
    for name, value in (places | environment.values).items():
        lines += [f'@set "{state}_OLD_{name}=%{name}%"', f'@set "{name}={value}"']
    for name, folders in environment.paths.items():
        added = f"{state}_ADDED_{name}"
        for ours in (root + _below(folder) for folder in folders):
            lines.append(f'@if exist "{ours}" set "{added}=%{added}%{ours};"')
        lines.append(f'@set "{name}=%{added}%%{name}%"')
    return _script(lines)


def _deactivate_ps1(sdk: str, environment: Environment) -> list[str]:
    state = f"$env:{state_prefix(sdk)}"
    lines = [f"if ({state}_ROOT) {{"]
    for name in (*environment.variables, *environment.values):
        lines += [f"  $env:{name} = {state}_OLD_{name}", f"  {state}_OLD_{name} = $null"]
    for name in environment.paths:
        added = f"{state}_ADDED_{name}"
        lines += [
            f"  if ({added} -and $env:{name}) {{ $env:{name} = $env:{name}.Replace({added}, '') }}",
            f"  {added} = $null",
        ]
    return [*lines, f"  {state}_ROOT = $null", "}"]


def _activate_ps1(sdk: str, environment: Environment, location: str) -> str:
    state = f"$env:{state_prefix(sdk)}"

    def path_of(folder: str) -> str:
        return f"[IO.Path]::GetFullPath({state}_ROOT + '/{folder}')" if folder else f"{state}_ROOT"

    lines = [*_deactivate_ps1(sdk, environment), f"{state}_ROOT = {location}"]
    places = {name: path_of(folder) for name, folder in environment.variables.items()}
    for name, value in (
        places | {n: f"'{word}'" for n, word in environment.values.items()}
    ).items():
        lines += [f"{state}_OLD_{name} = $env:{name}", f"$env:{name} = {value}"]
    for name, folders in environment.paths.items():
        added = f"{state}_ADDED_{name}"
        for ours in map(path_of, folders):
            lines.append(
                f"if ([IO.Directory]::Exists({ours})) "
                f"{{ {added} += {ours} + [IO.Path]::PathSeparator }}"
            )
        lines.append(f"$env:{name} = [string]{added} + $env:{name}")
    return _script(lines)
