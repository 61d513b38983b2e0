"""Where a file can be had, once the site's mirrors are applied."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sdkpack import plugins
from sdkpack.model import Blob, Source
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings


class UrlSource(Source):
    def url(self, blob: Blob) -> str | None:
        return blob.url


def source_of(blob: Blob) -> Source:
    source: Source = plugins.one("sources", blob.source)
    return source


def locations(blob: Blob, settings: Settings) -> list[Remote | Path]:
    """URLs and files to try, in order. A mirror that fits replaces the original."""
    if named := [new for old, new in settings.mirrors if old == blob.via]:
        return [place for new in named for place in _at_mirror(new, f"/{blob.address}", blob)]
    found: list[Remote | Path] = []
    for remote in source_of(blob).remotes(blob, settings):
        if remote.url.lower().startswith("file://"):
            found.append(_folder(remote.url))
        else:
            found += _mirrored(remote.url, blob, settings) or [remote]
    return found


def _mirrored(url: str, blob: Blob, settings: Settings) -> list[Remote | Path]:
    found: list[Remote | Path] = []
    for old, new in settings.mirrors:
        if url.lower().startswith(old.lower()):
            rest = url[len(old) :]
            found += _at_mirror(new, f"/{rest}" if rest and old.endswith("/") else rest, blob)
    return found


def _at_mirror(mirror: str, rest: str, blob: Blob) -> Sequence[Remote | Path]:
    if not re.match(r"(?i)https?://", mirror):
        return _in_folder(_folder(mirror), unquote(rest.partition("?")[0]).lstrip("/"), blob)
    base, mark, query = mirror.partition("?")
    if rest.startswith("/"):
        base = base.rstrip("/") + "/"
        rest = rest.lstrip("/")
    return [Remote(base + rest + mark + query)]


def _folder(text: str) -> Path:
    if not text.lower().startswith("file://"):
        return Path(text)
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(text).path))


def _in_folder(folder: Path, below: str, blob: Blob) -> list[Path]:
    """The file at its place in a mirrored layout, by its name, or by its size under any name."""
    named = [folder / below, folder / blob.filename, *(folder / h for h in blob.hashes)]
    found = [path for path in named if path.is_file()]
    if blob.sha256 and folder.is_dir():
        files = sorted(path for path in folder.iterdir() if path.is_file())
        found += [path for path in files if path.stat().st_size == blob.exact_size]
    return list(dict.fromkeys(found)) or named[:1]
