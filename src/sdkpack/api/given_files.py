"""Files that the user brings: which blob each is, by hash or by content, never by name."""

import itertools
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from sdkpack.api.given_folders import bare_name, named_in_tables
from sdkpack.api.site import Site
from sdkpack.archives import extractor_for, members_of
from sdkpack.base.errors import errors_about, some
from sdkpack.base.files import hash_file
from sdkpack.base.paths import clean_path
from sdkpack.model import Blob, IntegrityError, Lock, UsageError
from sdkpack.model.layout import AscendInstall, AscendRules
from sdkpack.model.patterns import matches
from sdkpack.stages.layout.ascend.nesting import inner_names
from sdkpack.stages.layout.router import Router
from sdkpack.store.cache import Cached

_MEMBERS_TO_SAMPLE = 200


def hash_given(paths: Sequence[Path | str], sha256_of: Callable[[Path], str]) -> list[Cached]:
    given = {}
    for path in map(Path, paths):
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            raise UsageError(f"{path} {problem}", "--installer takes a vendor's file.")
        sha256 = sha256_of(path)
        given[sha256] = Cached(sha256, path, path.stat().st_size)
    return list(given.values())


def lying_about(lock: Lock, folders: Sequence[Path | str]) -> list[Path]:
    """Files in those folders that have the names of the lock's."""
    paths = (Path(folder, blob.filename) for blob in lock.blobs for folder in folders)
    return list(filter(Path.is_file, paths))


def assign(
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
        blobs[blob.input], files[blob.input] = blob.settled(file.sha256, file.size), file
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
    if lock.layout.assembly and not namesakes and (pins := named_in_tables(file.path, site)):
        raise IntegrityError(
            f"by its name it is {pins[0]}, which {lock.title} does not use",
            "All files must have one version, architecture and chip. See --components too.",
        )
    extractor = extractor_for(file.path)
    extractor.describe(file.path)  # tells a cut file from a changed one
    candidates = namesakes or [blob for blob in lock.blobs if blob.container == extractor.name]
    if not allowed:
        expected = [
            f"{blob.filename} ({blob.sha256 or blob.md5 or 'no pin'})"
            for blob in candidates or lock.blobs
        ]
        altered = any(blob.size == file.size for blob in candidates)
        raise IntegrityError(
            f"{'altered' if altered else 'it matches no pin'}: its sha256 is {file.sha256}; "
            f"this build expects {some(expected, 3)}",
            "Get the file again or, if you trust this one, pass --allow-unpinned.",
        )
    if lock.layout.assembly and not namesakes:
        inner = inner_names(extractor.members(file.path, lambda _: None), extractor.name == "zip")
        candidates = _by_marker(lock, lock.layout.assembly, inner)
    elif len(candidates) != 1:
        with members_of(file.path) as members:
            names = [clean_path(m.path) for m in itertools.islice(members, _MEMBERS_TO_SAMPLE)]
        candidates = [blob for blob in lock.blobs if _fits(lock, blob, names)]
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


def _by_marker(lock: Lock, assembly: AscendRules, names: Generator[str, None, None]) -> list[Blob]:
    """The input whose marker the first inner installers have; else one that needs no marker."""
    markers = {
        blob.input: assembly.inputs.get(blob.input, AscendInstall()).marker for blob in lock.blobs
    }
    with closing(names):
        sample = list(itertools.islice(names, _MEMBERS_TO_SAMPLE))
    found = {
        install.marker
        for install in assembly.inputs.values()
        if install.marker and any(matches(name, (install.marker,)) for name in sample)
    }
    return [blob for blob in lock.blobs if markers[blob.input] in (found or {""})]


def _fits(lock: Lock, blob: Blob, names: Sequence[str]) -> bool:
    router = Router(lock, blob.input)
    required = tuple(
        glob for c in lock.components if c.name in router.components for glob in c.required
    )
    places = filter(None, map(router.wanted, names))
    return any(len(router.components) > 1 or matches(place.path, required) for place in places)
