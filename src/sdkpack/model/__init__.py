"""The public model: the values that pass between stages, and what plugins build on."""

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError
from sdkpack.base.streams import CHUNK, Chunk, ChunkReader, read_chunks, read_span, tapped
from sdkpack.base.tar_headers import CheckedTarInfo
from sdkpack.base.threads import read_ahead
from sdkpack.base.zstd import zstd
from sdkpack.model.emitters import Emitter, Job, Staged, stage_file
from sdkpack.model.executors import Executor
from sdkpack.model.lock import Blob, Component, Lock
from sdkpack.model.members import Extractor, Member, Members, Sink, Write
from sdkpack.model.plan import Artifact, Plan, Request
from sdkpack.model.publishers import Login, Publisher, RefusedError, Target, Upload
from sdkpack.model.reporter import Advance, Reporter
from sdkpack.model.sources import Source
from sdkpack.tree.manifest import Entry, Manifest

__all__ = [
    "CHUNK",
    "Advance",
    "Artifact",
    "Blob",
    "CheckedTarInfo",
    "Chunk",
    "ChunkReader",
    "Component",
    "Emitter",
    "Entry",
    "Executor",
    "Extractor",
    "IntegrityError",
    "Job",
    "Lock",
    "Login",
    "Manifest",
    "Member",
    "Members",
    "Plan",
    "Publisher",
    "RefusedError",
    "Reporter",
    "Request",
    "SdkpackError",
    "Sink",
    "Source",
    "Staged",
    "Target",
    "Upload",
    "UsageError",
    "Write",
    "read_ahead",
    "read_chunks",
    "read_span",
    "stage_file",
    "tapped",
    "zstd",
]
