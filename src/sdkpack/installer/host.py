"""Whether this host can take a tree."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sdkpack.installer.errors import SdkpackError
from sdkpack.installer.files import is_noexec
from sdkpack.installer.manifest import Manifest
from sdkpack.installer.versions import version_key

LIBRARY_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/lib/{}", "/usr/lib/{}")


def host_platform() -> str:
    name = f"{'win' if sys.platform == 'win32' else sys.platform}-{platform.machine().lower()}"
    return {"linux-x86_64": "linux-64", "win-amd64": "win-64"}.get(name, name)


def glibc_version() -> str:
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
    if version_key(glibc := glibc_version()) < version_key(neediest.glibc):
        raise SdkpackError(
            f"{neediest.name} needs glibc {neediest.glibc}, but the host has {glibc or 'none'}",
            "Use an older SDK, or leave that component out with --components.",
        )
    if is_noexec(prefix):
        raise SdkpackError(
            f"{prefix} is on a file system mounted noexec, so nothing could run from it",
            "Choose another --prefix.",
        )


def known_libraries(variables: Mapping[str, str]) -> dict[str, str]:
    """Where the loader would find each library, as far as can be told without running it."""
    cached = []
    with suppress(OSError):
        cache = Path("/etc/ld.so.cache").read_bytes().decode(errors="replace")
        cached = re.findall(r"/[!-~]*\.so[!-~]*(?=\0)", cache)
    usual = [folder.format(f"{platform.machine()}-linux-gnu") for folder in LIBRARY_FOLDERS]
    searched = filter(None, variables.get("LD_LIBRARY_PATH", "").split(":"))

    def inside(folders: Iterable[str]) -> list[str]:
        return [str(path) for folder in folders for path in sorted(Path(folder).glob("*.so*"))]

    paths = [*inside(searched), *cached, *inside(usual)]
    return {os.path.basename(path): path for path in reversed(paths)}


def host_libraries(manifest: Manifest) -> dict[str, bool]:
    """The libraries that the host must supply, and whether each seems to be there."""
    known = known_libraries(os.environ)
    return {name: name in known for name in manifest.host_libraries}
