"""A prefix's record, brought into line with what is on the disk. This changes nothing."""

import os
import re
from contextlib import suppress
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.streams import hash_chunks
from sdkpack.base.text import read_limited
from sdkpack.base.versions import release_key
from sdkpack.installer.launchers import linked_generation
from sdkpack.installer.record import (
    RECORD_NAME,
    SPARE_NAME,
    Generation,
    PrefixRecord,
    load_record,
)
from sdkpack.installer.removal import REMOVING_NAME
from sdkpack.installer.runtimes import release_of, runtimes_in
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, keep_none, parse_manifest

OWN_FOLDER = ".sdkpack"
SIGNERS_NAME = "allowed_signers"
SPARE_SIGNERS_NAME = ".allowed_signers.spare.part"  # named as the record's spare copy is


def is_prefix(path: Path) -> bool:
    """Also one that was copied without its hidden folder, or its links."""
    has_trees = any(path.glob(f"generations/[1-9]*/{MANIFEST_NAME}"))
    return (path / OWN_FOLDER).is_dir() or has_trees or linked_generation(path) is not None


def signers_of(root: Path) -> Path | None:
    """The signers that a prefix requires. Losing one file must not end that."""
    paths = (root / OWN_FOLDER / name for name in (SIGNERS_NAME, SPARE_SIGNERS_NAME))
    return next(filter(os.path.lexists, paths), None)


def numbers_on_disk(root: Path) -> list[int]:
    """Every number that is taken in `generations`, whoever took it."""
    names = os.listdir(root / "generations") if (root / "generations").is_dir() else []
    return sorted(int(name) for name in names if re.fullmatch(r"[1-9][0-9]*", name))


def survey(root: Path) -> tuple[PrefixRecord, str]:
    """The record, and what was wrong with its file."""
    if not is_prefix(root):
        return PrefixRecord(), ""
    own = root / OWN_FOLDER
    path = own / RECORD_NAME
    state = f"{path} was {'damaged' if path.exists() else 'lost'}"
    fault = ""
    record = load_record(path)
    if record is None or _is_behind(root, record):
        spare = load_record(own / SPARE_NAME)
        if spare and not (record and _is_behind(root, spare)):
            fault = f"{f'{path} was out of date' if record else state}; its spare copy stands in"
            record = spare
    if record is None:
        record = PrefixRecord()
        if _adopt_trees(root, record):
            fault = f"{state}; the generations are known from their trees, but not their history"
    elif _is_behind(root, record) and _adopt_trees(root, record):
        fault = f"{path} was out of date; the later generations are known from their trees"
    for item in record.generations:
        item.removed |= os.path.lexists(root / f"generations/{item.number}" / REMOVING_NAME)
    if (fault or not record.runtime) and (runtimes := runtimes_in(own)):
        _adopt_runtime(runtimes, record)
    return record, fault


def _is_behind(root: Path, record: PrefixRecord) -> bool:
    """As one from a backup is. Otherwise a folder that it does not know is somebody else's."""
    return linked_generation(root) not in (None, *(item.number for item in record.generations))


def _adopt_trees(root: Path, record: PrefixRecord) -> bool:
    known = {item.number for item in record.generations}
    for number in sorted(set(numbers_on_disk(root)) - known):
        tree = root / f"generations/{number}"
        path = tree / (REMOVING_NAME if os.path.lexists(tree / REMOVING_NAME) else MANIFEST_NAME)
        with suppress(SdkpackError):
            content = read_limited(path, MAX_MANIFEST_BYTES)
            manifest = parse_manifest(content, path, keep_none)
            if record.sdk in ("", manifest.sdk):
                record.sdk = manifest.sdk
                found = Generation.of(number, manifest, hash_chunks([content]))
                earlier = (item.number for item in record.generations if item.number < number)
                found.previous = max(earlier, default=None)
                record.generations.append(found)
    record.generations.sort(key=lambda item: item.number)
    return len(record.generations) > len(known)


def _adopt_runtime(runtimes: list[Path], record: PrefixRecord) -> None:
    """The newest, unless the record names one that is as new."""
    newest = max(runtimes, key=lambda path: release_key(release_of(path)))
    is_there = any(path.name == record.runtime for path in runtimes)
    if not is_there or release_key(release_of(newest)) > release_key(record.runtime_release):
        record.runtime = newest.name
        record.runtime_release = release_of(newest)
