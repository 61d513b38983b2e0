"""Checking a Windows bundle from any host."""

import zipfile
from pathlib import Path

from sdkpack.base.errors import IntegrityError
from sdkpack.base.streams import hash_chunks, read_chunks, read_head
from sdkpack.base.text import parse_json
from sdkpack.installer.volumes import COPY_AGAIN
from sdkpack.tree.verify import Problem, Verdict

FORMAT = 1
INDEX_NAME = "bundle.json"
_MAX_INDEX_BYTES = 1 << 20


def is_windows_bundle(path: Path) -> bool:
    head = read_head(path, 64)
    return head.startswith(b"PK") and head[30:].startswith(b"install.ps1")


def verify_windows_bundle(path: Path) -> Verdict:
    """Checks one volume: the hash of its part of the tree, and the checksums of the rest."""
    try:
        with zipfile.ZipFile(path) as volume:
            with volume.open(INDEX_NAME) as stream:
                index = parse_json(stream.read(_MAX_INDEX_BYTES), FORMAT, path)
            wanted = {part["name"]: part["sha256"] for part in index["parts"]}
            found = {
                name: hash_chunks(read_chunks(volume.open(name))) for name in volume.namelist()
            }
    except (zipfile.BadZipFile, KeyError, TypeError, EOFError, NotImplementedError) as error:
        raise IntegrityError(f"{path} is truncated or altered: {error}", COPY_AGAIN) from error
    parts = found.keys() & wanted.keys()
    problems = [Problem(name, "changed") for name in sorted(parts) if found[name] != wanted[name]]
    return Verdict(len(found), problems if parts else [Problem("tree.zip", "missing")])
