"""Activation for tcsh, which is the csh of today's systems.

``eval "`sdkctl env`"`` makes one line of the code, so every statement ends in a semicolon. csh
expands a line's variables before it tests them, so those that may be unset wait inside an `eval`.
"""

from sdkpack.tree.activation.posix import find_open_script, without_our_folders
from sdkpack.tree.activation.shell import Shell, indented, joined
from sdkpack.tree.activation.variables import HOLDS_A_COLON, assigned_variables, below
from sdkpack.tree.manifest import Environment

# csh cannot cut text, and nothing can be quoted inside its backquotes. So sh gets code this way.
_OUTPUT_OF_SH = '"`printenv _sdkpack_code | /bin/sh`"'


def _code_for_sh(lines: list[str]) -> str:
    return f"setenv _sdkpack_code '{' '.join(line.strip() for line in lines)}';"


class Csh(Shell):
    suffix = ".csh"

    def undo(self) -> list[str]:
        active = f"$?{self.state}_ROOT"
        lines = []
        for name in assigned_variables(self.environment, ""):
            old = f"{self.state}_OLD_{name}"
            lines += [
                f"if ({active}) unsetenv {name};",
                f"if ({active} && $?{old}) eval 'setenv {name} \"${old}\"';",
                f"unsetenv {old};",
            ]
        for name, folders in self.environment.paths.items():
            had = f"{self.state}_HAD_{name}"
            cut = without_our_folders(name, folders, f"${self.state}_ROOT")
            lines += [
                _code_for_sh([*cut, 'printf %s "$_sdkpack_list"']),
                f"if ({active}) eval 'setenv {name} {_OUTPUT_OF_SH}';",
                f"if ({active} && $?{had} == 0) eval 'if (\"x${name}\" == x) unsetenv {name}';",
                f"unsetenv {had};",
            ]
        return [*lines, "unsetenv _sdkpack_code;", f"unsetenv {self.state}_ROOT;"]

    def apply(self, environment: Environment) -> list[str]:
        lines = [f'setenv {self.state}_ROOT "$_sdkpack_root";']
        for name, value in assigned_variables(environment, "$_sdkpack_root").items():
            lines += [
                f"if ($?{name}) eval 'setenv {self.state}_OLD_{name} \"${name}\"';",
                f'setenv {name} "{value}";',
            ]
        for name, folders in environment.paths.items():
            lines += [
                f"if ($?{name}) setenv {self.state}_HAD_{name} 1;",
                'set _sdkpack_rest = "";',
                f'if ($?{name}) eval \'if ("x${name}" != x) set _sdkpack_rest = ":${name}"\';',
            ]
            for folder in reversed(folders):
                ours = below("$_sdkpack_root", folder)
                lines += [
                    f'if (-d "{ours}") setenv {name} "{ours}${{_sdkpack_rest}}";',
                    f'if (-d "{ours}") set _sdkpack_rest = ":{ours}${{_sdkpack_rest}}";',
                ]
        return [*lines, "unset _sdkpack_rest;"]

    def take_back(self, name: str, value: str) -> list[str]:
        return [
            f'if ("x`printenv {name}`" == "x{value}") then',
            "  @ _sdkpack_level = $CONDA_SHLVL - 1",
            f'  setenv {name} "`printenv __CONDA_SHLVL_${{_sdkpack_level}}_{name}`"',
            f'  if ("x${name}" == x) unsetenv {name}',
            "  unset _sdkpack_level",
            "endif",
        ]

    def root_at(self, path: str) -> list[str]:
        escaped = path.replace("'", "'\\''").replace("!", "\\!").replace("\n", "\\\n")
        return [f"set _sdkpack_root = '{escaped}';"]

    def root_in_conda(self, folder: str) -> list[str]:
        return [f'set _sdkpack_root = "$CONDA_PREFIX/{folder}";']

    def root_of_script(self) -> list[str]:
        find = find_open_script("activate.csh", self.sdk)
        return [
            "setenv _sdkpack_pid $$;",
            _code_for_sh([*find, 'printf %s "${_sdkpack_root%/*}"']),
            f"set _sdkpack_root = {_OUTPUT_OF_SH};",
            "unsetenv _sdkpack_pid;",
            "unsetenv _sdkpack_code;",
        ]

    def with_root(self, root: list[str], body: list[str]) -> list[str]:
        def failure(message: str) -> list[str]:
            return indented(["unset _sdkpack_root", f"/bin/sh -c 'echo {message} >&2; exit 1'"])

        return [
            *root,
            'if ("$_sdkpack_root" =~ *:*) then',
            *failure(f"cannot activate {self.sdk}: {HOLDS_A_COLON}"),
            'else if ("$_sdkpack_root" == "") then',
            *failure(self.lost),
            "else",
            *indented([*body, "unset _sdkpack_root"]),
            "endif",
        ]

    def script_for(self, path: str) -> str:
        """With no `if` block, which one line cannot hold. The caller has checked the path."""
        body = [*self.undo(), *self.apply(self.environment)]
        return joined([*self.root_at(path), *body, "unset _sdkpack_root;"])
