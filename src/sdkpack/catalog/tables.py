"""Tables: what a vendor published. One file a release, `meta/PRODUCT/VERSION.toml`."""

from typing import Annotated
from urllib.parse import unquote, urlsplit

import msgspec

from sdkpack.model.documents import Count, FileName, Name, Sha256, StoredValue, Version
from sdkpack.model.lock import Blob, Channel, CondaSpec, Md5, PipRequirement, Url
from sdkpack.model.platforms import PLATFORMS
from sdkpack.model.rules import Conditional

FORMAT = 1
KEY_FIELDS = ("source", "platform", "variant", "input")


class File(StoredValue, frozen=True):
    source: Name
    platform: Name
    input: Name
    container: Name
    variant: str = ""  # the chip; for a companion, the line of the SDK that it fits
    since: str = ""  # for a companion: the SDK's releases that it fits, if not just that line
    before: str = ""
    url: Url | None = None
    requirement: PipRequirement | None = None
    channel: Channel | None = None
    package: CondaSpec | None = None
    via: Name | None = None
    address: str = ""
    filename: FileName | None = None
    sha256: Sha256 | None = None
    md5: Md5 | None = None
    alternatives: tuple[Sha256, ...] = ()
    size: Count | None = None
    headers: dict[str, str] = {}
    needs: tuple[str, ...] = ()  # for a system package: the others that it depends on
    login: bool = False
    note: str = ""
    preferred: bool = False  # for a companion: builds from every source take this file

    def __post_init__(self) -> None:
        if self.platform not in PLATFORMS:
            raise ValueError(f"`platform` must be one of {', '.join(PLATFORMS)}")
        if sum(map(bool, (self.url, self.requirement, self.channel, self.via))) > 1:
            raise ValueError("give only one of `url`, `requirement`, `channel` and `via`")
        if self.requirement and not (self.filename and self.sha256):
            raise ValueError("`requirement` needs `filename` and `sha256`")
        if self.package and (self.filename or self.sha256 or not self.channel):
            raise ValueError("`package` needs `channel`, and no `filename` or `sha256`")
        if self.alternatives and not self.sha256:
            raise ValueError("`alternatives` needs `sha256`")
        try:
            msgspec.convert(self.name, FileName)
        except msgspec.ValidationError:
            raise ValueError("needs `filename`, or a `url` that ends in a plain name") from None

    @property
    def name(self) -> str:
        if self.package:
            return self.package.replace("=", "-")
        return self.filename or unquote(urlsplit(self.url or "").path.rpartition("/")[2])

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(getattr(self, name) for name in KEY_FIELDS)

    @property
    def unattended(self) -> bool:
        """Whether it can be fetched and trusted with no word from the user."""
        return self.blob.pinned and bool(self.blob.origin) and not self.login

    def fits(self, version: str, line: str) -> bool:
        """Whether a companion's file goes with this release of the SDK."""
        if self.since or self.before:
            return Conditional(self.since, self.before).covers(version)
        return self.variant in ("", line)

    @property
    def blob(self) -> Blob:
        shared = {name: getattr(self, name) for name in _BLOB_FIELDS}
        shared.update(filename=self.name, md5=None if self.sha256 else self.md5)
        return Blob(**shared, pinned=bool(self.sha256 or self.channel))


_BLOB_FIELDS = set(File.__struct_fields__) & set(Blob.__struct_fields__)


class ManifestPin(StoredValue, frozen=True):
    """The vendor's list of this release's archives, for `sdkpack catalog` to fetch."""

    url: Url
    sha256: Sha256


_SINGLE_FIELDS = ("manifest", "generation", "spelling")


class Table(StoredValue, frozen=True):
    format: int
    files: Annotated[tuple[File, ...], msgspec.Meta(max_length=10_000)] = ()
    companions: dict[Name, Version] = {}
    facts: dict[str, str] = {}
    manifest: ManifestPin | None = None
    generation: str = ""  # which of the recipe's
    spelling: str = ""  # the version as the vendor writes it

    def __post_init__(self) -> None:
        seen: set[tuple[str, ...]] = set()
        for index, file in enumerate(self.files):
            if file.key in seen:
                raise ValueError(f"`files[{index}]` repeats {' '.join(filter(None, file.key))}")
            seen.add(file.key)

    def overlaid(self, other: "Table") -> "Table":
        """This table with a site's additions and replacements."""
        files = {file.key: file for file in (*self.files, *other.files)}
        companions = self.companions | other.companions
        facts = self.facts | other.facts
        single = (getattr(other, name) or getattr(self, name) for name in _SINGLE_FIELDS)
        return Table(FORMAT, tuple(files.values()), companions, facts, *single)

    def find(self, source: str, platform: str) -> list[File]:
        return [file for file in self.files if file.key[:2] == (source, platform)]
