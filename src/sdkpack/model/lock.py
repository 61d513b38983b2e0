"""The lock: everything that decides a build's bytes, and nothing about the site."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from sdkpack.base.errors import UsageError
from sdkpack.base.host import host_platform
from sdkpack.base.paths import is_windows
from sdkpack.base.text import dump_json, parse_json, read_limited
from sdkpack.model.application import Application
from sdkpack.model.documents import (
    MAX_DOCUMENT_BYTES,
    Count,
    FileName,
    Name,
    Sha256,
    StoredValue,
    Version,
    convert,
    in_stored_order,
    matching,
)
from sdkpack.model.layout import BASE, Layout
from sdkpack.model.repack import Repack
from sdkpack.tree.manifest import FALLBACK_FACT
from sdkpack.tree.node_rules import NodeRules

FORMAT = 1
ENTRY_KEY = "entry"  # what `sdkpack lock` made it from; it has no part in a build
ADVICE_SUFFIX = "_advice"  # of the facts that are said before a build
APPLICATION_FACT = "application"  # why an application takes this release
SKIPPED_FACT = "skipped_inputs"  # the release has them, and the recipe does not know them

Compression = Literal["fast", "balanced", "small"]
# No user name or password, and only what requests fetches.
Url = Annotated[
    str, matching(r"^https?://[^/@\s]+/\S*\Z", "an http or https URL with no user or password")
]
Channel = Annotated[str, matching(r"^\w[\w.-]*/\w[\w-]*\Z", "CHANNEL/SUBDIR")]
Md5 = Annotated[str, matching(r"^[0-9a-f]{32}\Z", "an MD5 of 32 hexadecimal digits")]
CondaSpec = Annotated[str, matching(r"^\w[\w.-]*=\w[\w.]*\Z", "NAME=VERSION")]
PipRequirement = Annotated[str, matching(r"^[A-Za-z0-9][\w.-]*==[\w.!+]+\Z", "NAME==VERSION")]


class Blob(StoredValue, frozen=True):
    """One vendor file."""

    input: Name  # its role, which layout rules refer to
    filename: FileName
    container: Name
    sha256: Sha256 | None = None
    size: Count | None = None
    alternatives: tuple[Sha256, ...] = ()  # other reviewed hashes of the same file
    url: Url | None = None
    requirement: PipRequirement | None = None  # fetched by name, through pip
    channel: Channel | None = None  # fetched by name, from this conda channel and subdir
    package: CondaSpec | None = None  # the channel's newest build of NAME=VERSION
    via: Name | None = None  # fetched by this source plugin
    address: str = ""  # what that plugin looks for
    headers: dict[str, str] = {}
    md5: Md5 | None = None  # only where no SHA-256 is known
    login: bool = False  # the vendor gives it only to those who have logged in
    note: str = ""
    advice: str = ""  # for when a download contradicts the pin
    carried: bool = False  # the user's own source, which goes into the tree as it is
    pinned: bool = True  # False: neither a table nor a channel's index vouches for the hash

    @property
    def source(self) -> str:
        """The plugin that fetches it."""
        return self.via or ("pip" if self.requirement else "conda" if self.channel else "url")

    @property
    def origin(self) -> str:
        by_name = self.channel and f"{self.channel}/{self.package or self.filename}"
        return self.url or self.requirement or by_name or (self.via and self.address) or ""

    @property
    def key(self) -> str:
        """What the cache knows it by while it has no SHA-256."""
        return self.md5 or self.origin or self.filename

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
            self, sha256=sha256, size=size, alternatives=(), md5=None, pinned=pinned
        )


class Component(StoredValue, frozen=True):
    name: Name
    package: Name
    version: Version
    summary: str
    license: str
    reason: str  # why it is in the build
    development: bool = True  # with headers, static libraries and stubs
    essential: bool = False  # the build fails if the inputs lack it
    may_be_empty: bool = False  # a package that only brings in others
    optional: bool = False  # its absence is not worth a warning
    companion: bool = False  # versioned apart from the SDK; fits its whole major version
    needs: tuple[Name, ...] = ()
    required: tuple[str, ...] = ()
    pkgconfig: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()  # conda match specs
    expected: dict[str, str] = {}  # globs whose absence gives a warning, with what is lost then


class Lock(StoredValue, frozen=True):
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
    chip: Name | None = None
    facts: dict[str, str] = {}
    runtime: tuple[Blob, ...] = ()  # the Python that a bundle carries
    lacks: tuple[str, ...] = ()  # components of the profile that this source does not have
    degraded: bool = False
    repack: Repack | None = None
    proof: NodeRules | None = None
    application: Application | None = None
    # By the builder's platform: a Python that compiles the application's modules there.
    bytecode_pythons: dict[Name, Blob] = {}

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
        if self.application and (unknown := self.application.inputs - set(inputs)):
            raise ValueError(f"`blobs` lacks {', '.join(sorted(unknown))}, of the application")

    @property
    def carries_application(self) -> bool:
        return bool(self.application and self.application.interpreter)

    @property
    def sdk_blobs(self) -> tuple[Blob, ...]:
        """All but the application's."""
        theirs = self.application.inputs if self.application else ()
        return tuple(blob for blob in self.blobs if blob.input not in theirs)

    @property
    def builder_blobs(self) -> tuple[Blob, ...]:
        """What this host needs for the build, beside the inputs."""
        blob = self.bytecode_pythons.get(host_platform())
        return (blob,) if blob else ()

    @property
    def title(self) -> str:
        target = f"{self.platform}, {self.chip}" if self.chip else self.platform
        return f"{self.sdk} {self.version} ({target}, from {self.source})"

    @property
    def metapackage(self) -> str:
        return f"sdkpack-{self.sdk}"

    @property
    def stem(self) -> str:
        """The name that a build's files share."""
        digest = hashlib.sha256(self.to_bytes()).hexdigest()[:8]
        name = self.repack.name if self.repack else self.sdk
        if self.carries_application:
            name = f"app-{name}"
        return f"{name}-{self.version}-{self.platform}-{self.flavour}-{digest}"

    @property
    def filename(self) -> str:
        return f"{self.stem}.lock.json"

    @property
    def flavour(self) -> str:
        return f"{self.source}-{self.chip}" if self.chip else self.source

    @property
    def tree_facts(self) -> dict[str, str]:
        return self.facts | ({"chip": self.chip} if self.chip else {})

    @property
    def is_fallback(self) -> bool:
        return self.degraded or FALLBACK_FACT in self.facts

    @property
    def runs_vendor_installer(self) -> bool:
        return self.layout.assembly is not None and self.layout.assembly.run_installer

    @property
    def for_windows(self) -> bool:
        return is_windows(self.platform)

    def to_bytes(self) -> bytes:
        return dump_json(msgspec.to_builtins(self))

    def __reduce__(self) -> tuple[object, ...]:
        # msgspec knows a default by its identity, so a plain copy would write other bytes.
        return parse_lock, (self.to_bytes(), "a job's lock")


def read_lock(path: Path) -> Lock:
    return parse_lock(read_limited(path, MAX_DOCUMENT_BYTES), path)


def parse_lock(content: bytes, origin: object) -> Lock:
    return lock_from(parse_json(content, FORMAT, origin), origin)


def lock_from(document: dict[str, Any], origin: object) -> Lock:
    document = {key: value for key, value in document.items() if key != ENTRY_KEY}
    if "files" in document and "blobs" not in document:
        raise UsageError(f"{origin} is a manifest, not a lock", "Name the build's NAME.lock.json.")
    return convert(in_stored_order(document), Lock, origin)
