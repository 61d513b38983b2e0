"""oci output: an image archive that is both an OCI layout and what `docker save` writes."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from sdkpack.base.text import dump_json
from sdkpack.images import archive
from sdkpack.images.archive import ARCHITECTURES, Image, Span
from sdkpack.model import (
    Chunk,
    Emitter,
    Entry,
    Job,
    Manifest,
    Plan,
    Staged,
    UsageError,
    Write,
    stage_file,
)
from sdkpack.stages.emit.compressors import Gzip
from sdkpack.stages.emit.tar_writer import TarWriter, TreeTar
from sdkpack.tree.activation.variables import in_image
from sdkpack.tree.manifest import MANIFEST_NAME, conda_folder

_CREATED = "2020-01-01T00:00:00Z"
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_SUFFIXES = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}


class _Layer:
    """Has a compressor of its own, so that its bytes do not depend on the other components."""

    def __init__(self, job: Job, name: str, pool: ThreadPoolExecutor) -> None:
        self._path = job.work / f"{name}.layer"
        self._stream = job.cleanup.enter_context(self._path.open("xb"))
        self._compressor = Gzip(job.lock.compression, job.jobs, pool)
        self._plain = hashlib.sha256()
        self._packed = hashlib.sha256()
        self.tar = TreeTar(self._take, conda_folder(job.lock.sdk))

    def _take(self, chunk: Chunk) -> None:
        self._plain.update(chunk)
        self._compressor.write(self._keep, chunk)

    def _keep(self, chunk: Chunk) -> None:
        self._packed.update(chunk)
        self._stream.write(chunk)

    def close(self) -> tuple[str, str, Span]:
        """The hashes of its plain and its packed bytes, and the latter."""
        self.tar.end()
        self._compressor.flush()
        self._stream.close()
        whole = Span(self._path, 0, self._path.stat().st_size)
        return self._plain.hexdigest(), self._packed.hexdigest(), whole


class OciEmitter(Emitter):
    least_size, usual_size = 0.6, 2.0  # the layers, and the archive of them

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        if plan.lock.for_windows:
            raise UsageError("images are for Linux only", "Leave out --format oci.")
        return ()

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._architecture = ARCHITECTURES[job.lock.platform]
        self._base = self._read_base(job.plan.base_image) if job.plan.base_image else None
        self._pool = job.cleanup.enter_context(ThreadPoolExecutor(job.jobs))
        self._layers: dict[str, _Layer] = {}

    def _read_base(self, path: Path) -> Image:
        base = archive.read_image(path, self._architecture)
        if (found := base.config.get("architecture")) != self._architecture:
            raise UsageError(
                f"the base image is for {found}, not {self._architecture}",
                "Save the image of that platform.",
            )
        return base

    def _layer(self, name: str) -> _Layer:
        if name not in self._layers:
            self._layers[name] = _Layer(self.job, name, self._pool)
        return self._layers[name]

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        return self._layer(entry.component).tar.file(entry.path, entry.mode, entry.size)

    def link(self, entry: Entry) -> None:
        self._layer(entry.component).tar.link(entry.path, entry.target)

    def finish(self, manifest: Manifest) -> list[Staged]:
        self._layer(MANIFEST_NAME).tar.whole_file(MANIFEST_NAME, manifest.to_bytes())
        base = self._base
        lock = self.job.lock
        names = sorted(self._layers, key=lambda name: (name == MANIFEST_NAME, name))
        ours = {name: self._layers[name].close() for name in names}
        layers = [(sha256, base.blobs[sha256]) for sha256 in base.layers] if base else []
        layers += [(sha256, span) for _, sha256, span in ours.values()]
        config = self._config(manifest, {name: layer[0] for name, layer in ours.items()})
        stem = lock.stem + (f"-on-{self.job.plan.base_sha256[:8]}" if base else "")
        draft = self.job.work / "image.part"
        with draft.open("xb") as stream:
            tag = stem.removeprefix(f"{lock.sdk}-")
            _write(TarWriter(stream.write), f"localhost/{lock.metapackage}:{tag}", config, layers)
        return [stage_file(draft, "oci", f"{stem}.oci.tar")]

    def _config(self, manifest: Manifest, diff_ids: dict[str, str]) -> bytes:
        theirs = self._base.config if self._base else {}
        settings = theirs.get("config") or {}
        before = theirs.get("rootfs", {}).get("diff_ids", [])
        variables = {"PATH": _USUAL_PATH} | dict(
            v.partition("=")[::2] for v in settings.get("Env") or ()
        )
        labels = {
            "org.opencontainers.image.title": manifest.title,
            "org.opencontainers.image.version": manifest.version,
        }
        if manifest.degraded:
            labels[archive.DEGRADED_LABEL] = "true"
        if manifest.is_fallback:
            labels[archive.FALLBACK_LABEL] = "true"
        variables = in_image(manifest, f"/{conda_folder(manifest.sdk)}", variables)
        history = theirs.get("history") or [{} for _ in before]
        history += [{"created": _CREATED, "created_by": f"sdkpack: {name}"} for name in diff_ids]
        ours: dict[str, Any] = {
            "architecture": self._architecture,
            "os": "linux",
            "created": _CREATED,
            "config": settings
            | {
                "Env": [f"{name}={value}" for name, value in sorted(variables.items())],
                "Labels": (settings.get("Labels") or {}) | labels,
            },
            "rootfs": {
                "type": "layers",
                "diff_ids": before + [f"sha256:{d}" for d in diff_ids.values()],
            },
            "history": history,
        }
        return dump_json(theirs | ours)


def _described(media_type: str, sha256: str, size: int) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": f"sha256:{sha256}", "size": size}


def _write(tar: TarWriter, name: str, config: bytes, layers: list[tuple[str, Span]]) -> None:
    def add(media_type: str, content: bytes) -> dict[str, Any]:
        sha256 = hashlib.sha256(content).hexdigest()
        tar.whole_file(f"blobs/sha256/{sha256}", content)
        return _described(media_type, sha256, len(content))

    tar.whole_file("oci-layout", dump_json({"imageLayoutVersion": "1.0.0"}))
    for folder in ("blobs", "blobs/sha256"):
        tar.folder(folder)
    for sha256, span in dict(layers).items():
        with tar.file(f"blobs/sha256/{sha256}", 0o644, span.size) as write:
            for chunk in span.read():
                write(chunk)
    described = [
        _described(archive.LAYER_TYPE + _SUFFIXES.get(next(span.read())[:2], ""), sha256, span.size)
        for sha256, span in layers
    ]
    own = add(archive.CONFIG_TYPE, config)
    parts = {"config": own, "layers": described}
    kind = {"schemaVersion": 2, "mediaType": archive.MANIFEST_TYPE}
    entry = add(archive.MANIFEST_TYPE, dump_json(kind | parts))
    entry["annotations"] = {archive.NAME_ANNOTATION: name, "io.containerd.image.name": name}
    index = kind | {"mediaType": archive.INDEX_TYPE, "manifests": [entry]}
    tar.whole_file("index.json", dump_json(index))
    first, *rest = (f"blobs/{d['digest'].replace(':', '/')}" for d in (own, *described))
    tar.whole_file(
        "manifest.json", dump_json([{"Config": first, "RepoTags": [name], "Layers": rest}])
    )
    tar.end()
