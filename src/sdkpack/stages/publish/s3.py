"""S3 and its likes. Conditional writes keep racing publishers apart."""

import base64
import hashlib
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from sdkpack.base.streams import hash_chunks
from sdkpack.base.text import redact
from sdkpack.model import (
    CHUNK,
    Advance,
    ChunkReader,
    RefusedError,
    SdkpackError,
    Target,
    Upload,
    UsageError,
)
from sdkpack.plugins import import_extra
from sdkpack.stages.publish.client import login_for
from sdkpack.stages.publish.file_store import FileStore
from sdkpack.stages.publish.streams import checked
from sdkpack.tree.repodata import MAX_INDEX_BYTES, ETag

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

PART_BYTES = 16 << 20
_MAX_PARTS = 10_000
_CLASHES = ("PreconditionFailed", "ConditionalRequestConflict")
_HINT = (
    "Check the bucket, AWS_ENDPOINT_URL, and that the keys may list, read and write there. "
    "Running again is safe."
)


class _AbsentError(SdkpackError):
    pass


class S3Publisher(FileStore):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._bucket, _, prefix = target.address.partition("://")[2].partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        import_extra("boto3", "s3")
        with _translated(target.address):
            self._s3 = _connect(target)

    def _where(self, name: str) -> dict[str, Any]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}

    def stored(self, upload: Upload) -> str | None:
        with suppress(_AbsentError), _translated(self.target.address):
            found = self._s3.get_object(**self._where(upload.name))
            with found["Body"]:
                told = {name.lower(): value for name, value in found["Metadata"].items()}
                return told.get("sha256") or hash_chunks(found["Body"].iter_chunks(CHUNK))
        return None

    def put(self, upload: Upload, advance: Advance) -> None:
        where = self._where(upload.name)
        about = {"sha256": upload.sha256}
        content = ChunkReader(checked(upload, advance))
        with _translated(self.target.address):
            if upload.size <= PART_BYTES:
                body = _body(b"".join(content.rest()))
                self._s3.put_object(**where, **body, Metadata=about, IfNoneMatch="*")
                return
            where["UploadId"] = self._s3.create_multipart_upload(**where, Metadata=about)[
                "UploadId"
            ]
            try:
                parts: list[Any] = []
                while part := content.read(max(PART_BYTES, upload.size // _MAX_PARTS + 1)):
                    number = len(parts) + 1
                    done = self._s3.upload_part(**where, **_body(part), PartNumber=number)
                    parts.append({"PartNumber": number, "ETag": done["ETag"]})
                self._s3.complete_multipart_upload(
                    **where, MultipartUpload={"Parts": parts}, IfNoneMatch="*"
                )
            except BaseException:
                with suppress(Exception):
                    self._s3.abort_multipart_upload(**where)
                raise

    def read(self, name: str) -> tuple[bytes, ETag] | None:
        with suppress(_AbsentError), _translated(self.target.address):
            found = self._s3.get_object(**self._where(name))
            if found["ContentLength"] > MAX_INDEX_BYTES:
                raise SdkpackError(f"the target's {name} is over 1 GiB", "Check --to.")
            return found["Body"].read(), found["ETag"]
        return None

    def swap(self, name: str, content: bytes, version: ETag | None) -> bool:
        # MinIO lets If-Match pass for a key that does not exist.
        condition: dict[str, Any] = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        with suppress(RefusedError, _AbsentError), _translated(self.target.address):
            self._s3.put_object(**self._where(name), **_body(content), **condition)
            return True
        return False

    def remove(self, name: str) -> None:
        with _translated(self.target.address):
            self._s3.delete_object(**self._where(name))


def _body(content: bytes) -> dict[str, Any]:
    md5 = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(md5).decode()}


def _connect(target: Target) -> "S3Client":
    import boto3
    from botocore.config import Config

    settings = target.settings
    variables = os.environ
    endpoint = variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL") or ""
    login = login_for(target, "" if "AWS_ACCESS_KEY_ID" in variables else endpoint)
    if login and not login.user:
        raise UsageError(
            "S3 takes no token", "Give the access key as user and its secret as password."
        )
    named = map(variables.get, ("AWS_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"))
    ca_file = settings.ca_file or next(filter(None, named), ssl.get_default_verify_paths().cafile)
    config = Config(
        connect_timeout=settings.timeout,
        read_timeout=settings.timeout,
        retries={"mode": "standard", "total_max_attempts": settings.retries + 1},
        # Older servers refuse the newer checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    session = boto3.Session(*((login.user, login.secret) if login else ()))
    return session.client("s3", config=config, verify=str(ca_file) if ca_file else None)


@contextmanager
def _translated(address: str) -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        told = error.response.get("Error", {})
        code = told.get("Code")
        kind = RefusedError if code in (*_CLASHES, "NoSuchUpload") else SdkpackError
        message = f"{address}: {code}: {told.get('Message')}"
        raise (_AbsentError if code == "NoSuchKey" else kind)(message, _HINT) from None
    except (BotoCoreError, ValueError) as error:
        raise SdkpackError(f"cannot reach {address}: {redact(str(error))}", _HINT) from None
