"""Which of a lock's files a user's file is: by its hash, or else by its content."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import msgspec

from sdkpack.archives import extractor_for, members_of
from sdkpack.base.errors import errors_about, some
from sdkpack.base.files import hash_file
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import matches
from sdkpack.base.sniff import HEAD_BYTES, instead
from sdkpack.base.streams import read_head
from sdkpack.catalog import Pin
from sdkpack.model import Blob, IntegrityError, Lock, UsageError
from sdkpack.pipeline.ascend.markers import blobs_by_marker
from sdkpack.pipeline.site import Site
from sdkpack.stages.layout.router import Router
from sdkpack.store.cache import Cached

_MEMBERS_TO_SAMPLE = 200
# Vendors offer one package in several wrappers.
_WRAPPERS = (".zip", ".run")


def bare_name(filename: str) -> str:
    name = filename.lower()
    return name[:-4] if name.endswith(_WRAPPERS) else name


def pins_named_like(path: Path, site: Site) -> list[Pin]:
    name = bare_name(path.name)
    return [pin for pin in site.catalog.pins_mentioning(name) if bare_name(pin.file.name) == name]


def match_blobs(
    lock: Lock, given: Sequence[Cached], allow_unpinned: bool, site: Site
) -> tuple[Lock, dict[str, Cached]]:
    """The lock with the given files' hashes in it, and those files by input."""
    blobs = {blob.input: blob for blob in lock.blobs}
    files: dict[str, Cached] = {}
    for file in given:
        blob = next((blob for blob in lock.blobs if file.sha256 in blob.hashes), None)
        if blob is None and (blob := _by_md5(lock, file)):
            site.reporter.warn(
                f"{file.path} has the vendor's MD5 of {blob.filename}, which has no SHA-256 pin; "
                f"recording its sha256 {file.sha256}"
            )
        if blob is None:
            with errors_about(file.path):
                blob = _unpinned(lock, file, allow_unpinned, site)
            site.reporter.warn(
                f"{file.path} matches no pin; using it unpinned as {blob.filename}, "
                f"and recording its sha256 {file.sha256}"
            )
        if blob.input in files:
            raise UsageError(
                f"{files[blob.input].path} and {file.path} are both the {blob.input} file",
                "Give one of them.",
            )
        blobs[blob.input] = blob.settled(file.sha256, file.size)
        files[blob.input] = file
    return msgspec.structs.replace(lock, blobs=tuple(blobs.values())), files


def _by_md5(lock: Lock, file: Cached) -> Blob | None:
    weak = {blob.md5: blob for blob in lock.blobs if blob.md5}
    return weak.get(hash_file(file.path, "md5")) if weak else None


def _unpinned(lock: Lock, file: Cached, allowed: bool, site: Site) -> Blob:
    if pin := site.catalog.pin(file.sha256):
        raise IntegrityError(
            f"it is {pin}, which {lock.title} does not use",
            "Give the file that fits this build, or change --sdk, --platform or --with.",
        )
    namesakes = [b for b in lock.blobs if bare_name(b.filename) == bare_name(file.path.name)]
    if lock.layout.assembly and not namesakes and (pins := pins_named_like(file.path, site)):
        raise IntegrityError(
            f"by its name it is {pins[0]}, which {lock.title} does not use",
            "All files must have one version, architecture and chip. See --components too.",
        )
    extractor = extractor_for(file.path)
    extractor.describe(file.path)  # tells a cut file from a changed one
    candidates = namesakes or [blob for blob in lock.sdk_blobs if blob.container == extractor.name]
    if not allowed:
        expected = [
            f"{blob.filename} ({blob.sha256 or blob.md5 or 'no pin'})"
            for blob in candidates or lock.sdk_blobs
        ]
        altered = any(blob.size == file.size for blob in candidates)
        sizes = f" of the pinned {namesakes[0].size}" if namesakes and namesakes[0].size else ""
        raise IntegrityError(
            f"{'altered' if altered else 'it matches no pin'}: its sha256 is {file.sha256}; "
            f"this build expects {some(expected, 3)}; "
            f"it has {file.size}{sizes} bytes{instead(read_head(file.path, HEAD_BYTES))}",
            "Get the file again or, if you trust this one, pass --allow-unpinned.",
        )
    if lock.layout.assembly and not namesakes:
        candidates = blobs_by_marker(lock, lock.layout.assembly, file.path, extractor)
    elif len(candidates) != 1:
        with members_of(file.path) as members:
            names = [clean_path(m.path) for m in itertools.islice(members, _MEMBERS_TO_SAMPLE)]
        candidates = [blob for blob in lock.sdk_blobs if _fits(lock, blob, names)]
    if len(candidates) != 1:
        raise UsageError(
            f"it is a {extractor.name} archive that fits no input of this build",
            f"The build takes: {some(blob.filename for blob in lock.blobs)}.",
        )
    # The vendor's URL would not give these bytes.
    return msgspec.structs.replace(
        candidates[0],
        url=None,
        requirement=None,
        channel=None,
        package=None,
        via=None,
        login=False,
        container=extractor.name,
    )


def _fits(lock: Lock, blob: Blob, names: Sequence[str]) -> bool:
    router = Router(lock, blob.input)
    required = tuple(
        glob for c in lock.components if c.name in router.components for glob in c.required
    )
    places = filter(None, map(router.wanted, names))
    return any(len(router.components) > 1 or matches(place.path, required) for place in places)
