"""A bundle of a later release is installed by its own installer, if a required signer vouches.

A prefix keeps its `sdkctl` for years, and cannot know what later bundles will need.
"""

import os
from argparse import Namespace
from pathlib import Path

from sdkpack import __version__
from sdkpack.base.versions import release_key
from sdkpack.installer.prefix import Prefix
from sdkpack.installer.signatures import check_required_signers, read_signers
from sdkpack.installer.volumes import HEADER_BYTES, header_variables


def hand_over_if_newer(options: Namespace) -> None:
    """Becomes the file's own installer, or returns if the job is ours."""
    file = Path(options.file)
    prefix = Prefix(options.prefix)
    if not file.is_file() or not (prefix.signers.exists() or options.require_signer):
        return
    with file.open("rb", buffering=0) as stream:
        script = stream.read(HEADER_BYTES)
        if not _is_newer_bundle(script):
            return
        added = read_signers(Path(options.require_signer)) if options.require_signer else None
        check_required_signers(file, stream, prefix.signers, added)
    # The script that was checked runs, even if the file is swapped now. It checks the rest.
    command = ["sh", "-c", script.decode(), str(file.absolute()), *_arguments(options)]
    os.execv("/bin/sh", command)


def _is_newer_bundle(script: bytes) -> bool:
    variables = header_variables(script)
    is_newer = release_key(variables.get("release", "")) > release_key(__version__)
    return is_newer and variables.get("kind") == "bundle"


def _arguments(options: Namespace) -> list[str]:
    arguments = [f"--prefix={options.prefix}"]
    arguments += [f"--components={names}" for names in options.components]
    arguments += [f"--volumes={folder}" for folder in options.volumes]
    if options.require_signer:
        arguments.append(f"--require-signer={options.require_signer}")
    for flag in ("allow-older", "dry-run", "json", "debug"):
        if getattr(options, flag.replace("-", "_")):
            arguments.append(f"--{flag}")
    return arguments
