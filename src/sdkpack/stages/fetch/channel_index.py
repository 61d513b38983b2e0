"""Pinning a conda package that a table gives only by name, from its channel's index."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sdkpack.base.streams import read_chunks
from sdkpack.base.workspace import workspace
from sdkpack.model import Blob, IntegrityError, Reporter, SdkpackError, zstd
from sdkpack.model.documents import convert
from sdkpack.settings import Settings
from sdkpack.stages.fetch.locations import locations
from sdkpack.stages.fetch.transfer import NotHereError, Transfer
from sdkpack.store.cache import Cache
from sdkpack.tree.repodata import INDEX_NAME

MAX_INDEX_BYTES = 4 << 30


def is_by_name(blob: Blob) -> bool:
    return bool(blob.channel) and not blob.sha256


def as_last_pinned(blob: Blob, cache: Cache) -> Blob:
    """`blob` as the index gave it before, if that file is still cached."""
    if is_by_name(blob):
        with suppress(ValueError, TypeError, SdkpackError):
            pinned = _pinned(blob, json.loads(cache.noted(f"index {blob.key}")))
            return pinned if cache.find(pinned) else blob
    return blob


def _pinned(blob: Blob, facts: dict[str, object]) -> Blob:
    fields = msgspec.to_builtins(blob) | facts | {"package": None}
    return convert(fields, Blob, f"the index of {blob.channel}")


def pin_by_name(
    blobs: Sequence[Blob], cache: Cache, settings: Settings, reporter: Reporter
) -> list[Blob]:
    found = {blob.input: as_last_pinned(blob, cache) for blob in blobs}
    wanted = [blob for blob in found.values() if is_by_name(blob) and not cache.find(blob)]
    for channel in sorted({str(blob.channel) for blob in wanted}):
        with workspace(cache.scratch) as work:
            index = download_index(channel, work, settings, reporter)
            for blob in wanted:
                if blob.channel == channel:
                    facts = _look_up(blob, index)
                    found[blob.input] = _pinned(blob, facts)
                    cache.note(f"index {blob.key}", json.dumps(facts))
    return list(found.values())


def download_index(channel: str, work: Path, settings: Settings, reporter: Reporter) -> Path:
    from sdkpack.stages.fetch.http import download  # requests is slow to import

    reporter.note(f"Reading the index of {channel}")
    why = "sdkpack is offline"
    for name in (f"{INDEX_NAME}.zst", INDEX_NAME):
        blob = Blob("index", name, "index", channel=channel)
        for place in locations(blob, settings):
            try:
                if isinstance(place, Path):
                    return _plain(place, work)
                if not settings.offline:
                    transfer = Transfer(blob, work / name, lambda _: None, threading.Event())
                    download(place, transfer, settings, reporter)
                    return _plain(transfer.path, work)
            except (NotHereError, IntegrityError, FileNotFoundError, zstd.ZstdError, EOFError) as e:
                why = str(e)
    raise SdkpackError(
        f"cannot read the index of {channel}: {why}",
        "Name a mirror of the channel in .condarc, or run `sdkpack fetch` where it is in reach.",
    )


def _plain(path: Path, work: Path) -> Path:
    if path.name == INDEX_NAME:
        path.stat()
        return path
    with zstd.ZstdFile(path) as packed, (work / INDEX_NAME).open("wb") as plain:
        plain.writelines(read_chunks(packed, MAX_INDEX_BYTES))
    return work / INDEX_NAME


def _look_up(blob: Blob, index: Path) -> dict[str, object]:
    import rattler

    channel, _, subdir = str(blob.channel).rpartition("/")
    name, version, *_ = blob.package.split("=") if blob.package else blob.filename.rsplit("-", 2)
    try:
        with rattler.SparseRepoData(rattler.Channel(channel), subdir, index) as records:
            every = records.load_records(
                rattler.PackageName(name), rattler.PackageFormatSelection.BOTH
            )
    except Exception as error:  # rattler's errors share no base
        raise IntegrityError(f"the index of {blob.channel} is damaged: {error}") from error
    fitting = [
        record
        for record in every
        if record.file_name == blob.filename or (blob.package and str(record.version) == version)
    ]
    if not fitting:
        raise SdkpackError(
            f"{blob.channel} has no {blob.package or blob.filename}",
            "If this is a partial mirror, add that package to it. Or choose another source.",
        )
    record = max(fitting, key=lambda item: (item.build_number, item.file_name))
    if not record.sha256:
        raise IntegrityError(f"the index of {blob.channel} has no SHA-256 for {record.file_name}")
    return {"filename": record.file_name, "sha256": record.sha256.hex(), "size": record.size}
