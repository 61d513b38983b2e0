"""Inputs as the layout stage reads them: whole files, or files that are still arriving."""

import os
from functools import partial

from sdkpack import plugins
from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about
from sdkpack.model import Advance, Blob, Extractor, Members, tapped
from sdkpack.stages.fetch.downloads import Downloads
from sdkpack.stages.layout.inputs import InputFile
from sdkpack.store.cache import Cached

_SLOW_SUFFIXES = (".xz", ".bz2", ".deb", ".rpm")


def whole_supply(blob: Blob, file: Cached, advance: Advance) -> InputFile:
    name = blob.filename if file.path.name == file.sha256 else str(file.path)
    with errors_about(name):
        extractor = extractor_for(file.path)
    members, slow = partial(extractor.members, file.path, advance), extractor.is_slow(file.path)
    return InputFile(name, lambda: file.path, file.size, extractor.name, members, slow)


def arriving_supply(blob: Blob, downloads: Downloads, advance: Advance) -> InputFile:
    def step(size: int) -> None:
        downloads.go_on()
        advance(size)

    def members() -> Members:
        named = blob.container in plugins.names("extractors")
        expected: Extractor | None = plugins.one("extractors", blob.container) if named else None
        # Windows cannot rename a file that is open.
        if expected and expected.one_pass and os.name != "nt" and not downloads.has(blob):
            chunks = tapped(downloads.follow(blob), lambda chunk: step(len(chunk)))
            yield from expected.nested_members(chunks, blob.size)
        else:
            path = downloads.whole(blob).path
            yield from extractor_for(path).members(path, step)

    slow = blob.filename.endswith(_SLOW_SUFFIXES)
    return InputFile(
        *(blob.filename, lambda: downloads.whole(blob).path, blob.size or 0),
        *(blob.container, members, slow),
    )
