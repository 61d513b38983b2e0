"""bundle output: the channel's own packages, behind a script and a runtime that install them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack import __version__
from sdkpack.installer.bundle import MANIFEST_MEMBER, Index
from sdkpack.installer.manifest import LICENSE_FOLDER
from sdkpack.installer.packages import read_info, read_licenses
from sdkpack.model import Manifest, Plan, zstd
from sdkpack.stages.emit.emitter import Job, Staged, stage_file
from sdkpack.stages.emit.runtime import installer_part
from sdkpack.stages.emit.sbom import sbom
from sdkpack.stages.emit.volume_writer import Piece, index_rows, signatures, write_volumes


@dataclass(frozen=True)
class Runtime:
    packages: Sequence[tuple[Path, str]]  # each with its sha256
    python_part: bytes


def manifest_piece(content: bytes) -> Piece:
    return Piece.of(MANIFEST_MEMBER, zstd.compress(content, 9))


def make_bundle(
    job: Job, manifest: Manifest, packages: Sequence[Staged], runtime: Runtime, plan: Plan
) -> list[Staged]:
    """The volumes, and a copy of the manifest, which is all that a later patch needs."""
    lock, content = job.lock, manifest.to_bytes()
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
        Piece.of(f"{lock.stem}.lock.json", lock.to_bytes()),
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
    index = Index(
        sdkpack=__version__,
        build_number=lock.build_number,
        members=index_rows(members),
        packages={
            part.name: by_name[part.package].artifact.path.as_posix()
            for part in manifest.components
        },
    )
    version = next(index["version"] for index, _ in theirs if index["name"] == "python")
    packed = Piece.of("runtime", runtime.python_part + installer_part(version))
    volumes = write_volumes(lock.stem, manifest, packed, index, members, job.work, plan.split)
    volumes += signatures(volumes, plan.sign) if plan.sign else []
    (draft := job.work / "manifest.part").write_bytes(content)
    return [*volumes, stage_file(draft, "manifest", f"{lock.stem}.manifest.json")]
