"""Activation: as shell code, as a Tcl modulefile, and as a process environment.

Names and folders come from an `Environment`, which admits only characters that need no
quoting. A tree's own location is never pasted into code unquoted.
"""

import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.manifest import Environment, Manifest
from sdkpack.installer.paths import follow, parents

_LOCATE_SELF = """\
_sdkpack_root=
if [ -n "${BASH_SOURCE-}" ]; then
  _sdkpack_root=$BASH_SOURCE
elif [ -n "${ZSH_VERSION-}" ]; then
  eval '_sdkpack_root=${(%):-%x}'
  # That escapes what the locale cannot print.
  [ -f "$_sdkpack_root" ] || _sdkpack_root=$0
fi
if [ -z "$_sdkpack_root" ]; then
  echo 'activate.sh needs bash or zsh. In other shells: eval "$(sdkpack env TREE)"' >&2
  unset _sdkpack_root
  return 1
fi
if [ -L "$_sdkpack_root" ]; then _sdkpack_root=$(readlink -f -- "$_sdkpack_root"); fi
case $_sdkpack_root in */*) ;; *) _sdkpack_root=./$_sdkpack_root ;; esac
_sdkpack_root=$(CDPATH= cd -P -- "${_sdkpack_root%/*}/" >/dev/null && pwd -P)
"""
_COLON = "its path holds a colon, which a search path cannot"


def state_prefix(sdk: str) -> str:
    return "_SDKPACK_" + sdk.upper().replace("-", "_")


def _below(root: str, folder: str) -> str:
    return folder if folder.startswith("/") else f"{root}/{folder}" if folder else root


def _settings(environment: Environment, root: str) -> dict[str, str]:
    folders = {name: _below(root, folder) for name, folder in environment.variables.items()}
    return folders | environment.values


def deactivate_script(sdk: str, environment: Environment) -> str:
    """Undoes activation, and does nothing when there was none.

    Search paths lose only our own folders, so changes made since then survive.
    """
    state = state_prefix(sdk)
    lines = [f'if [ -n "${{{state}_ROOT-}}" ]; then']
    for name in _settings(environment, ""):
        old = f"{state}_OLD_{name}"
        lines += [
            f'  if [ -n "${{{old}+set}}" ]; then export {name}="${old}"; else unset {name}; fi',
            f"  unset {old}",
        ]
    for name, folders in environment.paths.items():
        ours = " ".join(f'"{_below(f"${state}_ROOT", folder)}"' for folder in folders)
        had = f"{state}_HAD_{name}"
        lines += [
            f'  _sdkpack_list=":${{{name}-}}:"',
            f"  for _sdkpack_dir in {ours}; do",
            f'    case $_sdkpack_dir in "${state}_ROOT"*) ;;',
            '      *) [ -d "$_sdkpack_dir" ] || continue ;;',  # the host's, and never added
            "    esac",
            '    case $_sdkpack_list in *":$_sdkpack_dir:"*)',
            '      _sdkpack_list=${_sdkpack_list%%":$_sdkpack_dir:"*}:'
            '${_sdkpack_list#*":$_sdkpack_dir:"} ;;',
            "    esac",
            "  done",
            "  _sdkpack_list=${_sdkpack_list#:}",
            "  _sdkpack_list=${_sdkpack_list%:}",
            f'  if [ -n "$_sdkpack_list${{{had}-}}" ]; then export {name}="$_sdkpack_list"; '
            f"else unset {name}; fi",
            f"  unset {had}",
        ]
    lines += [f"  unset {state}_ROOT _sdkpack_list _sdkpack_dir", "fi"]
    return "\n".join(lines) + "\n"


def _activate(sdk: str, environment: Environment, set_root: str) -> str:
    state = state_prefix(sdk)
    lines = [
        "case $_sdkpack_root in",
        f'*:*) echo "cannot activate {sdk}: {_COLON}" >&2; unset _sdkpack_root; false ;;',
        f"'') echo 'cannot activate {sdk}: its folder is lost' >&2; unset _sdkpack_root; false ;;",
        "*)",
        deactivate_script(sdk, environment).rstrip(),
        f'export {state}_ROOT="$_sdkpack_root"',
    ]
    for name, value in _settings(environment, "$_sdkpack_root").items():
        lines += [
            f'if [ -n "${{{name}+set}}" ]; then export {state}_OLD_{name}="${name}"; fi',
            f'export {name}="{value}"',
        ]
    for name, folders in environment.paths.items():
        lines.append(f'if [ -n "${{{name}+set}}" ]; then export {state}_HAD_{name}=1; fi')
        for folder in reversed(folders):
            ours = _below("$_sdkpack_root", folder)
            lines.append(
                f'if [ -d "{ours}" ]; then export {name}="{ours}${{{name}:+:${name}}}"; fi'
            )
    lines += ["unset _sdkpack_root ;;", "esac"]
    return set_root + "\n".join(lines) + "\n"


def self_locating_script(sdk: str, environment: Environment) -> str:
    usage = "# Source this file in bash or zsh. Source deactivate.sh to undo it.\n"
    return usage + _activate(sdk, environment, _LOCATE_SELF)


def conda_hook(sdk: str, environment: Environment, folder: str) -> str:
    return _activate(sdk, environment, f'_sdkpack_root="$CONDA_PREFIX"/{shlex.quote(folder)}\n')


def script_for(sdk: str, environment: Environment, root: Path) -> str:
    """Activation of the tree at `root`, for any POSIX shell."""
    return _activate(sdk, environment, f"_sdkpack_root={shlex.quote(_usable(root))}\n")


def activated(environment: Environment, root: Path, base: Mapping[str, str]) -> dict[str, str]:
    """The process environment `base`, with the tree at `root` activated."""
    return _activated(environment, _usable(root), base, lambda f: (root / f).is_dir(), os.pathsep)


def in_image(manifest: Manifest, root: str, base: Mapping[str, str]) -> dict[str, str]:
    """The same for a tree that is on no disk yet. The host's folders may be mounted later."""
    held = {"", *(folder for path in manifest.by_path for folder in parents(path))}

    def exists(folder: str) -> bool:
        return folder.startswith("/") or follow(folder, manifest.links) in held

    return _activated(manifest.environment, root, base, exists, ":")


def _activated(
    environment: Environment,
    root: str,
    base: Mapping[str, str],
    exists: Callable[[str], bool],
    separator: str,
) -> dict[str, str]:
    result = dict(base) | _settings(environment, root)
    for name, folders in environment.paths.items():
        if ours := [_below(root, folder) for folder in folders if exists(folder)]:
            result[name] = separator.join(filter(None, [*ours, base.get(name)]))
    return result


def _usable(root: Path) -> str:
    if os.pathsep in str(root):
        raise SdkpackError(f"cannot activate {root}: {_COLON}", "Move the tree.")
    return str(root)


def modulefile_path(sdk: str, version: str) -> str:
    return f"modulefiles/{sdk}/{version}"


def modulefile(sdk: str, version: str, environment: Environment) -> str:
    """A modulefile for Lmod and environment-modules that finds the tree from its own place."""
    loaded_from = f"{state_prefix(sdk)}_MODULE_ROOT"
    lines = [
        "#%Module1.0",
        f'module-whatis "{sdk} {version}, packaged by sdkpack"',
        f"conflict {sdk}",
        "# The extra name makes Tcl resolve a link to this file as well.",
        "set root [file normalize $ModulesCurrentModulefile/_]",
        "set root [file dirname [file dirname [file dirname [file dirname $root]]]]",
        "# A link may have been switched since loading: unload what was loaded.",
        "set unloading [module-info mode remove]",
        f"if {{$unloading && [info exists env({loaded_from})]}} {{ set root $env({loaded_from}) }}",
        f"setenv {loaded_from} $root",
    ]
    lines += [f'setenv {name} "{value}"' for name, value in _settings(environment, "$root").items()]
    for name, folders in environment.paths.items():
        for folder in reversed(folders):
            ours = _below("$root", folder)
            lines.append(
                f"if {{$unloading || [file isdirectory {ours}]}} {{ prepend-path {name} {ours} }}"
            )
    return "\n".join(lines) + "\n"
