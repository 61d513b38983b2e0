"""What a rebuild may skip: everything, or the packages whose inputs have not changed.

One identity decides. It is the hashes of the inputs and the rules, with `builder_identity`.
"""

import functools
import hashlib
import sys
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from sdkpack import plugins
from sdkpack.base.files import hash_file
from sdkpack.base.patterns import matches
from sdkpack.base.threads import in_parallel
from sdkpack.model import Artifact, Blob, Component, Plan, Staged
from sdkpack.model.emitters import PreviousPackage
from sdkpack.model.layout import BASE
from sdkpack.model.lock import read_lock
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.task import Build, Contents, Task
from sdkpack.shipped import shipped_files
from sdkpack.stages.emit import emitters_for
from sdkpack.stages.emit.commit import index_packages
from sdkpack.stages.emit.conda.emitter import CondaEmitter
from sdkpack.stages.emit.squashfs import SQUASHFS, find_mksquashfs
from sdkpack.stages.fetch.channel_index import as_last_pinned
from sdkpack.stages.layout.input_files import InputListing
from sdkpack.stages.layout.router import Router
from sdkpack.stages.layout.self_check import report
from sdkpack.store import memos
from sdkpack.store.cache import Cache


@functools.cache
def builder_identity() -> str:
    """Changes with any file of sdkpack, any plugin's version, and the Python that runs them."""
    files = {name: hash_file(path) for name, path in shipped_files().items()}
    python = (sys.version, sys.prefix, zlib.ZLIB_RUNTIME_VERSION)
    return hashlib.sha256(ascii((files, plugins.versions(), python)).encode()).hexdigest()


def build_identity(plan: Plan, out: Path, cache: Cache) -> str:
    blobs = tuple(_as_cached(blob, cache) for blob in plan.lock.blobs)
    resolved = replace(plan, lock=msgspec.structs.replace(plan.lock, blobs=blobs))
    signers = [hash_file(path) if path else "" for path in (plan.sign, plan.vendor_ca)]
    mksquashfs = find_mksquashfs().version if SQUASHFS in plan.formats else ""
    return f"build {builder_identity()} {resolved.key} {signers} {out} {plan.folders} {mksquashfs}"


def _as_cached(blob: Blob, cache: Cache) -> Blob:
    """A blob with no pin, or with several, stands for whichever file the cache has for it now."""
    blob = as_last_pinned(blob, cache)
    file = cache.find(blob)
    return blob.settled(file.sha256, file.size) if file else blob


def is_built(plan: Plan, out: Path, cache: Cache) -> bool:
    return memos.recall(cache, build_identity(plan, out, cache)) is not None


def finished(task: Task, site: Site) -> Build | None:
    """The previous build, if it had this identity and its files are untouched."""
    memo = memos.recall(site.cache, build_identity(task.plan, task.out, site.cache))
    if memo is None:
        return None
    lock_path = Path(memo["lock"])
    files = [Artifact(**row | {"path": Path(row["path"])}) for row in memo["files"]]
    index_packages(files, task.out, site.reporter)
    lock = read_lock(lock_path)
    contents = msgspec.convert(memo["contents"], Contents)
    for warning in contents.warnings:
        site.reporter.warn(warning)
    for comparison in contents.comparisons:
        report(comparison, site.reporter)
    return Build(lock, lock_path, files, reused=True, skipped=task.skipped, contents=contents)


def remember(task: Task, done: Build, site: Site) -> None:
    """Call it once the work folder is gone, as that may lie inside an artifact."""
    identity = build_identity(replace(task.plan, lock=done.lock), task.out, site.cache)
    facts = {"lock": done.lock_path, "files": done.files, "contents": done.contents}
    memo = msgspec.to_builtins(facts, enc_hook=str)
    paths = [done.lock_path, *(file.path for file in done.files)]
    memos.remember(site.cache, identity, memo, paths, memos.fingerprint(paths))


class PreviousBuild:
    """The packages that previous builds left in one folder, and their inputs' listings.

    The keys here only predict. A kept package's trace decides, so a wrong guess costs only time.
    """

    def __init__(self, plan: Plan, out: Path, cache: Cache) -> None:
        self._lock = lock = plan.lock
        self._out = out
        self._cache = cache
        emitters = emitters_for(plan)
        makes_packages = emitters.get("conda") is CondaEmitter and "conda" in plan.formats
        blobs = lock.blobs if makes_packages and not (lock.repack or lock.application) else ()
        self._components_of = {blob.input: Router(lock, blob.input).components for blob in blobs}
        self._identities = {blob.input: self._input_identity(blob) for blob in blobs}
        self._package_keys = {}
        for component in lock.components:
            if key := self._package_key(component):
                self._package_keys[component.package] = key
        # Other formats, inner installers and Windows' names need every file's content.
        others_take_files = any(
            kind is not CondaEmitter and kind.takes_entries() for kind in emitters.values()
        )
        must_read_all = others_take_files or lock.layout.assembly or lock.for_windows
        self._skippable_inputs = [] if must_read_all else list(self._identities)

    def packages(self) -> dict[str, PreviousPackage]:
        found = in_parallel(self._package, self._package_keys.values())
        return {name: kept for name, kept in zip(self._package_keys, found, strict=True) if kept}

    def listings(self, kept: Mapping[str, PreviousPackage]) -> dict[str, InputListing]:
        """Of the inputs whose packages are all kept."""
        if not kept:
            return {}
        safe = {component.name for component in self._lock.components if component.package in kept}
        found = {}
        for name in self._skippable_inputs:
            with suppress(msgspec.DecodeError):
                memo = self._read(self._listing_key(name))
                listing = msgspec.json.decode(memo, type=InputListing)
                if listing.can_replay and listing.unread_components <= safe:
                    found[name] = listing
        return found

    def remember(self, staged: Sequence[Staged], listings: Mapping[str, InputListing]) -> None:
        for item in staged:
            artifact = item.artifact
            package = artifact.path.name.rsplit("-", 2)[0]
            if item.trace and package in self._package_keys:
                memo = (artifact.path.as_posix(), artifact.sha256, item.trace)
                self._write(self._package_keys[package], memo)
        for name in self._skippable_inputs:
            if name in listings:
                self._write(self._listing_key(name), listings[name])

    def _input_identity(self, blob: Blob) -> str:
        """The build's identity, narrowed to one input and the rules that bear on it."""
        layout = self._lock.layout
        own_rules = msgspec.structs.replace(
            layout,
            rules=tuple(rule for rule in layout.rules if matches(blob.input, (rule.input,))),
            evidence=tuple(e for e in layout.evidence if matches(blob.input, (e.input,))),
        )
        facts = (builder_identity(), self._lock.platform, blob.sha256, blob.filename, own_rules)
        return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()

    def _package_key(self, component: Component) -> str:
        inputs = [
            identity
            for name, identity in self._identities.items()
            if component.name in self._components_of[name]
        ]
        if not inputs or component.name == BASE:
            return ""
        lock = self._lock
        settings = (lock.compression, lock.zstd, lock.build_number, lock.flavour, lock.is_fallback)
        own = msgspec.structs.replace(component, reason="", essential=False)
        return f"package {self._out} {settings} {own} {inputs}"

    def _listing_key(self, name: str) -> str:
        chosen = (c for c in self._lock.components if c.name in self._components_of[name])
        return f"listing {self._identities[name]} {[(c.name, c.development) for c in chosen]}"

    def _package(self, key: str) -> PreviousPackage | None:
        with suppress(OSError, msgspec.DecodeError):
            name, sha256, trace = msgspec.json.decode(self._read(key), type=tuple[str, str, str])
            if hash_file(self._out / name) == sha256:
                return PreviousPackage(self._out / name, sha256, trace)
        return None

    def _read(self, key: str) -> bytes:
        return self._cache.read_memo(key) or b""

    def _write(self, key: str, value: object) -> None:
        content = msgspec.json.encode(value)
        if content != self._read(key):
            self._cache.write_memo(key, content)
