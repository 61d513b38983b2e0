"""Signatures, made and checked by OpenSSH's `ssh-keygen -Y`. FILE.sig lies beside FILE."""

import base64
import difflib
import hashlib
import io
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sdkpack.base.errors import IntegrityError, SdkpackError, UsageError
from sdkpack.base.streams import read_head
from sdkpack.base.text import decode, last_line, printable, read_limited
from sdkpack.base.workspace import scratch_file

NAMESPACE = "sdkpack"
_KEY_TYPES = ("ssh-", "ecdsa-", "sk-")
_MAX_SIGNERS_BYTES = 1 << 20

_CERTIFICATE = b"-cert-v01@openssh.com"
# How many fields of a certificate are its public key, by the start of its type.
_KEY_FIELDS = {b"ssh-ed25519": 1, b"ssh-rsa": 2, b"ecdsa-": 2, b"sk-ssh-": 2, b"sk-ecdsa-": 3}

Vet = Callable[[Path, BinaryIO], None]  # refuses a file that is not to be trusted


@dataclass(frozen=True)
class Signer:
    fingerprint: str
    principal: str  # as the allowed_signers file names the key; empty for a bare public key

    def __str__(self) -> str:
        return printable(f"{self.principal} {self.fingerprint}")


def _program() -> str:
    program = shutil.which("ssh-keygen")
    if program is None:
        raise SdkpackError(
            "signatures need ssh-keygen, which is not on PATH", "Install OpenSSH 8.2 or newer."
        )
    return program


def _ssh_keygen(
    arguments: list[str], stdin: BinaryIO | None = None
) -> subprocess.CompletedProcess[bytes]:
    # With no terminal and no helper, a key's passphrase fails instead of prompting.
    return subprocess.run(
        [_program(), "-Y", *arguments],
        stdin=stdin or subprocess.DEVNULL,
        capture_output=True,
        start_new_session=True,
        env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},
    )


def sign(path: Path, key: Path) -> bytes:
    with path.open("rb") as stream:
        done = _ssh_keygen(["sign", "-n", NAMESPACE, "-f", str(key.absolute())], stream)
    if done.returncode and b"usage: ssh-keygen" in done.stderr:
        said = printable(done.stderr.decode(errors="replace").partition("\n")[0])
        raise SdkpackError(f"ssh-keygen cannot sign: {said}", "Install OpenSSH 8.2 or newer.")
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


def signer_of(signature: Path) -> str:
    """The fingerprint of the key that a .sig file names, as `ssh-keygen -l` writes it.

    This checks nothing: the file may name any key.
    """
    lines = decode(read_limited(signature, _MAX_SIGNERS_BYTES), signature).splitlines()
    try:
        blob = io.BytesIO(base64.b64decode("".join(x for x in lines if not x.startswith("-----"))))
        if blob.read(10) != b"SSHSIG\0\0\0\1":
            raise ValueError("it does not start as one")
        key = _plain_key(_field(blob))
    except ValueError as error:
        raise IntegrityError(
            f"{signature} is not an SSH signature: {error}", "Copy it again."
        ) from error
    return "SHA256:" + base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")


def _field(blob: BinaryIO) -> bytes:
    size = int.from_bytes(blob.read(4))
    content = blob.read(min(size, _MAX_SIGNERS_BYTES))
    if not content or len(content) != size:
        raise ValueError("it is cut short")
    return content


def _plain_key(key: bytes) -> bytes:
    """A certificate has the fingerprint of the key in it."""
    blob = io.BytesIO(key)
    kind = _field(blob)
    if not kind.endswith(_CERTIFICATE):
        return key
    _field(blob)  # the nonce
    count = next((count for start, count in _KEY_FIELDS.items() if kind.startswith(start)), 0)
    if not count:
        raise ValueError("its certificate is of an unknown type")
    name = kind.replace(_CERTIFICATE, b"@openssh.com" if kind.startswith(b"sk-") else b"")
    fields = [name, *(_field(blob) for _ in range(count))]
    return b"".join(len(field).to_bytes(4) + field for field in fields)


def check_signature(path: Path, stream: BinaryIO, signers: Path) -> Signer:
    """`stream` is `path`, opened without a buffer."""
    signature = path.absolute().with_name(path.name + ".sig")
    if signature.is_file():
        found = _signer_or_fault(signature, stream, signers)
    else:
        _program()  # without it, no signature would help
        tries = (_signer_or_fault(sig, stream, signers) for sig in _signatures_beside(signature))
        good = (result for result in tries if isinstance(result, Signer))
        found = next(good, None) or "has no signature, and one is required"
    if isinstance(found, Signer):
        return found
    raise IntegrityError(
        f"{path} {found}",
        "Get a file that an allowed key has signed, with its .sig file beside it. "
        "`sdkctl trust KEY` changes the keys that a prefix allows.",
    )


def _signatures_beside(wanted: Path) -> list[Path]:
    """Media rename files. The nearest name comes first, as each try reads the whole volume."""

    def likeness(path: Path) -> float:
        return difflib.SequenceMatcher(None, path.name.lower(), wanted.name.lower()).ratio()

    found = (path for path in wanted.parent.glob("*.[sS][iI][gG]*") if path.is_file())
    return sorted(found, key=likeness, reverse=True)


def _signer_or_fault(signature: Path, stream: BinaryIO, signers: Path) -> Signer | str:
    common = ["-s", str(signature), "-f", str(signers.absolute())]
    found = _ssh_keygen(["find-principals", *common])
    said = printable(found.stderr.decode(errors="replace").partition("\n")[0])
    if "Couldn't parse signature" in said:
        why = "its line ends became CRLF" if b"\r" in read_head(signature, 100) else "it is damaged"
        return f"has a signature that cannot be read: {why}"
    if found.returncode and b"No principal matched" not in found.stderr:
        raise SdkpackError(
            f"ssh-keygen cannot check {signature}: {said}",
            "The file may be sound. ssh-keygen must be 8.2 or newer, and the user must have an "
            "entry in the password database.",
        )
    if found.returncode or not found.stdout.strip():
        return "is not signed by a key that is allowed"
    stream.seek(0)
    principal = os.fsdecode(found.stdout.splitlines()[0])
    done = _ssh_keygen(["verify", "-n", NAMESPACE, "-I", principal, *common], stream)
    if done.returncode:
        return "does not match its signature"
    # Its last word is the key that it checked, even if the .sig file has been swapped since.
    fingerprint = last_line(done.stdout.decode(errors="replace")).rpartition(" ")[2]
    return Signer(fingerprint, "" if principal == NAMESPACE else printable(principal))


class RequiredSigners:
    """A check against a prefix's allowed_signers file, if it has one, and the `added` signers."""

    def __init__(self, kept: Path | None, added: bytes | None) -> None:
        self._kept = kept
        self._added = added
        self.signer: Signer | None = None  # of the last file that passed

    def __call__(self, path: Path, stream: BinaryIO) -> None:
        found = []
        if self._kept:
            found.append(check_signature(path, stream, self._kept))
        if self._added:
            with scratch_file(self._added, self._kept or path) as signers:
                found.append(check_signature(path, stream, signers))
        self.signer = max(found, key=lambda signer: bool(signer.principal), default=None)
