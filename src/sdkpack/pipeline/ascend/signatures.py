"""The vendor's own signature, a detached CMS beside the signed file in a zip. OpenSSL checks it."""

import shutil
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path

from sdkpack.archives import extractor_for
from sdkpack.base.errors import errors_about
from sdkpack.base.text import last_line
from sdkpack.model import IntegrityError, Lock, Reporter, SdkpackError
from sdkpack.store.cache import Cached

_SUFFIX = ".cms"
_MAX_SIGNATURE_BYTES = 1 << 20
_HINT = "Get the file again, and check that --vendor-ca is the vendor's root certificate, as PEM."


def check_vendor_signatures(
    lock: Lock, files: Mapping[str, Cached], root: Path, work: Path, reporter: Reporter
) -> None:
    for blob in lock.sdk_blobs:
        path = files[blob.input].path
        with errors_about(blob.filename):
            if (extractor := extractor_for(path)).name != "zip":
                reporter.warn(
                    f"{blob.filename} is not a signed zip, so it has no signature to check"
                )
                continue
            extractor.describe(path)
            try:
                _check(path, root, work)
            except zipfile.BadZipFile as error:
                raise IntegrityError(f"altered: {error}", _HINT) from error
        reporter.note(f"The vendor's signature of {blob.filename} is good")


def _no_store(program: str) -> list[str]:
    """OpenSSL 3 would also trust the system's store; older ones do not know the option."""
    usage = subprocess.run([program, "cms", "-help"], capture_output=True)
    return ["-no-CAstore"] if b"-no-CAstore" in usage.stdout + usage.stderr else []


def _check(path: Path, root: Path, work: Path) -> None:
    if (program := shutil.which("openssl")) is None:
        raise SdkpackError("--vendor-ca needs openssl, which is not on PATH", "Install it.")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        # Every member that could be opened must be signed, and under one name only.
        signed = [name for name in names if name.lower().endswith((".zip", ".run"))]
        if (
            not signed
            or len(set(names)) < len(names)
            or any(n + _SUFFIX not in names for n in signed)
        ):
            raise IntegrityError("it lacks the vendor's signature", _HINT)
        for name in signed:
            with archive.open(name + _SUFFIX) as signature:
                (work / "signature").write_bytes(signature.read(_MAX_SIGNATURE_BYTES))
            with archive.open(name) as content, (work / "signed").open("wb") as copy:
                shutil.copyfileobj(content, copy)
            # Like the vendor's check, this ignores dates and purpose: old releases stay valid.
            done = subprocess.run(
                [
                    *(program, "cms", "-verify", "-binary", "-inform", "DER", "-in", "signature"),
                    *("-content", "signed", "-CAfile", str(root), "-no-CApath"),
                    *_no_store(program),
                    *("-purpose", "any", "-no_check_time"),
                ],
                cwd=work,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
            (work / "signed").unlink()
            if done.returncode:
                reason = last_line(done.stderr.decode(errors="replace")).rpartition(":")[2].strip()
                raise IntegrityError(f"the vendor's signature is bad: {reason}", _HINT)
