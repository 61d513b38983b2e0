"""The lock: everything that decides a build's bytes, and nothing about the site."""

import hashlib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from sdkpack.installer.text import dump_json
from sdkpack.model.documents import Count, FileName, Name, Record, Sha256, Version, load_json
from sdkpack.model.layout import BASE, Layout

FORMAT = 1

Compression = Literal["fast", "balanced", "small"]
# No user name or password, and only what requests fetches.
Url = Annotated[str, msgspec.Meta(pattern=r"^https?://[^/@\s]+/\S*\Z")]
Channel = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*/\w[\w-]*\Z")]
Requirement = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w.-]*==[\w.!+]+\Z")]


class Blob(Record, frozen=True):
    """One vendor file."""

    input: Name  # its role, which layout rules refer to
    filename: FileName
    container: Name
    sha256: Sha256 | None = None
    size: Count | None = None
    alternatives: tuple[Sha256, ...] = ()  # other reviewed hashes of the same file
    url: Url | None = None
    requirement: Requirement | None = None  # fetched by name, through pip
    channel: Channel | None = None  # fetched by name, from this conda channel and subdir
    headers: dict[str, str] = {}
    pinned: bool = True  # False: no table vouches for the hash

    @property
    def hashes(self) -> tuple[str, ...]:
        return (self.sha256, *self.alternatives) if self.sha256 else ()

    @property
    def exact_size(self) -> int | None:
        return None if self.alternatives else self.size

    def settled(self, sha256: str, size: int) -> "Blob":
        """This blob, as the one file that was really used."""
        if self.hashes == (sha256,):
            return self
        pinned = self.pinned and sha256 in self.hashes
        return msgspec.structs.replace(
            self, sha256=sha256, size=size, alternatives=(), pinned=pinned
        )


class Component(Record, frozen=True):
    name: Name
    package: Name
    version: Version
    summary: str
    license: str
    reason: str  # why it is in the build
    development: bool = True  # with headers, static libraries and stubs
    essential: bool = False  # the build fails if the inputs lack it
    optional: bool = False  # its absence is not worth a warning
    companion: bool = False  # versioned apart from the SDK; fits its whole major version
    needs: tuple[Name, ...] = ()
    required: tuple[str, ...] = ()
    pkgconfig: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()  # conda match specs


class Lock(Record, frozen=True):
    format: int
    sdk: Name
    version: Version
    platform: Name
    source: Name
    compression: Compression
    build_number: Count
    zstd: str
    blobs: tuple[Blob, ...]
    components: tuple[Component, ...]
    layout: Layout
    facts: dict[str, str] = {}
    runtime: tuple[Blob, ...] = ()  # the Python that a bundle carries
    lacks: tuple[str, ...] = ()  # components of the profile that this source does not have
    degraded: bool = False

    def __post_init__(self) -> None:
        names = [component.name for component in self.components]
        if BASE not in names or len(set(names)) != len(names):
            raise ValueError(f"`components` must hold {BASE}, and no name twice")
        if unknown := {need for c in self.components for need in c.needs} - set(names):
            raise ValueError(f"`components` lacks {', '.join(sorted(unknown))}, which others need")
        if not all(blob.sha256 for blob in self.runtime):
            raise ValueError("every file of `runtime` needs `sha256`")
        inputs = [blob.input for blob in (*self.blobs, *self.runtime)]
        if not self.blobs or len(set(inputs)) != len(inputs):
            raise ValueError("`blobs` must hold at least one file, and no input twice")

    @property
    def title(self) -> str:
        return f"{self.sdk} {self.version} ({self.platform}, from {self.source})"

    @property
    def metapackage(self) -> str:
        return f"sdkpack-{self.sdk}"

    @property
    def stem(self) -> str:
        """The name that a build's files share."""
        digest = hashlib.sha256(self.to_bytes()).hexdigest()[:8]
        return f"{self.sdk}-{self.version}-{self.platform}-{self.source}-{digest}"

    def to_bytes(self) -> bytes:
        return dump_json(msgspec.to_builtins(self))


def read_lock(path: Path) -> Lock:
    return load_json(path, Lock, FORMAT)
