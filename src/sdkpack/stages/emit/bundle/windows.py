"""The bundle for Windows: a zip with the tree's zip, and a script that verifies and unpacks it."""

import hashlib
from pathlib import Path

from sdkpack.base.streams import hash_chunks, read_chunks
from sdkpack.base.text import dump_json
from sdkpack.installer.summary import BuildSummary
from sdkpack.installer.volumes import MAX_VOLUMES
from sdkpack.installer.windows_bundle import FORMAT, INDEX_NAME
from sdkpack.model import Job, Manifest, Staged, UsageError, stage_file
from sdkpack.stages.emit.bundle.sbom import sbom
from sdkpack.stages.emit.zip_writer import ZipWriter
from sdkpack.tree.manifest import LACKS_FACT

_ROOM_PER_PART = 200  # its row in the index
_ROOM_FOR_HEADERS = 4096


def make_windows_bundle(job: Job, manifest: Manifest, tree: Staged) -> list[Staged]:
    lock = job.lock
    total = tree.artifact.size
    script = Path(__file__).with_name("install.ps1").read_text("ascii").replace("\n", "\r\n")
    papers = {
        "install.ps1": script.encode(),
        lock.filename: lock.to_bytes(),
        "sbom.cdx.json": sbom(lock, manifest, {}, []),
    }
    lacks = manifest.facts.get(LACKS_FACT, "")
    papers_size = sum(map(len, papers.values())) + len(lacks.encode())
    count, share = _shares(total, papers_size, job.plan.split)
    parts = []
    with tree.draft.open("rb") as stream:
        for number in range(1, count + 1):
            start = stream.tell()
            sha256 = hash_chunks(read_chunks(stream, share))
            name = "tree.zip" if count == 1 else f"tree.zip.{number:03}"
            parts.append({"name": name, "size": stream.tell() - start, "sha256": sha256})
    sha256_of_manifest = hashlib.sha256(manifest.to_bytes()).hexdigest()
    papers[INDEX_NAME] = dump_json(
        {
            "format": FORMAT,
            "title": manifest.title,
            "description": str(BuildSummary.of(manifest, sha256_of_manifest, lock.build_number)),
            "sdk": lock.sdk,
            "top": f"{lock.sdk}-{lock.version}",
            "manifest_sha256": sha256_of_manifest,
            "parts": parts,
        }
        | ({"lacks": lacks} if lacks else {})
    )
    volumes = []
    with tree.draft.open("rb") as stream:
        for number, part in enumerate(parts, 1):
            draft = job.work / f"volume-{number}.part"
            with draft.open("xb") as output:
                volume = ZipWriter(output)
                for name, content in papers.items():
                    volume.add(name, content)
                volume.begin(str(part["name"]))
                for chunk in read_chunks(stream, share):
                    volume.write(chunk)
                volume.close()
            numbering = f".{number:03}-of-{count:03}" if count > 1 else ""
            volumes.append(stage_file(draft, "bundle", f"{lock.stem}.bundle{numbering}.zip"))
    return volumes


def _shares(total: int, papers: int, split: int | None) -> tuple[int, int]:
    """The number of volumes, and the bytes of the tree in each."""
    if not split:
        return 1, total
    for count in range(1, MAX_VOLUMES + 1):
        share = split - papers - _ROOM_FOR_HEADERS - count * _ROOM_PER_PART
        if count * share >= total:
            return count, share
    raise UsageError(f"that would be over {MAX_VOLUMES} volumes", "Give a larger --split.")
