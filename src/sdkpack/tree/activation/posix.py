"""Activation for sh, bash, zsh and the other POSIX shells."""

import shlex

from sdkpack.base.host import LIBRARY_FOLDERS
from sdkpack.tree.activation.shell import Shell, indented
from sdkpack.tree.activation.variables import (
    CXX_LIBRARY,
    FALLBACK_PATH,
    HOLDS_A_COLON,
    assigned_variables,
    below,
)
from sdkpack.tree.manifest import Environment


def find_open_script(name: str, sdk: str) -> list[str]:
    """Sets `_sdkpack_root` to the script `name`, which the process `$_sdkpack_pid` has open.

    For shells that do not tell a sourced file its path. It can be joined into one line.
    """
    is_ours = f'[ -d "${{_sdkpack_file%/*}}/modulefiles/{sdk}" ]'
    return [
        'for _sdkpack_file in /proc/"$_sdkpack_pid"/fd/*; do',
        '  _sdkpack_file=$(readlink "$_sdkpack_file") || continue;',
        f"  case $_sdkpack_file in */{name})",
        f"    if {is_ours}; then _sdkpack_root=$_sdkpack_file; fi ;;",
        "  esac;",
        "done;",
    ]


def without_our_folders(name: str, folders: list[str], root: str) -> list[str]:
    """Sets `_sdkpack_list` to what is left of a search path. It can be joined into one line."""
    ours = " ".join(f'"{below(root, folder)}"' for folder in folders)
    return [
        f'_sdkpack_list=":${{{name}-}}:";',
        f"for _sdkpack_dir in {ours}; do",
        f'  case $_sdkpack_dir in "{root}"*) ;;',
        '    *) [ -d "$_sdkpack_dir" ] || continue ;;',  # the host's, and never added
        "  esac;",
        '  case $_sdkpack_list in *":$_sdkpack_dir:"*)',
        '    _sdkpack_list=${_sdkpack_list%%":$_sdkpack_dir:"*}:'
        '${_sdkpack_list#*":$_sdkpack_dir:"} ;;',
        "  esac;",
        "done;",
        "_sdkpack_list=${_sdkpack_list#:};",
        "_sdkpack_list=${_sdkpack_list%:};",
    ]


def _add_fallbacks(folders: list[str]) -> list[str]:
    """Only sh does this: a host with another shell has a C++ run time."""
    usual = " ".join(folder.format('"$(uname -m)"-linux-gnu') for folder in LIBRARY_FOLDERS)
    ours = ":".join(below("$_sdkpack_root", folder) for folder in folders)
    return [
        "_sdkpack_found=",
        f"for _sdkpack_dir in {usual}; do",
        f'  if [ -e "$_sdkpack_dir/{CXX_LIBRARY}" ]; then _sdkpack_found=1; fi',
        "done",
        f'if [ -z "$_sdkpack_found" ] && ! grep -qsF {CXX_LIBRARY} /etc/ld.so.cache; then',
        f'  export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{ours}"',
        "fi",
        "unset _sdkpack_found _sdkpack_dir",
    ]


class Posix(Shell):
    suffix = ".sh"

    def undo(self) -> list[str]:
        state = self.state
        lines = []
        for name in assigned_variables(self.environment, ""):
            old = f"{state}_OLD_{name}"
            lines += [
                f'if [ -n "${{{old}+set}}" ]; then export {name}="${old}"; else unset {name}; fi',
                f"unset {old}",
            ]
        for name, folders in self.environment.paths.items():
            had = f"{state}_HAD_{name}"
            if name == "LD_LIBRARY_PATH":
                folders = folders + self.environment.paths.get(FALLBACK_PATH, [])
            lines += [
                *without_our_folders(name, folders, f"${state}_ROOT"),
                f'if [ -n "$_sdkpack_list${{{had}-}}" ]; then export {name}="$_sdkpack_list"; '
                f"else unset {name}; fi",
                f"unset {had}",
            ]
        lines.append(f"unset {state}_ROOT _sdkpack_list _sdkpack_dir")
        return [f'if [ -n "${{{state}_ROOT-}}" ]; then', *indented(lines), "fi"]

    def apply(self, environment: Environment) -> list[str]:
        state = self.state
        lines = [f'export {state}_ROOT="$_sdkpack_root"']
        for name, value in assigned_variables(environment, "$_sdkpack_root").items():
            lines += [
                f'if [ -n "${{{name}+set}}" ]; then export {state}_OLD_{name}="${name}"; fi',
                f'export {name}="{value}"',
            ]
        for name, folders in environment.paths.items():
            lines.append(f'if [ -n "${{{name}+set}}" ]; then export {state}_HAD_{name}=1; fi')
            for folder in reversed(folders):
                ours = below("$_sdkpack_root", folder)
                lines.append(
                    f'if [ -d "{ours}" ]; then export {name}="{ours}${{{name}:+:${name}}}"; fi'
                )
        if fallbacks := environment.paths.get(FALLBACK_PATH):
            lines += _add_fallbacks(fallbacks)
        return lines

    def take_back(self, name: str, value: str) -> list[str]:
        kept = f'"__CONDA_SHLVL_$((${{CONDA_SHLVL:-1}} - 1))_{name}"'
        return [
            f'if [ "${{{name}-}}" = "{value}" ]; then',
            f"  {name}=$(printenv {kept}) || unset {name}",
            "fi",
        ]

    def root_at(self, path: str) -> list[str]:
        return [f"_sdkpack_root={shlex.quote(path)}"]

    def root_in_conda(self, folder: str) -> list[str]:
        return [f'_sdkpack_root="$CONDA_PREFIX/{folder}"']

    def root_of_script(self) -> list[str]:
        return [
            "_sdkpack_root=",
            'if [ -n "${BASH_SOURCE-}" ]; then',
            "  _sdkpack_root=$BASH_SOURCE",
            'elif [ -n "${ZSH_VERSION-}" ]; then',
            "  eval '_sdkpack_root=${(%):-%x}'",
            "  # That escapes what the locale cannot print.",
            '  [ -f "$_sdkpack_root" ] || _sdkpack_root=$0',
            "elif [ -r /proc/self/stat ]; then",
            "  read -r _sdkpack_pid </proc/self/stat",
            "  _sdkpack_pid=${_sdkpack_pid%% *}",
            *indented(find_open_script("activate.sh", self.sdk)),
            "  unset _sdkpack_pid _sdkpack_file",
            "fi",
            'if [ -L "$_sdkpack_root" ]; then _sdkpack_root=$(readlink -f -- "$_sdkpack_root"); fi',
            "case $_sdkpack_root in '' | */*) ;; *) _sdkpack_root=./$_sdkpack_root ;; esac",
            'if [ -n "$_sdkpack_root" ]; then',
            '  _sdkpack_root=$(CDPATH= cd -P -- "${_sdkpack_root%/*}/" >/dev/null && pwd -P)',
            "fi",
        ]

    def with_root(self, root: list[str], body: list[str]) -> list[str]:
        failure = ">&2; unset _sdkpack_root; false ;;"
        return [
            *root,
            "case $_sdkpack_root in",
            f"*:*) echo 'cannot activate {self.sdk}: {HOLDS_A_COLON}' {failure}",
            f"'') echo '{self.lost}' {failure}",
            "*)",
            *indented([*body, "unset _sdkpack_root ;;"]),
            "esac",
        ]
