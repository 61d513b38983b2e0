"""What a path holds for `publish`. All of it is checked before anything is sent."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, cast

from sdkpack.api.examining import archived_tree, existing, is_conda_package
from sdkpack.base.errors import some
from sdkpack.base.streams import sha256_and_md5, tapped
from sdkpack.base.threads import in_parallel
from sdkpack.images.archive import DEGRADED_LABEL, FALLBACK_LABEL, Span, is_image, read_image
from sdkpack.installer.bundle import Bundle, open_bundle
from sdkpack.installer.volumes import is_bundle
from sdkpack.installer.windows_bundle import is_windows_bundle, verify_windows_bundle
from sdkpack.model import IntegrityError, Upload, UsageError
from sdkpack.model.lock import read_lock
from sdkpack.tree.channel import CHANNEL_FOLDER, indexed_hashes
from sdkpack.tree.packages import read_info, verify_package
from sdkpack.tree.repodata import INDEX_NAME
from sdkpack.tree.verify import Verdict

_PLAIN_NAME = re.compile(r"[\w-]+/\w[\w.+!-]*\.conda", re.ASCII)
_TREE_ARCHIVES = (".tar.zst", ".tar.gz", ".zip")
_REBUILD = "Build or copy it again. Nothing was sent."


class Gathering:
    def __init__(self, as_files: bool, as_images: bool, cleanup: ExitStack) -> None:
        self._as_files, self._as_images, self._cleanup = as_files, as_images, cleanup
        self.uploads: dict[str, Upload] = {}
        self.fallbacks: list[str] = []  # what was built while the vendor was out of reach

    def add(self, given: Path | str) -> None:
        path = existing(given)
        if path.is_dir():
            self._channel(path / CHANNEL_FOLDER if (path / CHANNEL_FOLDER).is_dir() else path)
        elif is_bundle(path):
            self._bundle(self._cleanup.enter_context(open_bundle(path)))
        elif is_conda_package(path):
            self._keep(_package(path, None))
        elif is_image(path):
            self._image(path)
        else:
            self._other(path)

    def _keep(self, upload: Upload) -> None:
        if self.uploads.setdefault(upload.name, upload).sha256 != upload.sha256:
            raise UsageError(f"two different files are named {upload.name}", "Give only one.")
        if upload.record.get("sdkpack_degraded") or upload.record.get("sdkpack_fallback"):
            self.fallbacks.append(upload.filename)

    def _channel(self, channel: Path) -> None:
        if not (paths := sorted(channel.glob("*/*.conda"))):
            raise UsageError(f"{channel} holds no conda packages", "Name a channel, such as dist.")
        listed = {
            index.parent / name: sha256
            for index in channel.glob(f"*/{INDEX_NAME}")
            for name, sha256 in indexed_hashes(index.parent).items()
        }
        if lost := sorted(path.name for path in listed.keys() - set(paths)):
            raise IntegrityError(f"{channel} lists {some(lost)}, but lacks the file", _REBUILD)
        for upload in in_parallel(lambda path: _package(path, listed.get(path)), paths):
            self._keep(upload)

    def _bundle(self, bundle: Bundle) -> None:
        if bundle.manifest.is_fallback:
            self.fallbacks.append(bundle.path.name)
        if self._as_files or bundle.is_patch:
            stem = re.sub(r"(\.\d{3}-of-\d{3})?\.sh$", "", bundle.path.name)
            beside = [bundle.path.with_name(f"{stem}.manifest.json")]
            beside += [volume.with_name(f"{volume.name}.sig") for volume in bundle.volume_paths]
            for path in (*filter(Path.is_file, beside), *bundle.volume_paths):
                self._keep(_measured(path.name, _whole(path)))
            return
        for name in (name for name, _, _ in bundle.index.members if name.endswith(".conda")):
            record = read_info(cast("IO[bytes]", bundle.member(name)), "index.json")
            read = partial(lambda name: bundle.member(name).chunks(), name)
            self._keep(_measured(_package_name(record, name), read, record))

    def _image(self, path: Path) -> None:
        image = read_image(path)
        labels = (image.config.get("config") or {}).get("Labels") or {}
        if DEGRADED_LABEL in labels or FALLBACK_LABEL in labels:
            self.fallbacks.append(path.name)
        if not self._as_images or image.manifest is None:
            self._keep(_measured(path.name, _whole(path)))
            return
        parts = [Upload(digest, s.size, digest, "", s.read) for digest, s in image.blobs.items()]
        self._keep(dataclasses.replace(_measured(image.tag, image.manifest.read), parts=parts))

    def _other(self, path: Path) -> None:
        is_fallback = False
        if is_windows_bundle(path):
            _require(verify_windows_bundle(path), path)
            lock = path.with_name(re.sub(r"\.bundle\b.*", ".lock.json", path.name))
            is_fallback = lock != path and lock.is_file() and read_lock(lock).is_fallback
        elif path.name.lower().endswith(_TREE_ARCHIVES):
            manifest, verdict = archived_tree(path)
            _require(verdict, path)
            is_fallback = manifest.is_fallback
        elif not self._as_files:
            raise UsageError(
                f"{path} is no channel, package, bundle, tarball or image",
                "To store any file, pass --as-files.",
            )
        if is_fallback:
            self.fallbacks.append(path.name)
        self._keep(_measured(path.name, _whole(path)))


def _whole(path: Path) -> Callable[[], Iterator[bytes]]:
    return Span(path, 0, path.stat().st_size).read


def _require(verdict: Verdict, path: Path) -> None:
    if not verdict.ok:
        raise IntegrityError(
            f"{path} is altered: {some(p.path for p in verdict.problems)}", _REBUILD
        )


def _package(path: Path, listed: str | None) -> Upload:
    record = read_info(path, "index.json")
    upload = _measured(_package_name(record, path), _whole(path), record)
    if listed is None:
        _require(verify_package(path), path)
    elif listed != upload.sha256:
        raise IntegrityError(f"{path} is altered: its channel's index has another hash", _REBUILD)
    return upload


def _package_name(record: dict[str, object], origin: object) -> str:
    subdir, name, version, build = (record.get(f) for f in ("subdir", "name", "version", "build"))
    if not _PLAIN_NAME.fullmatch(path := f"{subdir}/{name}-{version}-{build}.conda") or not subdir:
        raise IntegrityError(f"{origin} has an impossible name or subdir: {path!r}", _REBUILD)
    return path


def _measured(
    name: str, read: Callable[[], Iterator[bytes]], record: dict[str, object] | None = None
) -> Upload:
    sizes: list[int] = []
    sha256, md5 = sha256_and_md5(tapped(read(), lambda chunk: sizes.append(len(chunk))))
    return Upload(name, sum(sizes), sha256, md5, read, record or {})
