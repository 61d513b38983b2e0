"""Which conda package each file goes into, and what each package declares.

Writing a package is someone else's job, so every backend gives the same files.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import msgspec

from sdkpack.base.paths import follow
from sdkpack.model import Entry, Job, Manifest, Sink, Write
from sdkpack.tree.manifest import LICENSE_FOLDER
from sdkpack.tree.packages import DEGRADED_MARK, FALLBACK_MARK

HASH_DIGITS = 10
PREFIX_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"  # clients put the environment in its place
_NO_CONTENT = hashlib.sha256().hexdigest()


@dataclass(frozen=True)
class Metadata:
    depends: list[str]
    constrains: list[str]
    license: str
    summary: str
    run_exports: list[str]
    fullness: int
    degraded: bool = False
    fallback: bool = False

    @property
    def marks(self) -> list[str]:
        """By which `publish` knows a fallback's package, even apart from its channel."""
        applies = {DEGRADED_MARK: self.degraded, FALLBACK_MARK: self.fallback}
        return [mark for mark in applies if applies[mark]]


class PathRow(msgspec.Struct, gc=False, omit_defaults=True, rename={"path": "_path"}):
    """A row of a package's paths.json."""

    path: str
    path_type: str
    sha256: str
    size_in_bytes: int
    prefix_placeholder: str = ""
    file_mode: str = ""


class Package(ABC):
    """One package that is being filled."""

    def __init__(self, job: Job, name: str, version: str) -> None:
        self.job = job
        self.name = name
        self.version = version
        self.paths: list[PathRow] = []
        self.licenses: dict[str, bytearray] = {}
        self.set_build("0" * HASH_DIGITS)

    @abstractmethod
    def file(self, path: str, mode: int, size: int) -> AbstractContextManager[Write]: ...

    @abstractmethod
    def link(self, path: str, target: str) -> None: ...

    @abstractmethod
    def close(self, metadata: Metadata) -> None:
        """Finishes the package, and gives it its build string."""

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    def set_build(self, digest: str) -> None:
        source = self.job.lock.flavour.replace("-", "_")
        number = self.job.lock.build_number
        self.build = f"{source}_h{digest[:HASH_DIGITS]}_{number}"

    def record(self, path: str, entry: Entry, manifest: Manifest) -> None:
        if entry.kind == "file":
            self.paths.append(PathRow(path, "hardlink", entry.sha256, entry.size))
            return
        # A link is recorded with its target's hash and size; one to a folder, as empty.
        end = manifest.by_path.get(follow(entry.path, manifest.links) or "")
        sha256, size = (end.sha256, end.size) if end else (_NO_CONTENT, 0)
        self.paths.append(PathRow(path, "softlink", sha256, size))

    def add_file(self, path: str, content: bytes, mode: int = 0o644) -> None:
        with self.file(path, mode, len(content)) as write:
            write(content)
        sha256 = hashlib.sha256(content).hexdigest()
        self.paths.append(PathRow(path, "hardlink", sha256, len(content)))

    def add_template(self, path: str, content: bytes) -> None:
        """A text file in which clients replace PREFIX_PLACEHOLDER."""
        self.add_file(path, content)
        self.paths[-1].prefix_placeholder = PREFIX_PLACEHOLDER
        self.paths[-1].file_mode = "text"


NewPackage = Callable[[str, str], Package]


class Packaging(Sink):
    def __init__(self, job: Job, new_package: NewPackage) -> None:
        self.job = job
        self._new_package = new_package
        self.components = {component.name: component for component in job.lock.components}
        self._packages: dict[str, Package] = {}

    def package(self, name: str, version: str) -> Package:
        if name not in self._packages:
            self._packages[name] = self._new_package(name, version)
        return self._packages[name]

    @abstractmethod
    def finish(self, manifest: Manifest) -> Iterator[Package]:
        """Each package as soon as it is closed, and after those that it pins."""


def license_name(entry: Entry) -> str | None:
    name = entry.path.removeprefix(f"{LICENSE_FOLDER}/{entry.component}/")
    return None if name == entry.path else name
