"""A bundle of a later release is handed to its own installer, if a required signer vouches.

A prefix keeps its `sdkctl` for years, and cannot know what later bundles will need.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from sdkpack import __version__
from sdkpack.base.versions import release_key
from sdkpack.installer.signatures import Vet
from sdkpack.installer.volumes import HEADER_BYTES, header_variables


def hand_over_if_newer(file: Path, vet: Vet, arguments: Sequence[str]) -> None:
    """Becomes the file's own installer, or returns if the job is ours."""
    if not file.is_file():
        return
    with file.open("rb", buffering=0) as stream:
        script = stream.read(HEADER_BYTES)
        if not _is_newer_bundle(script):
            return
        vet(file, stream)
    # The script that was checked runs, even if the file is swapped now. It checks the rest.
    os.execv("/bin/sh", ["sh", "-c", script.decode(), str(file.absolute()), *arguments])


def _is_newer_bundle(script: bytes) -> bool:
    """Of any kind, known here or not, that carries an installer. A patch carries none."""
    variables = header_variables(script)
    is_newer = release_key(variables.get("release", "")) > release_key(__version__)
    has_installer = variables.get("runtime_size", "0") != "0"
    return is_newer and has_installer
