"""Reading a local image: an OCI layout or what `docker save` writes, as a tar or a folder."""

import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sdkpack.base.paths import clean_path, follow
from sdkpack.base.streams import hash_chunks, read_head, read_span
from sdkpack.base.tar_headers import CheckedTarInfo
from sdkpack.model import IntegrityError, UsageError

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
INDEX_TYPE = "application/vnd.oci.image.index.v1+json"
MANIFEST_TYPES = (
    MANIFEST_TYPE,
    INDEX_TYPE,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
NAME_ANNOTATION = "org.opencontainers.image.ref.name"
DEGRADED_LABEL = "sdkpack.degraded"
FALLBACK_LABEL = "sdkpack.fallback"
ARCHITECTURES = {"linux-64": "amd64", "linux-aarch64": "arm64", "linux-ppc64le": "ppc64le"}
_MAX_JSON_BYTES = 8 << 20
_MAX_INDEX_DEPTH = 4
_SAVE = "Write it with `podman save` or `docker save`, and do not compress it."


@dataclass(frozen=True)
class Span:
    """A part of a file."""

    path: Path
    offset: int
    size: int

    def read(self) -> Iterator[bytes]:
        return read_span(self.path, self.offset, self.size)

    def json(self) -> Any:
        if self.size > _MAX_JSON_BYTES:
            raise ValueError("a JSON file of it is over 8 MiB")
        return json.loads(b"".join(self.read()))


@dataclass(frozen=True)
class Image:
    config: dict[str, Any]
    blobs: dict[str, Span]  # the config and the layers, by SHA-256, each checked
    layers: list[str]
    manifest: Span | None  # a docker archive has none
    tag: str


def is_image(path: Path) -> bool:
    """Whether sdkpack wrote this as an image archive."""
    return read_head(path, 11) == b"oci-layout\0"


def identity(path: Path) -> str:
    """A hash of the file that names, by their hashes, all the image's other files."""
    files = _files(path)
    return hash_chunks((files.get("index.json") or files["manifest.json"]).read())


def read_image(path: Path, architecture: str = "") -> Image:
    try:
        return _image(_files(path), architecture)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise IntegrityError(f"{path} is a damaged image: {error!r}", _SAVE) from error


def _files(path: Path) -> dict[str, Span]:
    try:
        files = _list(path)
    except tarfile.TarError as error:
        raise IntegrityError(f"{path} is not a whole, plain tar: {error}", _SAVE) from error
    if "index.json" not in files and "manifest.json" not in files:
        raise UsageError(f"{path} is not an image", _SAVE)
    return files


def _list(path: Path) -> dict[str, Span]:
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file())
        return {f.relative_to(path).as_posix(): Span(f, 0, f.stat().st_size) for f in files}
    with tarfile.open(path, "r:", tarinfo=CheckedTarInfo) as archive:
        members = {clean_path(member.name): member for member in archive}
    links = {name: member.linkname for name, member in members.items() if member.issym()}
    ends = {name: members.get(follow(name, links) or "") for name in members}
    return {n: Span(path, m.offset_data, m.size) for n, m in ends.items() if m and m.isreg()}


def _image(files: dict[str, Span], architecture: str) -> Image:
    manifest, tag = None, ""
    if "index.json" in files:
        document = files["index.json"].json()
        for _ in range(_MAX_INDEX_DEPTH):
            if "manifests" in document:
                entry = min(document["manifests"], key=lambda e: _misfit(e, files, architecture))
                tag = tag or entry.get("annotations", {}).get(NAME_ANNOTATION, "")
                manifest = files[_blob_name(entry)]
                _checked(_blob_name(entry), manifest)
                document = manifest.json()
        names = [_blob_name(entry) for entry in (document["config"], *document["layers"])]
    else:
        first = files["manifest.json"].json()[0]
        names = [first["Config"], *first["Layers"]]
    hashes = [_checked(name, files[name]) for name in names]
    config = {**files[names[0]].json()}
    if len(config["rootfs"]["diff_ids"]) != len(names) - 1:
        raise ValueError("its layers do not add up")
    blobs = {sha256: files[name] for sha256, name in zip(hashes, names, strict=True)}
    return Image(config, blobs, hashes[1:], manifest, tag.rpartition(":")[2])


def _misfit(entry: dict[str, Any], files: dict[str, Span], architecture: str) -> tuple[bool, bool]:
    theirs = entry.get("platform", {}).get("architecture", architecture)
    return _blob_name(entry) not in files, theirs != architecture


def _blob_name(entry: dict[str, Any]) -> str:
    return f"blobs/{entry['digest'].replace(':', '/')}"


def _checked(name: str, span: Span) -> str:
    sha256 = hash_chunks(span.read())
    if name.startswith("blobs/sha256/") and not name.endswith(sha256):
        raise ValueError(f"{name} fails its hash")
    return sha256
