"""This host: its platform, its glibc and the libraries that its loader finds."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

LIBRARY_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib", "/lib/{}", "/usr/lib/{}")


def host_platform() -> str:
    name = f"{'win' if sys.platform == 'win32' else sys.platform}-{platform.machine().lower()}"
    return {"linux-x86_64": "linux-64", "win-amd64": "win-64"}.get(name, name)


def glibc_version() -> str:
    with suppress(ValueError, OSError, AttributeError):
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc ")
    return ""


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
