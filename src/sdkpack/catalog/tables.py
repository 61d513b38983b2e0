"""Tables: what a vendor published. One file a release, `meta/PRODUCT/VERSION.toml`."""

from typing import Annotated
from urllib.parse import unquote, urlsplit

import msgspec

from sdkpack.model.documents import Count, FileName, Name, Record, Sha256, Version
from sdkpack.model.lock import Blob, Channel, Requirement, Url
from sdkpack.model.platforms import PLATFORMS

FORMAT = 1


class File(Record, frozen=True):
    source: Name
    platform: Name
    input: Name
    container: Name
    variant: str = ""  # for a companion: which line of the SDK it fits
    url: Url | None = None
    requirement: Requirement | None = None
    channel: Channel | None = None
    filename: FileName | None = None
    sha256: Sha256 | None = None
    alternatives: tuple[Sha256, ...] = ()
    size: Count | None = None
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.platform not in PLATFORMS:
            raise ValueError(f"`platform` must be one of {', '.join(PLATFORMS)}")
        if (self.requirement or self.channel) and (
            self.url or not self.filename or not self.sha256
        ):
            raise ValueError("a file fetched by name needs `filename` and `sha256`, and no `url`")
        if self.alternatives and not self.sha256:
            raise ValueError("`alternatives` needs `sha256`")
        try:
            msgspec.convert(self.name, FileName)
        except msgspec.ValidationError:
            raise ValueError("needs `filename`, or a `url` that ends in a plain name") from None

    @property
    def name(self) -> str:
        return self.filename or unquote(urlsplit(self.url or "").path.rpartition("/")[2])

    @property
    def key(self) -> tuple[str, ...]:
        return (self.source, self.platform, self.variant, self.input)

    @property
    def blob(self) -> Blob:
        return Blob(
            input=self.input,
            filename=self.name,
            container=self.container,
            sha256=self.sha256,
            size=self.size,
            alternatives=self.alternatives,
            url=self.url,
            requirement=self.requirement,
            channel=self.channel,
            headers=self.headers,
            pinned=self.sha256 is not None,
        )


class Table(Record, frozen=True):
    format: int
    files: Annotated[tuple[File, ...], msgspec.Meta(max_length=10_000)] = ()
    companions: dict[Name, Version] = {}
    facts: dict[str, str] = {}

    def __post_init__(self) -> None:
        seen: set[tuple[str, ...]] = set()
        for index, file in enumerate(self.files):
            if file.key in seen:
                raise ValueError(f"`files[{index}]` repeats {' '.join(filter(None, file.key))}")
            seen.add(file.key)

    def overlaid(self, other: "Table") -> "Table":
        """This table with a site's additions and replacements."""
        files = {file.key: file for file in (*self.files, *other.files)}
        companions, facts = self.companions | other.companions, self.facts | other.facts
        return Table(FORMAT, tuple(files.values()), companions, facts)

    def find(self, source: str, platform: str, variant: str = "") -> list[File]:
        return [file for file in self.files if file.key[:3] == (source, platform, variant)]
