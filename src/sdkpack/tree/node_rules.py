"""What a recipe says about hosts, checks and benchmarks. Locks and manifests carry it.

Text may use `{root}`, the tree, and the other names that docs/nodes.md lists.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from sdkpack.base.records import check_regex


def is_among(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


@dataclass(frozen=True)
class Probe:
    """A way to learn something of the host: the pattern's groups, in a command's or files' text."""

    pattern: str
    command: list[str] = field(default_factory=list)
    files: str = ""  # a glob

    def __post_init__(self) -> None:
        check_regex(self.pattern)

    @property
    def key(self) -> str:
        return " ".join(self.command) or self.files


@dataclass(frozen=True)
class Accelerator:
    name: str = ""
    nodes: list[str] = field(default_factory=list)  # globs; the first is there only with a device
    driver: list[Probe] = field(default_factory=list)  # the first that tells counts
    models: list[Probe] = field(default_factory=list)
    fits: str = ""  # the models that this build is for
    driver_libraries: list[str] = field(default_factory=list)  # globs
    optional_libraries: list[str] = field(default_factory=list)  # most hosts do without
    telltales: dict[str, list[str]] = field(default_factory=dict)  # of a toolkit, by search path
    stubs: list[str] = field(default_factory=list)  # names of folders
    cdi: str = ""  # its kind in the Container Device Interface
    mounts: list[str] = field(default_factory=list)  # what a container needs of the host

    def __post_init__(self) -> None:
        check_regex(self.fits)

    def is_stub(self, name: str, path: str) -> bool:
        """Whether the library `name`, found at `path`, only stands in for the driver's."""
        of_driver = is_among(name, self.driver_libraries)
        return of_driver and not set(path.split("/")).isdisjoint(self.stubs)


@dataclass(frozen=True)
class Compiler:
    component: str = ""  # without it, no host compiler matters
    commands: list[list[str]] = field(default_factory=list)  # the first whose program is there
    model_flag: str = ""  # added where there is a device
    header: str = ""  # names the host compilers that it takes
    newest: dict[str, str] = field(default_factory=dict)  # patterns for that header, by family
    first_refused: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for pattern in (*self.newest.values(), *self.first_refused.values()):
            check_regex(pattern)


@dataclass(frozen=True)
class Program:
    source: str  # one that sdkpack has, unless `text` is given
    text: str = ""
    needs: list[str] = field(default_factory=list)  # in the tree
    expect: str = ""  # its output on a device


@dataclass(frozen=True)
class FrameworkTrial:
    """Python code with which `check` tries a framework of an application."""

    name: str
    load: str  # imports it and opens its libraries; needs no device
    compute: str = ""  # on a device, sets `result` to the sum of the squares of 0 to 255


@dataclass(frozen=True)
class Benchmark:
    """A recipe gives the defaults, and the user's settings the rest."""

    command: list[str] = field(default_factory=list)
    parser: str = ""
    pattern: str = ""  # in place of a parser: each named group is a figure
    unit: str = "GB/s"
    lower_is_better: bool = False
    runs: int = 3
    interval: float = 0
    timeout: float = 900
    environment: dict[str, str] = field(default_factory=dict)
    config: str = ""  # a file, for `{config}`
    config_text: str = ""  # its default
    program: str = ""  # one of sdkpack's own, to compile
    source: str = ""  # to build: carried, or a folder
    system: str = ""  # cmake, configure or make; default: by its files
    options: list[str] = field(default_factory=list)
    mpi: str = ""  # a folder, or the name of a carried source
    ipv6: bool = False

    def __post_init__(self) -> None:
        check_regex(self.pattern)
        if not (1 <= self.runs <= 10_000 and 0 <= self.interval <= 1e6 and 0 < self.timeout <= 1e6):
            raise ValueError("`runs`, `interval` or `timeout` is out of range")


@dataclass(frozen=True)
class Mpi:
    """The MPI that suits some chips. The first that fits counts."""

    name: str
    options: list[str]
    chips: list[str] = field(default_factory=list)  # none: all
    ipv6: bool = False


@dataclass(frozen=True)
class NodeRules:
    accelerator: Accelerator = field(default_factory=Accelerator)
    compiler: Compiler = field(default_factory=Compiler)
    programs: list[Program] = field(default_factory=list)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    mpi: list[Mpi] = field(default_factory=list)


def filled(words: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Each word stays one word, whatever the values hold."""
    return [re.sub(r"\{(\w+)\}", lambda m: str(values.get(m[1], m[0])), word) for word in words]
