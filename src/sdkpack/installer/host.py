"""Whether this host can take a tree."""

import os
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import is_noexec
from sdkpack.base.host import glibc_version, host_platform, known_libraries
from sdkpack.base.versions import version_key
from sdkpack.installer.manifest import Manifest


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


def host_libraries(manifest: Manifest) -> dict[str, bool]:
    """The libraries that the host must supply, and whether each seems to be there."""
    known = known_libraries(os.environ)
    return {name: name in known for name in manifest.host_libraries}
