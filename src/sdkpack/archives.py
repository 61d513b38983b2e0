"""Which extractor reads an archive, and how much it may give."""

import html
import re
from contextlib import closing
from pathlib import Path

from sdkpack import plugins
from sdkpack.base.files import human_size
from sdkpack.base.sniff import instead
from sdkpack.base.text import printable
from sdkpack.model import Extractor, IntegrityError, Members, SdkpackError

HEAD_BYTES = 64 << 10
MAX_MEMBERS = 2_000_000
MAX_UNPACKED_BYTES = 1 << 40


def extractors() -> list[Extractor]:
    return sorted(plugins.every("extractors"), key=lambda found: (-found.priority, found.name))


def web_page_title(head: bytes) -> str | None:
    """The title, if `head` begins a web page. Login walls and proxies send those."""
    if not re.match(
        rb"(?is)(\xef\xbb\xbf)?\s*<(!doctype\s+html|html|head|body|!--|\?xml|meta)", head
    ):
        return None
    title = re.search(rb"(?is)<title[^>]{0,200}>([^<]{0,200})", head)
    text = html.unescape(title[1].decode(errors="replace")) if title else ""
    return printable(text) or "untitled"


def extractor_for(path: Path) -> Extractor:
    """The extractor for `path`, by content. Call it within `errors_about`."""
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
        f"it is not an archive that sdkpack reads{instead(head)}"
        if head
        else "truncated: the file is empty",
        f"Check that it is the file you meant. Known containers: {known}.",
    )


def members_of(path: Path) -> closing[Members]:
    """For a `with` statement, within `errors_about`."""
    return closing(within_limits(extractor_for(path).members(path, lambda _: None)))


def within_limits(members: Members) -> Members:
    unpacked = 0
    with closing(members):
        for count, member in enumerate(members):
            unpacked += member.size
            if count >= MAX_MEMBERS or unpacked > MAX_UNPACKED_BYTES:
                raise SdkpackError(
                    f"it holds over {MAX_MEMBERS} members or {human_size(MAX_UNPACKED_BYTES)}",
                    "No toolkit is that large. Check that it is the file you meant.",
                )
            yield member
