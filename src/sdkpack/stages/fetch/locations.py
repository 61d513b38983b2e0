"""Where a file can be had, once the site's mirrors are applied."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sdkpack import plugins
from sdkpack.model import Blob, Source


class UrlSource(Source):
    def url(self, blob: Blob) -> str | None:
        return blob.url


def source_of(blob: Blob) -> Source:
    source: Source = plugins.one("sources", blob.source)
    return source


def locations(blob: Blob, mirrors: Sequence[tuple[str, str]]) -> list[str | Path]:
    """URLs and files to try, in order. A mirror that fits replaces the original."""
    url = source_of(blob).url(blob)
    if url is None:
        return []
    if url.lower().startswith("file://"):
        return [_folder(url)]
    found: list[str | Path] = []
    for old, new in mirrors:
        if not url.lower().startswith(old.lower()):
            continue
        rest = url[len(old) :]
        if re.match(r"(?i)https?://", new):
            base, mark, query = new.partition("?")
            if rest and (old.endswith("/") or rest.startswith("/")):
                base, rest = base.rstrip("/") + "/", rest.lstrip("/")
            found.append(base + rest + mark + query)
        else:
            found += _in_folder(_folder(new), unquote(urlsplit(rest).path).lstrip("/"), blob)
    return found or [url]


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
