"""One `.conda` file, written as its files stream past."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from sdkpack.installer.text import dump_json
from sdkpack.installer.writer import EPOCH
from sdkpack.model import Job, Write, zstd
from sdkpack.stages.emit.compressors import Zstd
from sdkpack.stages.emit.packaging import Metadata, Package
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.stages.emit.zip_writer import ZipWriter


class CondaPackage(Package):
    def __init__(self, job: Job, compressor: Zstd, name: str, version: str) -> None:
        super().__init__(job, name, version)
        self.draft = job.work / f"{name}.conda.part"
        self._compressor = compressor
        self._zip = ZipWriter(job.cleanup.enter_context(self.draft.open("xb")))
        self._zip.add("metadata.json", b'{"conda_pkg_format_version": 2}')
        self._zip.begin(f"pkg-{self.stem}.tar.zst")
        self._tar = TarWriter(partial(compressor.write, self._zip.write))

    def file(self, path: str, mode: int, size: int) -> AbstractContextManager[Write]:
        return self._tar.file(path, mode, size)

    def link(self, path: str, target: str) -> None:
        self._tar.link(path, target)

    def close(self, metadata: Metadata) -> None:
        self._tar.end()
        self._compressor.flush()
        # Named by all that it holds, so one name can never stand for two contents.
        digest = hashlib.sha256(repr((self.job.lock.zstd, self._zip.written)).encode())
        paths = sorted(self.paths, key=itemgetter("_path"))
        listing = msgspec.json.encode({"paths": paths, "paths_version": 1})
        digest.update(self._info(metadata, listing))
        self.set_build(digest.hexdigest())
        self._zip.rename(f"pkg-{self.stem}.tar.zst")
        self._zip.add(f"info-{self.stem}.tar.zst", zstd.compress(self._info(metadata, listing), 3))
        self._zip.close()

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
            # Solvers break ties by the newest, so a fuller package is dated a little later.
            "timestamp": (EPOCH + metadata.fullness) * 1000,
        } | ({"sdkpack_degraded": True} if metadata.degraded else {})

    def _info(self, metadata: Metadata, listing: bytes) -> bytes:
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
        archive = bytearray()
        tar = TarWriter(archive.extend)
        for name, content in files.items():
            tar.whole_file(f"info/{name}", content)
        tar.end()
        return bytes(archive)
