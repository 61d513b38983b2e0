"""An empty noarch package, for servers that make a noarch index only when they have one."""

import io
import tarfile
import zipfile

from sdkpack.base.streams import sha256_and_md5
from sdkpack.base.text import dump_json
from sdkpack.model import Upload, zstd

_RECORD = {"name": "sdkpack-channel-marker", "version": "1", "build": "0", "build_number": 0}
_STEM = "{name}-{version}-{build}".format(**_RECORD)


def _tar(files: dict[str, object]) -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as archive:
        for name, document in files.items():
            info = tarfile.TarInfo(name)
            content = dump_json(document)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return zstd.compress(plain.getvalue())


def marker_package() -> Upload:
    record = _RECORD | {"depends": [], "noarch": "generic", "subdir": "noarch"}
    info = {"info/index.json": record, "info/paths.json": {"paths": [], "paths_version": 1}}
    members = {
        "metadata.json": dump_json({"conda_pkg_format_version": 2}),
        f"pkg-{_STEM}.tar.zst": _tar({}),
        f"info-{_STEM}.tar.zst": _tar({**info}),
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    content = packed.getvalue()
    sha256, md5 = sha256_and_md5([content])
    return Upload(
        f"noarch/{_STEM}.conda", len(content), sha256, md5, lambda: iter([content]), record
    )
