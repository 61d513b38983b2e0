"""One `.conda` file, written as its files stream past."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from sdkpack.installer.text import dump_json
from sdkpack.installer.writer import EPOCH
from sdkpack.model import zstd
from sdkpack.stages.emit.compressors import Zstd
from sdkpack.stages.emit.emitter import Job
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.stages.emit.zip_writer import ZipWriter

_HASH_DIGITS = 10


@dataclass(frozen=True)
class Metadata:
    depends: list[str]
    constrains: list[str]
    license: str
    summary: str
    run_exports: list[str]
    fullness: int
    degraded: bool = False


class Package:
    def __init__(self, job: Job, compressor: Zstd, name: str, version: str) -> None:
        self.name, self.version = name, version
        self.draft = job.work / f"{name}.conda.part"
        self.paths: list[dict[str, object]] = []
        self.licenses: dict[str, bytearray] = {}
        self.build = self._build_string(job, "0" * _HASH_DIGITS)
        self._job, self._compressor = job, compressor
        self._zip = ZipWriter(job.cleanup.enter_context(self.draft.open("xb")))
        self._zip.add("metadata.json", b'{"conda_pkg_format_version": 2}')
        self._zip.begin(f"pkg-{self.stem}.tar.zst")
        self.tar = TarWriter(partial(compressor.write, self._zip.write))

    @property
    def stem(self) -> str:
        return f"{self.name}-{self.version}-{self.build}"

    def record(self, path: str, path_type: str, sha256: str, size: int) -> None:
        self.paths.append(
            {"_path": path, "path_type": path_type, "sha256": sha256, "size_in_bytes": size}
        )

    def add_file(self, path: str, content: bytes) -> None:
        self.tar.whole_file(path, content)
        self.record(path, "hardlink", hashlib.sha256(content).hexdigest(), len(content))

    def close(self, metadata: Metadata) -> None:
        self.tar.end()
        self._compressor.flush()
        # Named by all that it holds, so one name can never stand for two contents.
        digest = hashlib.sha256(repr((self._job.lock.zstd, self._zip.written)).encode())
        digest.update(self._info(metadata))
        self.build = self._build_string(self._job, digest.hexdigest()[:_HASH_DIGITS])
        self._zip.rename(f"pkg-{self.stem}.tar.zst")
        self._zip.add(f"info-{self.stem}.tar.zst", zstd.compress(self._info(metadata), 9))
        self._zip.close()

    @staticmethod
    def _build_string(job: Job, digest: str) -> str:
        return f"{job.lock.source.replace('-', '_')}_h{digest}_{job.lock.build_number}"

    def _index(self, metadata: Metadata) -> dict[str, Any]:
        return {
            "name": self.name,
            "version": self.version,
            "build": self.build,
            "build_number": self._job.lock.build_number,
            "subdir": self._job.lock.platform,
            "depends": sorted(metadata.depends),
            "constrains": sorted(metadata.constrains),
            "license": metadata.license,
            # Solvers break ties by the newest, so a fuller package is dated a little later.
            "timestamp": (EPOCH + metadata.fullness) * 1000,
        } | ({"sdkpack_degraded": True} if metadata.degraded else {})

    def _info(self, metadata: Metadata) -> bytes:
        paths = sorted(self.paths, key=lambda row: str(row["_path"]))
        files: Mapping[str, bytes] = {
            "index.json": dump_json(self._index(metadata)),
            "about.json": dump_json({"license": metadata.license, "summary": metadata.summary}),
            "paths.json": dump_json({"paths_version": 1, "paths": paths}),
            **(
                {"run_exports.json": dump_json({"weak": metadata.run_exports})}
                if metadata.run_exports
                else {}
            ),
            **{f"licenses/{name}": bytes(text) for name, text in sorted(self.licenses.items())},
        }
        archive = bytearray()
        tar = TarWriter(archive.extend)
        for name, content in files.items():
            tar.whole_file(f"info/{name}", content)
        tar.end()
        return bytes(archive)
