"""squashfs output: the tree as one file to mount.

mksquashfs gets the tree as a tar stream. So a build takes no inode for each file, and nothing of
the host's file system, such as an owner or an ACL, can reach the image.
"""

import errno
import os
from contextlib import AbstractContextManager

from sdkpack.base.paths import parents
from sdkpack.images.squashfs_tools import SquashfsTool, find_tool
from sdkpack.model import Chunk, Entry, Manifest, Plan, SdkpackError, UsageError, Write
from sdkpack.model.emitters import Emitter, Job, Staged, stage_file
from sdkpack.stages.emit.compressors import GZIP_LEVELS
from sdkpack.stages.emit.tar_writer import TarWriter
from sdkpack.tree.manifest import MANIFEST_NAME
from sdkpack.tree.writer import EPOCH, FOLDER_MODE

SQUASHFS = "squashfs"
_DRAFT_NAME = "tree.squashfs.part"
_MOST_THREADS = 32  # one stream feeds no more, and each thread takes memory
_FIXED_OPTIONS = (
    *("-", _DRAFT_NAME, "-tar", "-noappend", "-exit-on-error", "-quiet", "-no-progress"),
    *("-mem", "64M"),  # it would take a quarter of the host's
    *("-all-root", "-root-mode", f"{FOLDER_MODE:o}", "-no-xattrs"),
    *("-mkfs-time", str(EPOCH), "-all-time", str(EPOCH)),
    # Releases differ in these defaults, and 4.7 has races in finding holes and duplicates.
    *("-no-exports", "-no-tailends", "-no-sparse", "-no-duplicates"),
    # Every kernel and squashfuse reads gzip. RHEL 8's kernel has neither zstd nor lz4.
    *("-b", "128K", "-comp", "gzip"),
)


def find_mksquashfs() -> SquashfsTool:
    return find_tool("mksquashfs", "--format squashfs", "Or leave out that format.")


class SquashfsEmitter(Emitter):
    usual_size = 1.3  # gzip in small blocks

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        if plan.lock.for_windows:
            raise UsageError(
                "squashfs images are for Linux only, as Windows cannot mount them",
                "Leave out --format squashfs. For one file, use zip or bundle.",
            )
        find_mksquashfs()
        return ()

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._tool = find_mksquashfs()
        arguments = [
            *_FIXED_OPTIONS,
            *("-Xcompression-level", str(GZIP_LEVELS[job.lock.compression])),
            *("-processors", str(min(job.jobs, _MOST_THREADS))),
        ]
        # It runs in the work folder, so that no odd folder name is on its command line.
        process = self._tool.start_for_writing(arguments, job.work)
        self._mksquashfs = job.cleanup.enter_context(process)
        self._tar = TarWriter(self._send)
        self._folders = set[str]()

    def file(self, entry: Entry) -> AbstractContextManager[Write]:
        self._add_folders_above(entry.path)
        return self._tar.file(entry.path, entry.mode, entry.size)

    def link(self, entry: Entry) -> None:
        self._add_folders_above(entry.path)
        self._tar.link(entry.path, entry.target)

    def finish(self, manifest: Manifest) -> list[Staged]:
        self._tar.whole_file(MANIFEST_NAME, manifest.to_bytes())
        self._tar.end()
        self._mksquashfs.close_pipe()
        if why := self._mksquashfs.failure():
            raise self._error(why)
        name = f"{self.job.lock.stem}.squashfs"
        return [stage_file(self.job.work / _DRAFT_NAME, SQUASHFS, name)]

    def _add_folders_above(self, path: str) -> None:
        """mksquashfs would make them itself, with the owner of whoever runs it."""
        for folder in reversed([f for f in parents(path) if f not in self._folders]):
            self._folders.add(folder)
            self._tar.folder(folder)

    def _send(self, chunk: Chunk) -> None:
        try:
            self._mksquashfs.pipe.write(chunk)
        except BrokenPipeError:
            raise self._error(self._mksquashfs.failure() or "it stopped reading early") from None

    def _error(self, why: str) -> Exception:
        for code in (errno.ENOSPC, errno.EDQUOT):
            if os.strerror(code) in why:
                return OSError(code, os.strerror(code))  # explained as for every other format
        return SdkpackError(
            f"mksquashfs {self._tool.version} failed: {why}",
            "Check this job's limits on memory and file size (`ulimit -a`) and run again, or put "
            f"another release of squashfs-tools before {self._tool.path} on PATH.",
        )
