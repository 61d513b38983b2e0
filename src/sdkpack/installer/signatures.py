"""Signatures, made and checked by OpenSSH's `ssh-keygen -Y`. FILE.sig lies beside FILE."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError
from sdkpack.base.text import decode, last_line, read_limited
from sdkpack.base.workspace import scratch_file

NAMESPACE = "sdkpack"
_KEY_TYPES = ("ssh-", "ecdsa-", "sk-")
_MAX_SIGNERS_BYTES = 1 << 20


def _ssh_keygen(
    arguments: list[str], stdin: BinaryIO | None = None
) -> subprocess.CompletedProcess[bytes]:
    program = shutil.which("ssh-keygen")
    if program is None:
        raise SdkpackError(
            "signatures need ssh-keygen, which is not on PATH", "Install OpenSSH 8.2 or newer."
        )
    # With no terminal and no helper, a key's passphrase fails instead of prompting.
    return subprocess.run(
        [program, "-Y", *arguments],
        stdin=stdin or subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
    )


def sign(path: Path, key: Path) -> bytes:
    with path.open("rb") as stream:
        done = _ssh_keygen(["sign", "-n", NAMESPACE, "-f", str(key.absolute())], stream)
    if done.returncode:
        said = last_line(done.stderr.decode(errors="replace"))
        raise UsageError(
            f"cannot sign with {key}: {said}",
            "Name a private key with no passphrase, or the public half of a key in ssh-agent.",
        )
    return done.stdout


def read_signers(path: Path) -> bytes:
    """An allowed_signers file, from one of those or from a list of public keys."""
    lines = [
        line.strip() for line in decode(read_limited(path, _MAX_SIGNERS_BYTES), path).splitlines()
    ]
    lines = [line for line in lines if line and not line.startswith("#")]
    if not lines or not all(any(w.startswith(_KEY_TYPES) for w in line.split()) for line in lines):
        raise UsageError(
            f"{path} is not a public key or an allowed_signers file", "Name the key's .pub file."
        )
    named = (
        f"{NAMESPACE} {line}" if line.split()[1].startswith("AAAA") else line for line in lines
    )
    return "".join(f"{line}\n" for line in named).encode()


def check_signature(path: Path, stream: BinaryIO, signers: Path) -> None:
    """`stream` is `path`, opened without a buffer."""
    signature = path.absolute().with_name(path.name + ".sig")
    common = ["-s", str(signature), "-f", str(signers.absolute())]
    found = _ssh_keygen(["find-principals", *common])
    hint = "Get a bundle that an allowed key has signed, with its .sig file beside it."
    if not signature.is_file():
        raise IntegrityError(f"{path} has no signature, and this prefix requires one", hint)
    if found.returncode or not found.stdout.strip():
        raise IntegrityError(f"{path} is not signed by a key that this prefix allows", hint)
    stream.seek(0)
    principal = os.fsdecode(found.stdout.splitlines()[0])
    done = _ssh_keygen(["verify", "-n", NAMESPACE, "-I", principal, *common], stream)
    if done.returncode:
        raise IntegrityError(f"{path} does not match its signature", hint)


def check_required_signers(path: Path, stream: BinaryIO, kept: Path, added: bytes | None) -> None:
    """Against a prefix's allowed_signers file `kept`, if it exists, and the `added` signers."""
    if kept.exists():
        check_signature(path, stream, kept)
    if added:
        with scratch_file(added, kept) as signers:
            check_signature(path, stream, signers)
