"""The user's own sources, which a build carries for `bench`. Each becomes one plain tar."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from sdkpack.archives import members_of, within_limits
from sdkpack.base.errors import errors_about
from sdkpack.base.folders import walk
from sdkpack.base.paths import clean_path, follow
from sdkpack.base.workspace import workspace
from sdkpack.model import (
    Blob,
    Chunk,
    Component,
    Lock,
    Member,
    Members,
    Request,
    UsageError,
    Write,
    read_chunks,
)
from sdkpack.model.layout import BASE
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.stages.layout.router import relative
from sdkpack.store.cache import Cache, Cached
from sdkpack.tree.manifest import CARRIED_FOLDER
from sdkpack.tree.writer import normal_mode

_GIVEN = re.compile(r"(?:([\w.+-]+)=)?(.*)", re.DOTALL)
_SUFFIX = re.compile(r"(\.tar)?\.(tar|t?gz|t?xz|t?bz2|zst|zip)$")


def with_carried(
    lock: Lock, request: Request, cache: Cache | None
) -> tuple[Lock, dict[str, Cached]]:
    """Each is `[NAME=]PATH`. Without a cache, only the lock is made."""
    blobs = {blob.input: blob for blob in lock.blobs}
    files = {}
    for given in map(str, request.carry):
        name, path = ("", given) if os.path.exists(given) else _GIVEN.findall(given)[0]
        name = (name or _SUFFIX.sub("", Path(path).resolve().name)).lower()
        if not os.path.exists(path) or not re.fullmatch(r"[a-z0-9][a-z0-9_.+-]{0,39}", name):
            problem = "needs a plain name" if os.path.exists(path) else "does not exist"
            raise UsageError(
                f"{path} {problem}", "Write --carry NAME=PATH, for a folder or an archive."
            )
        key = "-".join(["carried", *re.findall(r"[a-z0-9]+", name)])
        with errors_about(path):
            file = _packed(Path(path), cache)
        blob = Blob(key, f"{name}.tar", "tar", file.sha256, file.size, carried=True, pinned=False)
        if key in files or (request.lock and blobs.get(key) != blob):
            raise UsageError(
                f"two sources are named {name}" if key in files else f"{path} is not in the lock",
                "Give it another name, or build without --lock.",
            )
        blobs[key] = blob
        files[key] = file
    if not files or request.lock:
        return lock, files
    component = Component(
        name=CARRIED_FOLDER,
        package=f"{lock.metapackage}-{CARRIED_FOLDER}",
        version=lock.version,
        summary="the site's own sources",
        license="LicenseRef-Site",
        reason="--carry",
        needs=(BASE,),
    )
    components = (*lock.components, component)
    return msgspec.structs.replace(lock, blobs=tuple(blobs.values()), components=components), files


def _packed(path: Path, cache: Cache | None) -> Cached:
    if cache is None:
        sha256, size = _pack(path, lambda _: None)
        return Cached(sha256, path, size)
    with workspace(cache.scratch) as work:
        with (work / "tar").open("wb") as stream:
            sha256, _ = _pack(path, stream.write)
        return cache.admit(work / "tar", sha256)


def _pack(path: Path, write: Write) -> tuple[str, int]:
    digest = hashlib.sha256()
    size = 0

    def take(chunk: Chunk) -> None:
        nonlocal size
        size += len(chunk)
        digest.update(chunk)
        write(chunk)

    tar = TarWriter(take)
    links = {}
    with closing(within_limits(_folder(path) if path.is_dir() else _archive(path))) as members:
        for member in members:
            if member.kind == "file":
                with tar.file(clean_path(member.path), normal_mode(member.mode), member.size):
                    for chunk in member.content:
                        take(chunk)
            elif member.kind in ("link", "hardlink"):
                links[clean_path(member.path)] = member.target
    for name, target in links.items():
        follow(name, links)
        tar.link(name, target)
    tar.end()
    return digest.hexdigest(), size


def _folder(root: Path) -> Members:
    for name in sorted(name for name in walk(root) if ".git" not in name.split("/")):
        if (path := root / name).is_symlink():
            yield Member(name, "link", target=os.readlink(path))
        elif path.is_file():
            with path.open("rb") as stream:
                status = os.fstat(stream.fileno())
                yield Member(name, "file", status.st_mode, status.st_size, "", read_chunks(stream))


def _archive(path: Path) -> Members:
    """Without the one top folder that most source archives have."""

    def read() -> Iterator[tuple[str, Member]]:
        with members_of(path) as members:
            yield from ((clean_path(m.path), m) for m in members if m.kind != "folder")

    tops = {"".join(name.partition("/")[:2]) for name, _ in read()}
    top = tops.pop() if len(tops) == 1 and min(tops).endswith("/") else ""
    for name, member in read():
        target = (
            relative(clean_path(member.target), name)
            if member.kind == "hardlink"
            else member.target
        )
        yield dataclasses.replace(member, path=name.removeprefix(top), target=target)
