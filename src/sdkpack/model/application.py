"""What a lock says of a Python application. Its files are among the lock's blobs."""

import msgspec

from sdkpack.model.documents import Name, StoredValue
from sdkpack.tree.node_rules import FrameworkTrial

APP = "app"  # the component of the wheels, and the folder that they share with their Python
PYTHON = "python"  # the component of the interpreter, and the input that holds its program
BROUGHT = "the application brings this library"  # why the SDK's copy is left out
WHEELHOUSE = "wheelhouse"
INDEX_SOURCE = "index"  # fetches a wheel by name and version


class Loan(StoredValue, frozen=True):
    """Files of the application that stand in the SDK's folders too, as links."""

    folder: str = msgspec.field(name="from")
    to: str
    only: tuple[str, ...] = ()
    component: Name | None = None  # only in a build that has it


class Application(StoredValue, frozen=True):
    python: str
    glibc: str  # the target's; its wheels ask for none newer
    wheels: tuple[Name, ...]  # inputs
    interpreter: tuple[Name, ...] = ()  # inputs; with none, the wheels stay out of the tree
    loans: tuple[Loan, ...] = ()
    flags: dict[str, str] = {}  # that Python adds to these variables as it starts
    trials: tuple[FrameworkTrial, ...] = ()
    libraries: tuple[str, ...] = ()  # globs for the names of the SDK's libraries

    @property
    def inputs(self) -> set[str]:
        return {*self.wheels, *self.interpreter}


def minor_version(python: str) -> str:
    return ".".join(python.split(".")[:2])


def library_folder(python: str) -> str:
    return f"{APP}/lib/python{minor_version(python)}"


def site_packages(python: str) -> str:
    return f"{library_folder(python)}/site-packages"
