"""Which files were audited and who signed them. Everything here has been checked, or says not."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from sdkpack.artifacts.windows import WindowsBundleReader
from sdkpack.audit.subjects import Subject
from sdkpack.base.errors import IntegrityError, some
from sdkpack.base.files import hash_file
from sdkpack.base.text import last_line
from sdkpack.base.threads import in_parallel
from sdkpack.installer.signatures import NAMESPACE, signer_of


@dataclass(frozen=True)
class AuditedFile:
    name: str
    size: int
    sha256: str
    signer: str | None  # the fingerprint of the key in the signature beside it
    signature_matches: bool | None  # None if there is none, or nothing to check it with


@dataclass(frozen=True)
class Provenance:
    files: list[AuditedFile]  # none for a folder
    integrity: str
    signer: str  # in words


def signature_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.sig")


def checked_provenance(subject: Subject) -> Provenance:
    """Refuses what is altered, because papers must describe the files that travel with them."""
    artifact = subject.artifact
    volumes = artifact.volume_paths()
    readers = [artifact]
    if isinstance(artifact, WindowsBundleReader):
        readers = [WindowsBundleReader(path) for path in volumes]
    if problems := [problem for reader in readers for problem in reader.verify().problems]:
        raise IntegrityError(
            f"{artifact.path} is altered: {some(problem.path for problem in problems)}",
            "`sdkpack verify` says more. Nothing was exported.",
        )
    files = list(in_parallel(_audited, volumes))
    if subject.inventory.kind in ("lock", "manifest"):
        integrity = (
            f"A {subject.inventory.kind} holds none of the build's files, so none was checked."
        )
    else:
        integrity = f"All of the {subject.inventory.kind} was checked against its own hashes."
    return Provenance(files, integrity, _signer_in_words(subject, files))


def _audited(path: Path) -> AuditedFile:
    signature = signature_of(path)
    signer = signer_of(signature) if signature.is_file() else None
    matches = _matches(path, signature) if signer else None
    return AuditedFile(path.name, path.stat().st_size, hash_file(path), signer, matches)


def _matches(path: Path, signature: Path) -> bool | None:
    """That the signature's own key made it for these bytes, whoever has that key."""
    program = shutil.which("ssh-keygen")
    if program is None:
        return None
    command = [program, "-Y", "check-novalidate", "-n", NAMESPACE, "-s", str(signature.absolute())]
    with path.open("rb") as stream:
        done = subprocess.run(command, stdin=stream, capture_output=True)
    if done.returncode:
        raise IntegrityError(
            f"{signature} is not a good signature of {path.name}; ssh-keygen says: "
            + last_line(done.stderr.decode(errors="replace")),
            "Copy both again, or remove a signature that is out of date. Nothing was exported.",
        )
    return True


def _signer_in_words(subject: Subject, files: list[AuditedFile]) -> str:
    if (prefix := subject.prefix) and prefix.current:
        if signer := prefix.signers.get(prefix.current.number):
            return (
                f"{signer}, by the prefix's record. "
                "The install checked the signature against the allowed keys."
            )
        return "Not known: the prefix has no record of a checked signature for this generation."
    signers = list(dict.fromkeys(file.signer for file in files if file.signer))
    if not signers:
        return "None: no signature lies beside it."
    text = " and ".join(signers)
    if all(file.signature_matches for file in files if file.signer):
        text += ". The signature matches the file. "
        text += "Whether the key is one that you trust was not checked."
    else:
        text += " is named by the signature, which was NOT checked, as ssh-keygen is not on PATH."
    if unsigned := [file.name for file in files if not file.signer]:
        text += f" NOT signed: {some(unsigned)}."
    return text
