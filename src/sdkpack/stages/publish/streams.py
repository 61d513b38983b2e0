"""Upload bodies, in constant memory."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sdkpack.model import Advance, IntegrityError, Upload


def checked(upload: Upload, advance: Advance) -> Iterator[bytes]:
    """The upload's bytes. The last are held back if the file has changed since it was checked."""
    digest = hashlib.sha256()
    held = b""
    sent = 0
    try:
        for chunk in upload.read():
            digest.update(chunk)
            if held:
                yield held
            held = chunk
            sent = sent + len(chunk)
            advance(len(chunk))
        if digest.hexdigest() != upload.sha256:
            raise IntegrityError(f"{upload.filename} changed while it was read", "Run again.")
        yield held
    except GeneratorExit:
        advance(-sent)
        raise


@dataclass(frozen=True)
class Body:
    """Has a length, so that it is not sent in chunked encoding, and can be sent again."""

    upload: Upload
    advance: Advance
    before: bytes = b""
    after: bytes = b""
    content_type: str = "application/octet-stream"

    def __len__(self) -> int:
        return len(self.before) + self.upload.size + len(self.after)

    def __iter__(self) -> Iterator[bytes]:
        yield self.before
        yield from checked(self.upload, self.advance)
        yield self.after


def form(
    upload: Upload,
    advance: Advance,
    file_field: str,
    fields: Mapping[str, object],
    file_headers: Mapping[str, object] = {},
) -> Body:
    """multipart/form-data. The file is last, as S3's forms demand."""
    boundary = secrets.token_hex(16)

    def opening(name: str) -> str:
        return f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(name)}"'

    before = "".join(f"{opening(name)}\r\n\r\n{value}\r\n" for name, value in fields.items())
    before += f'{opening(file_field)}; filename="{_quoted(upload.filename)}"\r\n'
    headers = {"Content-Type": "application/octet-stream", **file_headers}
    before += "".join(f"{name}: {value}\r\n" for name, value in headers.items()) + "\r\n"
    after = f"\r\n--{boundary}--\r\n"
    content_type = f"multipart/form-data; boundary={boundary}"
    return Body(upload, advance, before.encode(), after.encode(), content_type)


def _quoted(name: str) -> str:
    return name.translate({ord('"'): "%22", ord("\r"): "%0D", ord("\n"): "%0A"})
