"""One `.conda` file, written as its files stream past."""

import dataclasses
import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from sdkpack.base.streams import read_span, sha256_and_md5
from sdkpack.base.text import dump_json
from sdkpack.model import Artifact, Job, Staged, Write, stage_file, zstd
from sdkpack.model.emitters import ChangedError
from sdkpack.stages.emit.conda.contents import Metadata, Package
from sdkpack.stages.emit.conda.zstd_frames import Frame, SharedCompressor
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.stages.emit.zip_writer import ZipWriter
from sdkpack.tree.channel import CHANNEL_FOLDER

# Solvers break ties by the newest. sdkpack 0.1, whose packages pixi cannot read, dated them 2020.
_FIRST_TIMESTAMP_S = int(datetime(2021, 1, 1, tzinfo=UTC).timestamp())


class TracedPackage(Package):
    """Hashes all that decides a package's bytes, without touching the files' content."""

    def __init__(self, job: Job, compressor: SharedCompressor, name: str, version: str) -> None:
        super().__init__(job, name, version)
        self._compressor = compressor
        self._trace = hashlib.sha256()

    def note(self, *facts: object) -> None:
        if is_new_turn := self._compressor.turn_to(self.name):
            self.begin_turn()
        self._trace.update(ascii((is_new_turn, facts)).encode())

    def begin_turn(self) -> None:
        """Other packages have had the compressor since this one's last member."""

    def seal(self, metadata: Metadata) -> bytes:
        """Returns paths.json."""
        paths = sorted(self.paths, key=attrgetter("path"))
        listing = msgspec.json.encode({"paths": paths, "paths_version": 1})
        self._trace.update(listing)
        self.note(metadata)
        self.paths = []
        return listing

    @abstractmethod
    def stage(self) -> Staged: ...

    @property
    def place(self) -> str:
        return f"{CHANNEL_FOLDER}/{self.job.lock.platform}/{self.stem}.conda"


class ReusedPackage(TracedPackage):
    """An earlier build's file, if the same goes in."""

    def file(self, path: str, mode: int, size: int) -> AbstractContextManager[Write]:
        self.note(path, mode, size)
        return nullcontext(lambda _: None)

    def link(self, path: str, target: str) -> None:
        self.note(path, target)

    def close(self, metadata: Metadata) -> None:
        self.seal(metadata)
        kept = self.job.kept[self.name]
        if self._trace.hexdigest() != kept.trace:
            raise ChangedError(self.name)
        self.build = kept.path.stem.rpartition("-")[2]

    def stage(self) -> Staged:
        kept = self.job.kept[self.name]
        artifact = Artifact("conda", Path(self.place), kept.sha256, kept.path.stat().st_size)
        return Staged(kept.path, artifact, trace=kept.trace)


class CondaPackage(TracedPackage):
    def __init__(self, job: Job, compressor: SharedCompressor, name: str, version: str) -> None:
        super().__init__(job, compressor, name, version)
        self._draft = job.work / f"{name}.conda.part"
        self._zip = ZipWriter(job.cleanup.enter_context(self._draft.open("xb")))
        self._zip.add("metadata.json", b'{"conda_pkg_format_version": 2}')
        self._zip.begin(f"pkg-{self.stem}.tar.zst")
        self._frame = Frame(compressor, self._zip.write)
        self._tar = TarWriter(self._frame.write)

    def begin_turn(self) -> None:
        self._frame.begin_turn()

    def file(self, path: str, mode: int, size: int) -> AbstractContextManager[Write]:
        self.note(path, mode, size)
        return self._tar.file(path, mode, size)

    def link(self, path: str, target: str) -> None:
        self.note(path, target)
        self._tar.link(path, target)

    def close(self, metadata: Metadata) -> None:
        listing = self.seal(metadata)
        self._tar.end()
        self._frame.end()
        # Named by all that it holds, so one name can never stand for two contents.
        digest = hashlib.sha256(repr((self.job.lock.zstd, self._zip.written)).encode())
        self._write_info(digest.update, metadata, listing)
        self.set_build(digest.hexdigest())
        self._zip.rename(f"pkg-{self.stem}.tar.zst")
        info = bytearray()
        self._write_info(info.extend, metadata, listing)
        self._zip.add(f"info-{self.stem}.tar.zst", zstd.compress(info, 3))
        self._zip.close()

    def stage(self) -> Staged:
        sha256, md5 = sha256_and_md5(read_span(self._draft))
        staged = stage_file(self._draft, "conda", self.place, sha256)
        return dataclasses.replace(staged, trace=self._trace.hexdigest(), md5=md5)

    def _index(self, metadata: Metadata) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            "build": self.build,
            "build_number": self.job.lock.build_number,
            "subdir": self.job.lock.platform,
            "depends": sorted(metadata.depends),
            "constrains": sorted(metadata.constrains),
            "license": metadata.license,
            # A fuller package is dated a little later, so that it wins a tie.
            "timestamp": (_FIRST_TIMESTAMP_S + metadata.fullness) * 1000,
        } | dict.fromkeys(metadata.marks, True)

    def _write_info(self, write: Write, metadata: Metadata, listing: bytes) -> None:
        files: Mapping[str, bytes] = {
            "index.json": dump_json(self._index(metadata)),
            "about.json": dump_json({"license": metadata.license, "summary": metadata.summary}),
            "paths.json": listing,
            **(
                {"run_exports.json": dump_json({"weak": metadata.run_exports})}
                if metadata.run_exports
                else {}
            ),
            **{f"licenses/{name}": bytes(text) for name, text in sorted(self.licenses.items())},
        }
        tar = TarWriter(write)
        for name, content in files.items():
            tar.whole_file(f"info/{name}", content)
        tar.end()
