"""bundle output: the tree's files, behind a script and a runtime that install them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from sdkpack import __version__
from sdkpack.base.streams import Chunk
from sdkpack.installer.bundle import MANIFEST_MEMBER, BundleIndex
from sdkpack.model import Entry, Manifest, Plan, Write, chunk_index, zstd
from sdkpack.model.emitters import Emitter, Job, Staged, stage_file
from sdkpack.stages.emit.bundle.packer import Packer
from sdkpack.stages.emit.bundle.runtime import packed_runtime
from sdkpack.stages.emit.bundle.sbom import DescribedPackage, sbom
from sdkpack.stages.emit.bundle.volumes import Piece, index_rows, signatures, write_volumes
from sdkpack.stages.emit.bundle.windows import make_windows_bundle
from sdkpack.stages.emit.compressors import ZSTD_LEVELS, Zstd
from sdkpack.stages.emit.conda.contents import license_name
from sdkpack.tree.manifest import LICENSE_FOLDER
from sdkpack.tree.packages import read_info, read_licenses

Licenses = Mapping[str, Mapping[str, bytes]]  # by owner, then by name
# Half as many bytes are left to compress, which pays for a higher level.
_COMPACT_LEVELS = ZSTD_LEVELS | {"balanced": 3}


class BundleEmitter(Emitter):
    """Carries another format's files as they are: compress once."""

    @classmethod
    def for_plan(cls, plan: Plan) -> type[Emitter]:
        return CompactBundleEmitter if plan.compact else cls

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        return ("zip",) if plan.lock.for_windows else ("conda",)

    def finish(self, manifest: Manifest) -> list[Staged]:
        job = self.job
        content = manifest.to_bytes()
        if not job.runtime:
            volumes = make_windows_bundle(job, manifest, job.staged["zip"][0])
            return _with_sidecars(job, volumes, content)
        packages = job.staged["conda"]
        ours = [(read_info(item.draft, "index.json"), item) for item in packages]
        by_name = {index["name"]: item for index, item in ours}
        by_component = {part.name: by_name[part.package] for part in manifest.components}
        papers = _papers(
            job,
            manifest,
            content,
            licenses={name: read_licenses(item.draft) for name, item in by_component.items()},
            packages={index["name"]: (index, item.artifact.sha256) for index, item in ours},
        )
        cargo = [
            Piece(p.artifact.path.as_posix(), p.draft, p.artifact.size, p.artifact.sha256)
            for p in packages
        ]
        members = {name: item.artifact.path.as_posix() for name, item in by_component.items()}
        return _with_sidecars(job, _volumes(job, manifest, papers + cargo, members), content)


class CompactBundleEmitter(Emitter):
    """Stores each chunk of the files once."""

    least_size = 0.1

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        compression = job.lock.compression
        compressor = Zstd(compression, job.jobs, checksum=False, level=_COMPACT_LEVELS[compression])
        self._packer = Packer(job.work, compressor, job.cleanup)
        self._licenses: dict[str, dict[str, bytes]] = {}

    @contextmanager
    def file(self, entry: Entry) -> Iterator[Write]:
        with self._packer.file(entry) as write:
            if (name := license_name(entry)) is None:
                yield write
                return
            chunks: list[Chunk] = []
            yield chunks.append
            write(text := b"".join(chunks))
            self._licenses.setdefault(entry.component, {})[name] = text

    def finish(self, manifest: Manifest) -> list[Staged]:
        job = self.job
        cargo = self._packer.finish(manifest)
        content = manifest.to_bytes()
        papers = _papers(job, manifest, content, self._licenses, packages={})
        volumes = _volumes(job, manifest, papers + cargo, packages={})
        draft = job.work / "chunks.part"
        rows = self._packer.chunk_rows(manifest)
        chunk_index.write_chunk_index(draft, hashlib.sha256(content).hexdigest(), rows)
        index = stage_file(draft, "chunks", job.lock.stem + chunk_index.SUFFIX)
        return [*_with_sidecars(job, volumes, content), index]


def manifest_piece(content: bytes) -> Piece:
    return Piece.of(MANIFEST_MEMBER, zstd.compress(content, 9))


def _papers(
    job: Job,
    manifest: Manifest,
    manifest_bytes: bytes,
    licenses: Licenses,
    packages: Mapping[str, DescribedPackage],
) -> list[Piece]:
    """The manifest, the lock, the SBOM and the licences."""
    assert job.runtime
    lock = job.lock
    owners = dict(licenses)
    runtime = []
    for path, sha256 in job.runtime.packages:
        index = read_info(path, "index.json")
        runtime.append((index, sha256))
        owners[f"runtime/{index['name']}"] = read_licenses(path)
    return [
        manifest_piece(manifest_bytes),
        Piece.of(lock.filename, lock.to_bytes()),
        Piece.of("sbom.cdx.json", sbom(lock, manifest, packages, runtime)),
        *(
            Piece.of(f"{LICENSE_FOLDER}/{owner}/{name}", text)
            for owner, texts in owners.items()
            for name, text in texts.items()
        ),
    ]


def _volumes(
    job: Job, manifest: Manifest, members: Sequence[Piece], packages: dict[str, str]
) -> list[Staged]:
    assert job.runtime
    index = BundleIndex(
        sdkpack=__version__,
        build_number=job.lock.build_number,
        members=index_rows(members),
        packages=packages,
    )
    return write_volumes(
        job.lock.stem,
        manifest,
        runtime=Piece.of("runtime", packed_runtime(job.runtime)),
        index=index,
        members=members,
        work=job.work,
        split=job.plan.split,
    )


def _with_sidecars(job: Job, volumes: list[Staged], manifest_bytes: bytes) -> list[Staged]:
    signed = signatures(volumes, job.plan.sign) if job.plan.sign else []
    # The manifest is all that a later patch needs.
    draft = job.work / "manifest.part"
    draft.write_bytes(manifest_bytes)
    return [*volumes, *signed, stage_file(draft, "manifest", f"{job.lock.stem}.manifest.json")]
