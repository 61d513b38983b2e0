"""Keeping the packages whose inputs have not changed, and not reading those inputs.

The keys here only predict. A kept package's trace decides, so a wrong guess costs only time.
"""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from sdkpack.base.files import hash_file
from sdkpack.base.threads import in_parallel
from sdkpack.model import Blob, Component, Plan, Staged
from sdkpack.model.emitters import PreviousPackage
from sdkpack.model.layout import BASE
from sdkpack.model.patterns import matches
from sdkpack.stages import emit
from sdkpack.stages.emit.conda.emitter import CondaEmitter
from sdkpack.stages.layout.inputs import InputListing
from sdkpack.stages.layout.router import Router
from sdkpack.store import memos
from sdkpack.store.cache import Cache


class Earlier:
    """What earlier builds into one folder have left."""

    def __init__(self, plan: Plan, out: Path, cache: Cache) -> None:
        self._lock, self._out, self._cache = plan.lock, out, cache
        kinds = emit.emitters_for(plan)
        applies = kinds.get("conda") is CondaEmitter and "conda" in plan.formats
        blobs = self._lock.blobs if applies and not self._lock.repack else ()
        self._offered = {blob.input: Router(self._lock, blob.input).components for blob in blobs}
        self._identities = {blob.input: self._identity(blob) for blob in blobs}
        self._keys = {c.package: key for c in self._lock.components if (key := self._key(c))}
        # Other formats, inner installers and Windows' names need every file's content.
        self._may_skip = not (self._lock.layout.assembly or self._lock.for_windows) and all(
            kind is CondaEmitter or not kind.takes_entries() for kind in kinds.values()
        )

    def packages(self) -> dict[str, PreviousPackage]:
        found = in_parallel(self._kept, self._keys.values())
        return {name: kept for name, kept in zip(self._keys, found, strict=True) if kept}

    def readings(self, kept: Mapping[str, PreviousPackage]) -> dict[str, InputListing]:
        """Of the inputs whose packages are all kept."""
        safe = {component.name for component in self._lock.components if component.package in kept}
        found = {}
        for name in self._identities if self._may_skip and kept else ():
            with suppress(msgspec.DecodeError):
                found[name] = msgspec.json.decode(
                    self._read(self._reading_key(name)), type=InputListing
                )
        return {name: item for name, item in found.items() if item.unread_components <= safe}

    def remember(self, staged: Sequence[Staged], readings: Mapping[str, InputListing]) -> None:
        for item in staged:
            artifact = item.artifact
            if item.trace and (key := self._keys.get(artifact.path.name.rsplit("-", 2)[0])):
                self._write(key, (artifact.path.as_posix(), artifact.sha256, item.trace))
        for name in self._identities if self._may_skip else ():
            if name in readings:
                self._write(self._reading_key(name), readings[name])

    def _identity(self, blob: Blob) -> str:
        """The input, and the rules that bear on it."""
        layout = self._lock.layout
        own = msgspec.structs.replace(
            layout,
            rules=tuple(rule for rule in layout.rules if matches(blob.input, (rule.input,))),
            evidence=tuple(e for e in layout.evidence if matches(blob.input, (e.input,))),
        )
        facts = (memos.code_fingerprint(), self._lock.platform, blob.sha256, blob.filename, own)
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()

    def _key(self, component: Component) -> str:
        lock, names = self._lock, self._identities
        inputs = [names[name] for name in names if component.name in self._offered[name]]
        if not inputs or component.name == BASE:
            return ""
        settings = (lock.compression, lock.zstd, lock.build_number, lock.flavour)
        own = msgspec.structs.replace(component, reason="", essential=False)
        return f"package {self._out} {settings} {own} {inputs}"

    def _reading_key(self, name: str) -> str:
        chosen = (c for c in self._lock.components if c.name in self._offered[name])
        return f"reading {self._identities[name]} {[(c.name, c.development) for c in chosen]}"

    def _kept(self, key: str) -> PreviousPackage | None:
        with suppress(OSError, msgspec.DecodeError):
            name, sha256, trace = msgspec.json.decode(self._read(key), type=tuple[str, str, str])
            if hash_file(self._out / name) == sha256:
                return PreviousPackage(self._out / name, sha256, trace)
        return None

    def _read(self, key: str) -> bytes:
        return self._cache.read_memo(key) or b""

    def _write(self, key: str, value: object) -> None:
        if (content := msgspec.json.encode(value)) != self._read(key):
            self._cache.write_memo(key, content)
