"""bundle output: the channel's own packages, behind a script and a runtime that install them."""

from collections.abc import Sequence

from sdkpack import __version__
from sdkpack.installer.bundle import MANIFEST_MEMBER, BundleIndex
from sdkpack.model import Manifest, Plan, zstd
from sdkpack.model.emitters import Emitter, Job, Runtime, Staged, stage_file
from sdkpack.stages.emit.bundle.runtime import packed_runtime
from sdkpack.stages.emit.bundle.sbom import sbom
from sdkpack.stages.emit.bundle.volumes import Piece, index_rows, signatures, write_volumes
from sdkpack.stages.emit.bundle.windows import make_windows_bundle
from sdkpack.tree.manifest import LICENSE_FOLDER
from sdkpack.tree.packages import read_info, read_licenses


class BundleEmitter(Emitter):
    """Carries another format's files as they are: compress once."""

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        return ("zip",) if plan.lock.for_windows else ("conda",)

    def finish(self, manifest: Manifest) -> list[Staged]:
        job = self.job
        if job.runtime:
            volumes = _make_bundle(job, manifest, job.staged["conda"], job.runtime)
        else:
            volumes = make_windows_bundle(job, manifest, job.staged["zip"][0])
        if job.plan.sign:
            volumes += signatures(volumes, job.plan.sign)
        # The manifest is all that a later patch needs.
        draft = job.work / "manifest.part"
        draft.write_bytes(manifest.to_bytes())
        return [*volumes, stage_file(draft, "manifest", f"{job.lock.stem}.manifest.json")]


def manifest_piece(content: bytes) -> Piece:
    return Piece.of(MANIFEST_MEMBER, zstd.compress(content, 9))


def _make_bundle(
    job: Job, manifest: Manifest, packages: Sequence[Staged], runtime: Runtime
) -> list[Staged]:
    lock = job.lock
    content = manifest.to_bytes()
    ours = [(read_info(item.draft, "index.json"), item) for item in packages]
    theirs = [(read_info(path, "index.json"), sha256) for path, sha256 in runtime.packages]
    by_name = {index["name"]: item for index, item in ours}
    licensed = {part.name: by_name[part.package].draft for part in manifest.components}
    licensed |= {
        f"runtime/{i['name']}": path
        for (i, _), (path, _) in zip(theirs, runtime.packages, strict=True)
    }
    described = {index["name"]: (index, item.artifact.sha256) for index, item in ours}
    members = [
        manifest_piece(content),
        Piece.of(lock.filename, lock.to_bytes()),
        Piece.of("sbom.cdx.json", sbom(lock, manifest, described, theirs)),
        *(
            Piece.of(f"{LICENSE_FOLDER}/{owner}/{name}", text)
            for owner, path in licensed.items()
            for name, text in read_licenses(path).items()
        ),
        *(
            Piece(p.artifact.path.as_posix(), p.draft, p.artifact.size, p.artifact.sha256)
            for p in packages
        ),
    ]
    index = BundleIndex(
        sdkpack=__version__,
        build_number=lock.build_number,
        members=index_rows(members),
        packages={
            part.name: by_name[part.package].artifact.path.as_posix()
            for part in manifest.components
        },
    )
    packed = Piece.of("runtime", packed_runtime(runtime))
    return write_volumes(
        lock.stem,
        manifest,
        runtime=packed,
        index=index,
        members=members,
        work=job.work,
        split=job.plan.split,
    )
