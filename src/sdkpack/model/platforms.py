"""Target platforms, under conda's names."""

from sdkpack.base.errors import UsageError, suggest
from sdkpack.base.host import host_platform

PLATFORMS = ("linux-64", "linux-aarch64", "linux-ppc64le", "win-64")
ELF_MACHINES = {62: "linux-64", 183: "linux-aarch64", 21: "linux-ppc64le"}

_ALIASES = {
    "linux-x86_64": "linux-64",
    "linux-amd64": "linux-64",
    "linux-sbsa": "linux-aarch64",
    "linux-arm64": "linux-aarch64",
    "win-amd64": "win-64",
}


def platform_named(name: str | None) -> str:
    """The platform that a user means; this host's when none is named."""
    wanted = (name or host_platform()).strip().lower()
    wanted = _ALIASES.get(wanted, wanted)
    if wanted in PLATFORMS:
        return wanted
    if name:
        raise UsageError(f"unknown platform {name!r}", suggest(wanted, PLATFORMS))
    raise UsageError(f"no toolkit runs on this host ({wanted})", "Name a target with --platform.")
