"""What sdkpack needs to know of a shell.

All shells keep the same exported state, so that one can undo what its parent shell did:

    PREFIX_ROOT       the active tree
    PREFIX_OLD_NAME   what the variable NAME was, if it was set
    PREFIX_HAD_NAME   the search path NAME was set, perhaps to nothing
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from sdkpack.tree.activation.variables import state_prefix
from sdkpack.tree.manifest import Environment


class Shell(ABC):
    """Writes the code that activates one SDK's tree. `_sdkpack_root` holds the tree meanwhile."""

    suffix: str

    def __init__(self, sdk: str, environment: Environment) -> None:
        self.sdk = sdk
        self.environment = environment
        self.state = state_prefix(sdk)

    @abstractmethod
    def undo(self) -> list[str]:
        """Does nothing if no tree is active. Search paths lose only our own folders."""

    @abstractmethod
    def apply(self, environment: Environment) -> list[str]:
        """Activates `_sdkpack_root`, when no tree is active."""

    @abstractmethod
    def take_back(self, name: str, value: str) -> list[str]:
        """If a conda client set `name` to `value`, restores what it kept in __CONDA_SHLVL_N_NAME.

        conda does not do that itself when it switches environments.
        """

    @abstractmethod
    def root_at(self, path: str) -> list[str]: ...

    @abstractmethod
    def root_in_conda(self, folder: str) -> list[str]: ...

    @abstractmethod
    def root_of_script(self) -> list[str]:
        """Leaves `_sdkpack_root` empty if the script cannot tell where it is."""

    @abstractmethod
    def with_root(self, root: list[str], body: list[str]) -> list[str]:
        """`body` if that root can be activated; else a failure that does not end the shell."""

    def deactivate_script(self) -> str:
        return joined(self.undo())

    def tree_script(self) -> str:
        usage = f"# Source this file to activate the tree, and deactivate{self.suffix} to undo it."
        return joined([usage, *self._activation(self.root_of_script())])

    def script_for(self, path: str) -> str:
        return joined(self._activation(self.root_at(path)))

    def conda_hook(self, folder: str, environment: Environment, declared: Mapping[str, str]) -> str:
        """`environment` is the part of activation that is left to the hook.

        The client has set the `declared` variables already, with `{root}` filled in.
        """
        body = []
        for name, value in declared.items():
            body += self.take_back(name, value.replace("{root}", "$_sdkpack_root"))
        body += [*self.undo(), *self.apply(environment)]
        return joined(self.with_root(self.root_in_conda(folder), body))

    def _activation(self, root: list[str]) -> list[str]:
        return self.with_root(root, [*self.undo(), *self.apply(self.environment)])

    @property
    def lost(self) -> str:
        return f"cannot activate {self.sdk}: the script cannot tell its folder. Use sdkpack env"


def joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]
