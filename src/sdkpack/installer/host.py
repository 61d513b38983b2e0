"""Whether this host can take a tree."""

import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.files import nearest_existing
from sdkpack.installer.manifest import Manifest, version_key

_LIBRARY_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/lib/{}", "/usr/lib/{}")


def host_platform() -> str:
    name = f"{'win' if sys.platform == 'win32' else sys.platform}-{platform.machine().lower()}"
    return {"linux-x86_64": "linux-64", "win-amd64": "win-64"}.get(name, name)


def _glibc() -> str:
    with suppress(ValueError, OSError, AttributeError):
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    return ""


def check_host(manifest: Manifest, prefix: Path) -> None:
    if manifest.platform != host_platform():
        raise SdkpackError(
            f"this is for {manifest.platform}, but the host is {host_platform()}",
            "Build with the --platform of the host.",
        )
    neediest = max(manifest.components, key=lambda part: version_key(part.glibc))
    if version_key(_glibc()) < version_key(neediest.glibc):
        raise SdkpackError(
            f"{neediest.name} needs glibc {neediest.glibc}, but the host has {_glibc() or 'none'}",
            "Use an older SDK, or leave that component out with --components.",
        )
    if sys.platform != "win32" and os.statvfs(nearest_existing(prefix)).f_flag & getattr(
        os, "ST_NOEXEC", 0
    ):
        raise SdkpackError(
            f"{prefix} is on a file system mounted noexec, so nothing could run from it",
            "Choose another --prefix.",
        )


def host_libraries(manifest: Manifest) -> dict[str, bool]:
    """The libraries that the host must supply, and whether each seems to be there."""
    known = b""
    with suppress(OSError):
        known = Path("/etc/ld.so.cache").read_bytes()
    folders = [folder.format(f"{platform.machine()}-linux-gnu") for folder in _LIBRARY_FOLDERS]
    folders += filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    names = sorted({name for part in manifest.components for name in part.host_libraries})
    return {
        name: f"/{name}\0".encode() in known or any(os.path.exists(f"{f}/{name}") for f in folders)
        for name in names
    }
