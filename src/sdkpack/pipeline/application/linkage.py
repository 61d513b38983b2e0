"""Reading what a package links to, from its wheel or from its installed files."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

import msgspec
from packaging.metadata import parse_email
from packaging.utils import canonicalize_name

from sdkpack.archives import members_of
from sdkpack.base.streams import read_span
from sdkpack.model import Chunk
from sdkpack.model.distributions import Linkage
from sdkpack.pipeline.memory import return_large_blocks
from sdkpack.pipeline.reuse import builder_identity
from sdkpack.stages.layout.elf import ElfProbe
from sdkpack.stages.layout.reader import text_of
from sdkpack.store.cache import Cache

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


def remembered_linkage(cache: Cache, sha256: str) -> Linkage | None:
    memo = cache.read_memo(_key(sha256))
    return msgspec.json.decode(memo, type=Linkage) if memo else None


def linkage_of_wheel(path: Path, cache: Cache, sha256: str) -> Linkage:
    return_large_blocks()
    linkage = Linkage()
    with members_of(path) as members:
        for member in members:
            if _METADATA.fullmatch(member.path):
                _read_metadata(linkage, text_of(member))
            elif _LIBRARY.fullmatch(member.path):
                _read_library(linkage, member.path, member.content)
    cache.write_memo(_key(sha256), msgspec.json.encode(linkage))
    return linkage


def linkage_of_installed(metadata_folder: Path) -> Linkage:
    linkage = Linkage()
    package = PathDistribution(metadata_folder)
    _read_metadata(linkage, (package.read_text("METADATA") or "").encode())
    for name, path in _installed_libraries(package):
        _read_library(linkage, name, read_span(path))
    return linkage


def _installed_libraries(package: PathDistribution) -> Iterator[tuple[str, Path]]:
    for file in package.files or ():
        if _LIBRARY.fullmatch(file.name) and (path := Path(file.locate())).is_file():
            yield file.as_posix(), path


def _key(sha256: str) -> str:
    return f"linkage {builder_identity()} {sha256}"


def _read_metadata(linkage: Linkage, content: bytes) -> None:
    fields, _ = parse_email(content)
    linkage.classifiers.extend(fields.get("classifiers", ()))
    for line in fields.get("requires_dist", ()):
        if name := re.match(r"([\w.-]+).*;.*\bextra\b", line):
            linkage.optional.append(canonicalize_name(name[1]))


def _read_library(linkage: Linkage, name: str, content: Iterable[Chunk]) -> None:
    probe = ElfProbe()
    for chunk in content:
        probe.feed(chunk)
    if elf := probe.result():
        linkage.held.extend(filter(None, (posixpath.basename(name), elf.soname)))
        for soname in elf.needed:
            linkage.needed.setdefault(soname, name)
