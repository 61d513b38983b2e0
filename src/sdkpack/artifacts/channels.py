"""conda channels and single packages."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from sdkpack.artifacts.reader import (
    NOTHING_SENT,
    ArtifactReader,
    Inspection,
    Item,
    UploadOptions,
    Uploads,
    file_upload,
)
from sdkpack.base.errors import some
from sdkpack.base.streams import read_head
from sdkpack.base.threads import in_parallel
from sdkpack.model import IntegrityError, UsageError
from sdkpack.tree.channel import indexed_hashes, packages_in, subdirs_of, verify_channel
from sdkpack.tree.packages import DEGRADED_MARK, FALLBACK_MARK, open_part, read_info, verify_package
from sdkpack.tree.repodata import INDEX_NAME
from sdkpack.tree.verify import Verdict

_PLAIN_NAME = re.compile(r"[\w-]+/\w[\w.+!-]*\.conda", re.ASCII)


def is_channel(folder: Path) -> bool:
    return (folder / "noarch" / INDEX_NAME).is_file()


def is_conda_package(path: Path) -> bool:
    head = read_head(path, 64)
    starts_like_one = head[:2] == b"PK" and head[30:43] == b"metadata.json"
    return starts_like_one or path.suffix.lower() == ".conda"


def name_in_channel(record: Mapping[str, Any], origin: object) -> str:
    subdir, name, version, build = (record.get(f) for f in ("subdir", "name", "version", "build"))
    path = f"{subdir}/{name}-{version}-{build}.conda"
    if not subdir or not _PLAIN_NAME.fullmatch(path):
        raise IntegrityError(f"{origin} has an impossible name or subdir: {path!r}", NOTHING_SENT)
    return path


class PackageReader(ArtifactReader):
    kind = "conda package"

    def __init__(self, path: Path, indexed_sha256: str | None = None) -> None:
        super().__init__(path)
        self._indexed_sha256 = indexed_sha256

    def inspect(self) -> Inspection:
        record = read_info(self.path, "index.json")
        fields = ("name", "version", "build", "subdir", "license")
        facts = {field: str(record.get(field)) for field in fields}
        facts["depends"] = ", ".join(record.get("depends", ())) or "none"
        with open_part(self.path, "pkg", self.path) as archive:
            items = [
                Item(member.name, "link" if member.issym() else "file", member.size)
                for member in archive
                if not member.isdir()
            ]
        return Inspection(self.path, "conda", facts, items)

    def verify(self) -> Verdict:
        return verify_package(self.path)

    def uploads(self, options: UploadOptions) -> Uploads:
        record = read_info(self.path, "index.json")
        upload = file_upload(self.path, name_in_channel(record, self.path), record)
        if self._indexed_sha256 is None:
            self._require_sound()
        elif self._indexed_sha256 != upload.sha256:
            raise IntegrityError(
                f"{self.path} is altered: its channel's index has another hash", NOTHING_SENT
            )
        return Uploads([upload], [upload.filename] if self._is_fallback(record) else [])

    def _is_fallback(self, record: Mapping[str, Any]) -> bool:
        marks = dict(record)
        # conda-build keeps a recipe's own keys only here. Others' packages may lack the file.
        with suppress(IntegrityError, TypeError, ValueError):
            marks.update(read_info(self.path, "about.json").get("extra", {}))
        return bool(marks.get(DEGRADED_MARK) or marks.get(FALLBACK_MARK))


class ChannelReader(ArtifactReader):
    kind = "channel"

    def _packages(self) -> list[Path]:
        return [path for folder in subdirs_of(self.path) for path in packages_in(folder)]

    def inspect(self) -> Inspection:
        facts = {"subdirs": ", ".join(folder.name for folder in subdirs_of(self.path))}
        items = [
            Item(path.relative_to(self.path).as_posix(), "file", path.stat().st_size)
            for path in self._packages()
        ]
        return Inspection(self.path, self.kind, facts, items)

    def verify(self) -> Verdict:
        return verify_channel(self.path)

    def uploads(self, options: UploadOptions) -> Uploads:
        paths = self._packages()
        if not paths:
            raise UsageError(
                f"{self.path} holds no conda packages", "Name a channel, such as dist."
            )
        listed = {
            folder / name: sha256
            for folder in subdirs_of(self.path)
            for name, sha256 in indexed_hashes(folder).items()
            if name.endswith(".conda")
        }
        if lost := sorted(path.name for path in listed.keys() - set(paths)):
            raise IntegrityError(
                f"{self.path} lists {some(lost)}, but lacks the file", NOTHING_SENT
            )
        found = in_parallel(
            lambda path: PackageReader(path, listed.get(path)).uploads(options), paths
        )
        return Uploads(
            files=[upload for package in found for upload in package.files],
            fallbacks=[name for package in found for name in package.fallbacks],
        )
