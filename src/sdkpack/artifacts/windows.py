"""A Windows bundle: one zip or several, which hold the tree's own zip between them."""

import hashlib
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

from sdkpack.artifacts.archives import ArchiveReader
from sdkpack.artifacts.documents import needs_of_lock
from sdkpack.artifacts.reader import UploadOptions, Uploads, is_license
from sdkpack.base.errors import IntegrityError, some
from sdkpack.base.streams import read_span
from sdkpack.base.text import parse_json
from sdkpack.images.archive import Span
from sdkpack.installer.volumes import COPY_AGAIN, Window
from sdkpack.installer.windows_bundle import (
    FORMAT,
    INDEX_NAME,
    is_degraded_bundle,
    is_windows_bundle,
    lock_in_windows_bundle,
    verify_windows_bundle,
)
from sdkpack.model import Lock
from sdkpack.model.lock import parse_lock
from sdkpack.node.facts import HostNeeds
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES
from sdkpack.tree.verify import Verdict

_LOCAL_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and the extra field
_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    KeyError,
    TypeError,
    EOFError,
    NotImplementedError,
)


class _JoinedParts:
    def __init__(self, spans: list[Span]) -> None:
        self._spans = spans
        self.size = sum(span.size for span in spans)

    def read_at(self, offset: int, size: int) -> bytes:
        pieces: list[bytes] = []
        for span in self._spans:
            start = max(offset, 0)
            end = min(offset + size, span.size)
            if start < end:
                pieces += read_span(span.path, span.offset + start, end - start)
            offset -= span.size
        return b"".join(pieces)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as stream:
        return stream.read(min(archive.getinfo(name).file_size, MAX_MANIFEST_BYTES) + 1)


def _stored_span(path: Path, member: zipfile.ZipInfo) -> Span:
    header = b"".join(read_span(path, member.header_offset, _LOCAL_HEADER.size))
    start = member.header_offset + len(header) + sum(_LOCAL_HEADER.unpack(header))
    return Span(path, start, member.file_size)


class WindowsBundleReader(ArchiveReader):
    kind = "Windows bundle"

    def verify(self) -> Verdict:
        return verify_windows_bundle(self.path)

    def host_needs(self) -> HostNeeds:
        return needs_of_lock(self._lock())

    def uploads(self, options: UploadOptions) -> Uploads:
        self._require_sound()
        return self._as_one_file(self._lock().is_fallback or is_degraded_bundle(self.path))

    def _lock(self) -> Lock:
        return parse_lock(lock_in_windows_bundle(self.path), f"the lock in {self.path}")

    def manifest_bytes(self) -> bytes:
        with self._open_tree() as tree:
            content = _read(tree, f"{self._index['top']}/{MANIFEST_NAME}")
            if hashlib.sha256(content).hexdigest() != self._index["manifest_sha256"]:
                raise IntegrityError(
                    f"{self.path} is altered: its manifest fails its hash", COPY_AGAIN
                )
        return content

    def volume_paths(self) -> list[Path]:
        return [span.path for span in self._parts]

    def license_texts(self) -> dict[str, bytes]:
        paths = [e.path for e in self.manifest.files if e.kind == "file" and is_license(e.path)]
        with self._open_tree() as tree:
            return {path: _read(tree, f"{self._index['top']}/{path}") for path in paths}

    def paper(self, name: str) -> bytes | None:
        with self._reading(), zipfile.ZipFile(self.path) as volume:
            return _read(volume, name) if name in volume.namelist() else None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            raise IntegrityError(
                f"{self.path} is truncated or altered: {error}", COPY_AGAIN
            ) from error

    @cached_property
    def _index(self) -> dict[str, Any]:
        return parse_json(self.paper(INDEX_NAME) or b"", FORMAT, f"the index of {self.path}")

    @cached_property
    def _parts(self) -> list[Span]:
        """Where the tree's zip lies. Other volumes are known by their index, not by their names."""
        with self._reading():
            names = [part["name"] for part in self._index["parts"]]
            found = self._parts_in(self.path, names)
        if len(found) < len(names):
            for path in filter(is_windows_bundle, sorted(self.path.parent.iterdir())):
                with suppress(ValueError, *_FAULTS):
                    found = self._parts_in(path, names) | found
        if lost := [str(number) for number, name in enumerate(names, 1) if name not in found]:
            raise IntegrityError(
                f"{self.path} is one of {len(names)} volumes; missing or damaged: {some(lost)}",
                "Put all the volumes in one folder.",
            )
        return [found[name] for name in names]

    def _parts_in(self, path: Path, names: list[str]) -> dict[str, Span]:
        with zipfile.ZipFile(path) as volume:
            if json.loads(_read(volume, INDEX_NAME)) != self._index:
                return {}
            members = (member for member in volume.infolist() if member.filename in names)
            return {member.filename: _stored_span(path, member) for member in members}

    @contextmanager
    def _open_tree(self) -> Iterator[zipfile.ZipFile]:
        parts = _JoinedParts(self._parts)
        stream = cast("IO[bytes]", Window(parts, 0, parts.size))
        with self._reading(), zipfile.ZipFile(stream) as tree:
            yield tree
