"""Where a repack puts each file of the tree. Pure, but for `fanned_out`."""

import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sdkpack.base.paths import clean_path, follow
from sdkpack.base.patterns import below, matches
from sdkpack.model import Entry, Lock, Manifest, SdkpackError, Write, read_chunks
from sdkpack.model.repack import RepackTarget


class Repacker:
    def __init__(self, lock: Lock) -> None:
        assert lock.repack is not None
        self.targets = {target.name: target for target in lock.repack.targets}
        self._claimed = {t.companion: t for t in lock.repack.targets}
        self._from_conda = {blob.filename for blob in lock.blobs if _is_conda(blob.filename)}
        self._owners: dict[tuple[str, str], str] = {}

    def target_of(self, component: str) -> RepackTarget:
        return self._claimed.get(component) or self._claimed[None]

    def paths(self, entry: Entry) -> list[str]:
        target = self.target_of(entry.component)
        if target.conda_as_is and entry.blob in self._from_conda:
            found = [entry.member]
        else:
            found = [
                clean_path(posixpath.join(c.to, posixpath.basename(rest) if c.flatten else rest))
                for c in target.copies
                if (rest := below(entry.path, c.folder, c.only)) and not matches(rest, c.not_)
            ]
        for path in found:
            if (owner := self._owners.setdefault((target.name, path), entry.path)) != entry.path:
                raise SdkpackError(
                    f"{owner} and {entry.path} would both be {path} in {target.name}",
                    "Leave out one of them in the recipe.",
                )
        return list(dict.fromkeys(found))

    def links(self, manifest: Manifest) -> Iterator[tuple[Entry, str, str]]:
        """Each link whose end is in the same target, with its path and its text there."""
        for path in manifest.links:
            entry = manifest.by_path[path]
            end = follow(path, manifest.links) or ""
            pointed = manifest.by_path.get(end, Entry(f"{end}/.", entry.component))
            if self.target_of(pointed.component) is not self.target_of(entry.component):
                continue
            for there in self.paths(pointed)[:1]:
                for here in self.paths(entry):
                    if here != there:
                        yield entry, here, posixpath.relpath(there, posixpath.dirname(here) or ".")


def _is_conda(filename: str) -> bool:
    return filename.endswith((".conda", ".tar.bz2"))


@contextmanager
def fanned_out(
    paths: Sequence[str], open_file: Callable[[str], AbstractContextManager[Write]], scratch: Path
) -> Iterator[Write]:
    """Takes one content for any number of files, which may have to be written one at a time."""
    if not paths:
        yield lambda _: None
        return
    if len(paths) == 1:
        with open_file(paths[0]) as write:
            yield write
        return
    with tempfile.TemporaryFile(dir=scratch) as spool:
        yield spool.write
        for path in paths:
            spool.seek(0)
            with open_file(path) as write:
                for chunk in read_chunks(spool):
                    write(chunk)
