"""A prefix's record, `.sdkpack/prefix.json`: its generations and its history.

The sdkctl of 0.1 refuses unknown fields, so it gains none. New state goes in a file beside it.
"""

import dataclasses
import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sdkpack.base.errors import UsageError
from sdkpack.base.files import hash_file, replace_file
from sdkpack.base.records import from_plain
from sdkpack.base.streams import read_span
from sdkpack.base.text import dump_json, parse_json
from sdkpack.tree.manifest import (
    MANIFEST_NAME,
    MAX_MANIFEST_BYTES,
    NAME_PATTERN,
    VERSION_PATTERN,
    Manifest,
)

FORMAT = 1
RECORD_NAME = "prefix.json"
# The sdkctl of 0.1 cannot keep a copy up to date, but it deletes a file of this name.
SPARE_NAME = ".prefix.spare.part"
RUNTIME_PATTERN = r"runtime-[0-9a-f]{16}"


@dataclass
class Generation:
    number: int
    title: str
    version: str
    versions: dict[str, str]  # of each component
    build_number: int
    manifest: str  # the hash of its own manifest
    origin: str  # the hash of its bundle's manifest; empty if that went with a lost record
    components: list[str]  # as chosen; empty for all
    previous: int | None  # where a rollback leads
    removed: bool = False

    @staticmethod
    def of(number: int, manifest: Manifest, sha256: str) -> "Generation":
        """As much as its tree tells. `sha256` is that of the manifest's file."""
        return Generation(
            number=number,
            title=manifest.title,
            version=manifest.version,
            versions={part.name: part.version for part in manifest.components},
            build_number=0,
            manifest=sha256,
            origin="",
            components=[],
            previous=None,
        )

    def has_its_manifest(self, tree: Path, name: str = MANIFEST_NAME) -> bool:
        with suppress(OSError):
            return hash_file(tree / name) == self.manifest
        return False


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Event:
    action: str
    before: int | None
    after: int | None
    time: str = field(default_factory=now)


@dataclass
class PrefixRecord:
    sdk: str = ""
    runtime: str = ""  # the folder that sdkctl runs from
    runtime_release: str = ""
    generations: list[Generation] = field(default_factory=list)
    history: list[Event] = field(default_factory=list)
    pending: Event | None = None


def load_record(path: Path) -> PrefixRecord | None:
    """None if the file is lost or damaged. One of a newer format is refused."""
    try:
        document = parse_json(_content(path), FORMAT, path)
        record = from_plain(PrefixRecord, document, skip_unknown=True)
    except (UsageError, ValueError):
        return None
    is_whole = {item.name for item in dataclasses.fields(record)} <= document.keys()
    return record if is_whole and _is_possible(record) else None


def _is_possible(record: PrefixRecord) -> bool:
    """Its names become paths, and its chain of rollbacks must end."""
    numbers = [item.number for item in record.generations]
    return bool(
        re.match(NAME_PATTERN, record.sdk)
        and (not record.runtime or re.fullmatch(RUNTIME_PATTERN, record.runtime))
        and len(set(numbers)) == len(numbers)
        and all(re.match(VERSION_PATTERN, item.version) for item in record.generations)
        and all(0 <= (item.previous or 0) < item.number for item in record.generations)
    )


def save_record(record: PrefixRecord, folder: Path) -> None:
    """The spare copy goes first, so it is never the older one."""
    content = dump_json({"format": FORMAT, **dataclasses.asdict(record)})
    for path in (folder / SPARE_NAME, folder / RECORD_NAME):
        if _content(path) != content:
            replace_file(path, content)


def _content(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return b"".join(read_span(path, 0, MAX_MANIFEST_BYTES))
    return b""
