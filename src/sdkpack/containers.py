"""Which extractor reads a file."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sdkpack import plugins
from sdkpack.model import Extractor, IntegrityError, SdkpackError

HEAD_BYTES = 64 << 10


def extractors() -> list[Extractor]:
    return sorted(plugins.every("extractors"), key=lambda found: (-found.priority, found.name))


def web_page_title(head: bytes) -> str | None:
    """The title, if `head` begins a web page. Login walls and proxies send those."""
    if not re.match(
        rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body|!--|\?xml|meta)", head
    ):
        return None
    title = re.search(rb"(?is)<title[^>]{0,200}>([^<]{0,200})", head)
    text = " ".join(html.unescape(title[1].decode(errors="replace")).split()) if title else ""
    return "".join(filter(str.isprintable, text)) or "untitled"


def extractor_for(path: Path) -> Extractor:
    """The extractor for `path`, by content. Call it within `blaming`."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    for extractor in extractors():
        if extractor.recognises(path, head):
            return extractor
    if title := web_page_title(head):
        raise IntegrityError(
            f'got a web page ("{title}"), not an installer',
            "The download probably needed a login. Fetch the file with a browser.",
        )
    known = ", ".join(sorted(extractor.name for extractor in extractors()))
    raise IntegrityError(
        "it is not an archive that sdkpack reads" if head else "truncated: the file is empty",
        f"Check that it is the file you meant. Known containers: {known}.",
    )


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Put the input's name before errors that arise from reading it."""
    try:
        yield
    except SdkpackError as error:
        raise type(error)(f"{name}: {error.message}", error.hint) from error
