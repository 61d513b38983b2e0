"""A build's inputs: whole files, or files that are read while they arrive."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec

from sdkpack import plugins
from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about
from sdkpack.model import Advance, Blob, Extractor, Lock, Members, tapped
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Task
from sdkpack.stages.fetch import downloading, fetch
from sdkpack.stages.fetch.channel_index import pin_by_name
from sdkpack.stages.fetch.downloads import Downloads
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.store.cache import Cached

_SLOW_SUFFIXES = (".xz", ".bz2", ".deb", ".rpm")

T = TypeVar("T")


@dataclass
class Inputs:
    """It can be pickled while there are no downloads."""

    lock: Lock  # with exactly one hash for each input
    files: dict[str, Cached]  # those that are whole and verified, by input
    downloads: Downloads | None = None  # the others

    @property
    def sizes(self) -> dict[str, int]:
        """By input; 0 where it is not known yet."""
        pinned = {blob.input: blob.size or 0 for blob in self.lock.blobs}
        return pinned | {name: file.size for name, file in self.files.items()}

    @property
    def were_read_early(self) -> bool:
        """Whether some bytes were given out before their hash was known."""
        return self.downloads is not None and self.downloads.followed

    def open(self, blob: Blob, advance: Advance) -> InputFile:
        if self.downloads and blob.input not in self.files:
            return _arriving(blob, self.downloads, advance)
        return _whole(blob, self.files[blob.input], advance)

    def read_with(self, work: Callable[[], T]) -> T:
        """The result of `work`, once every input has proved to have its pinned hash."""
        return self.downloads.alongside(work) if self.downloads else work()

    def wait(self) -> None:
        """Afterwards, every input is whole."""
        if self.downloads:
            self.files |= self.downloads.all()
            self.downloads = None


@contextmanager
def fetching(task: Task, site: Site) -> Iterator[Inputs]:
    """Yields at once if the build can start while its files arrive, and else when they have."""
    lock = task.plan.lock
    wanted = [blob for blob in lock.blobs if blob.input not in task.given]
    if _needs_whole_files(task) or all(map(site.cache.find, wanted)):
        yield fetch_all(lock, task.given, site)
        return
    with downloading(wanted, site.cache, site.settings, site.reporter) as downloads:
        yield Inputs(lock, dict(task.given), downloads)


def fetch_all(lock: Lock, given: Mapping[str, Cached], site: Site) -> Inputs:
    blobs = pin_by_name(lock.blobs, site.cache, site.settings, site.reporter)
    wanted = [blob for blob in (*blobs, *lock.builder_blobs) if blob.input not in given]
    files = fetch(wanted, site.cache, site.settings, site.reporter) | dict(given)
    settled = (blob.settled(files[blob.input].sha256, files[blob.input].size) for blob in blobs)
    return Inputs(msgspec.structs.replace(lock, blobs=tuple(settled)), files)


def _needs_whole_files(task: Task) -> bool:
    lock = task.plan.lock
    # Artifacts hold the lock, which is not final before every hash is known.
    is_settled = all(len(blob.hashes) == 1 for blob in lock.blobs)
    has_other_readers = lock.runs_vendor_installer or lock.application or task.plan.vendor_ca
    return not is_settled or bool(has_other_readers)


def _suited(extractor: Extractor, blob: Blob) -> Extractor:
    return extractor.for_pinned_files() if blob.pinned else extractor


def _whole(blob: Blob, file: Cached, advance: Advance) -> InputFile:
    is_in_cache = file.path.name == file.sha256
    name = blob.filename if is_in_cache else str(file.path)
    with errors_about(name):
        extractor = _suited(extractor_for(file.path), blob)
    return InputFile(
        name=name,
        whole=lambda: file.path,
        size=file.size,
        container=extractor.name,
        open_members=partial(extractor.members, file.path, advance),
        slow=extractor.is_slow(file.path),
        advance=advance,
    )


def _arriving(blob: Blob, downloads: Downloads, advance: Advance) -> InputFile:
    def step(size: int) -> None:
        downloads.go_on()
        advance(size)

    def members() -> Members:
        is_known = blob.container in plugins.names("extractors")
        expected: Extractor | None = plugins.one("extractors", blob.container) if is_known else None
        # Windows cannot rename a file that is open.
        if expected and expected.one_pass and os.name != "nt" and not downloads.has(blob):
            chunks = tapped(downloads.follow(blob), lambda chunk: step(len(chunk)))
            yield from _suited(expected, blob).nested_members(chunks, blob.size)
        else:
            path = downloads.whole(blob).path
            yield from _suited(extractor_for(path), blob).members(path, step)

    return InputFile(
        name=blob.filename,
        whole=lambda: downloads.whole(blob).path,
        size=blob.size or 0,
        container=blob.container,
        open_members=members,
        slow=blob.filename.endswith(_SLOW_SUFFIXES),
    )
