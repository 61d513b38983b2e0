"""Activation for fish. Inside double quotes, it joins a search path with colons."""

from sdkpack.tree.activation.shell import Shell, indented
from sdkpack.tree.activation.variables import HOLDS_A_COLON, assigned_variables, below
from sdkpack.tree.manifest import Environment


class Fish(Shell):
    suffix = ".fish"

    def undo(self) -> list[str]:
        root = f"{self.state}_ROOT"
        lines = []
        for name in assigned_variables(self.environment, ""):
            old = f"{self.state}_OLD_{name}"
            lines += [
                f'if set -q {old}; set -gx {name} "${old}"; else; set -eg {name}; end',
                f"set -eg {old}",
            ]
        for name, folders in self.environment.paths.items():
            had = f"{self.state}_HAD_{name}"
            lines.append(f'set -l list (string split : -- "${name}")')
            for folder in folders:
                ours = below(f"${root}", folder)
                was_added = f"test -d {folder}; and " if folder.startswith("/") else ""
                lines.append(
                    f'if {was_added}set -l at (contains -i -- "{ours}" $list); '
                    "set -e list[$at]; end"
                )
            lines += [
                "set list (string join : -- $list)",
                f'if test -n "$list${had}"; set -gx {name} "$list"; else; set -eg {name}; end',
                f"set -eg {had}",
            ]
        return [f'if test -n "${root}"', *indented([*lines, f"set -eg {root}"]), "end"]

    def apply(self, environment: Environment) -> list[str]:
        lines = [f'set -gx {self.state}_ROOT "$_sdkpack_root"']
        for name, value in assigned_variables(environment, "$_sdkpack_root").items():
            lines += [
                f'if set -q {name}; set -gx {self.state}_OLD_{name} "${name}"; end',
                f'set -gx {name} "{value}"',
            ]
        for name, folders in environment.paths.items():
            lines.append(f"if set -q {name}; set -gx {self.state}_HAD_{name} 1; end")
            for folder in reversed(folders):
                ours = below("$_sdkpack_root", folder)
                lines += [
                    f'if test -d "{ours}"',
                    f'  if test -n "${name}"; set -gx {name} "{ours}:${name}"',
                    f'  else; set -gx {name} "{ours}"; end',
                    "end",
                ]
        return lines

    def take_back(self, name: str, value: str) -> list[str]:
        return [
            f'if test "${name}" = "{value}"',
            f'  set -l kept __CONDA_SHLVL_(math "max(0, 0$CONDA_SHLVL - 1)")_{name}',
            f'  if set -q $kept; set -gx {name} "$$kept"',
            f"  else; set -eg {name}; end",
            "end",
        ]

    def root_at(self, path: str) -> list[str]:
        escaped = path.replace("\\", "\\\\").replace("'", "\\'")
        return [f"set -l _sdkpack_root '{escaped}'"]

    def root_in_conda(self, folder: str) -> list[str]:
        return [f'set -l _sdkpack_root "$CONDA_PREFIX/{folder}"']

    def root_of_script(self) -> list[str]:
        return ["set -l _sdkpack_root (dirname -- (realpath -- (status filename)))"]

    def with_root(self, root: list[str], body: list[str]) -> list[str]:
        checked = [
            "if string match -q -- '*:*' \"$_sdkpack_root\"",
            f"  echo 'cannot activate {self.sdk}: {HOLDS_A_COLON}' >&2; false",
            'else if test -z "$_sdkpack_root"',
            f"  echo '{self.lost}' >&2; false",
            "else",
            *indented([*body, "true"]),
            "end",
        ]
        return ["begin", *indented([*root, *checked]), "end"]
