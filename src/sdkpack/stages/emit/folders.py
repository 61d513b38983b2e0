"""folders output: a repack's targets as plain folders, which may also hold other files."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from sdkpack.base.files import replace_file, set_aside
from sdkpack.base.folders import ensure_folder, ensure_own_folder, sync_file, sync_folder
from sdkpack.base.paths import clean_path, folders_of, parents
from sdkpack.base.records import from_plain
from sdkpack.base.text import dump_json, parse_json, read_limited
from sdkpack.base.threads import in_parallel
from sdkpack.model import (
    Artifact,
    Emitter,
    Entry,
    Job,
    Manifest,
    Plan,
    Reporter,
    Staged,
    UsageError,
    Write,
)
from sdkpack.stages.emit.repacks import Repacker, fanned_out
from sdkpack.tree.manifest import MAX_MANIFEST_BYTES
from sdkpack.tree.verify import file_state
from sdkpack.tree.writer import TreeWriter

FORMAT = 1


def _record_name(target: str) -> str:
    return f".sdkpack-{target}.json"


class FoldersEmitter(Emitter):
    least_size = 1.0
    usual_size = 2.2

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        if not plan.folders:
            raise UsageError("the format folders goes with --cuda_path", "Use --format tree.")
        return ()

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._repacker = Repacker(job.lock)
        self._writers = {n: TreeWriter(job.work / f"folder-{n}") for n in self._repacker.targets}

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        writer = self._writers[self._repacker.target_of(entry.component).name]

        @contextmanager
        def open_file(path: str) -> Iterator[Write]:
            with writer.file(path, entry.mode, entry.size) as stream:
                yield stream.write

        return fanned_out(self._repacker.paths(entry), open_file, self.job.work)

    def finish(self, manifest: Manifest) -> list[Staged]:
        placed: dict[str, dict[str, Entry]] = {name: {} for name in self._writers}
        for entry in manifest.files:
            if entry.kind == "file":
                for path in self._repacker.paths(entry):
                    placed[self._repacker.target_of(entry.component).name][path] = entry
        for entry, path, text in self._repacker.links(manifest):
            name = self._repacker.target_of(entry.component).name
            self._writers[name].link(path, text)
            placed[name][path] = entry
        return [self._stage(name, entries) for name, entries in placed.items()]

    def _stage(self, name: str, entries: dict[str, Entry]) -> Staged:
        writer = self._writers[name]
        writer.finish()
        record = dump_json({"format": FORMAT, "files": {p: e.sha256 for p, e in entries.items()}})
        (writer.root / _record_name(name)).write_bytes(record)
        sha256 = hashlib.sha256(record).hexdigest()
        size = sum(e.size for e in entries.values())
        return Staged(
            writer.root, Artifact("tree", self.job.plan.folders[name], sha256, size), name
        )


def _recorded(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    files = parse_json(read_limited(path, MAX_MANIFEST_BYTES), FORMAT, path).get("files", {})
    try:
        files = from_plain(dict[str, str], files, "files")
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}", "Delete it and build again.") from error
    return {clean_path(name): sha256 for name, sha256 in files.items()}


def merge(draft: Path, folder: Path, target: str, reporter: Reporter) -> None:
    """Move the files in. Those that an earlier build put there go, unless someone edited them."""
    record = folder / _record_name(target)
    old = _recorded(record)
    new = _recorded(draft / record.name)
    for name in old.keys() - new.keys():
        if file_state(folder / name).sha256 == old[name]:
            with suppress(OSError):  # rmdir takes only what is empty
                (folder / name).unlink(missing_ok=True)
                for parent in parents(name):
                    (folder / parent).rmdir()
    ensure_own_folder(folder)
    for parent in sorted(folders_of(new)):
        ensure_folder(folder / parent)

    def move_in(name: str) -> None:
        path = folder / name
        # In two steps, because the folder may be on another disk.
        part = Path(shutil.move(draft / name, path.with_name(f".{path.name}.part")))
        if not part.is_symlink():
            sync_file(part)
        if name in old and path.is_file() and file_state(path).sha256 not in (old[name], new[name]):
            reporter.warn(f"{path} had been changed; it is now {set_aside(path).name}")
        part.replace(path)

    # Until all are in, the record has both what was there and what is new.
    earlier = {name: old[name] for name in old.keys() & new.keys()}
    replace_file(record, dump_json({"format": FORMAT, "files": new | earlier}))
    in_parallel(move_in, new)
    in_parallel(sync_folder, [folder / parent for parent in folders_of(new)])
    replace_file(record, (draft / record.name).read_bytes())
