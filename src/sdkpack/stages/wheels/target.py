"""The host that wheels are chosen for."""

from dataclasses import dataclass

from packaging.markers import Environment
from packaging.tags import Tag, compatible_tags, cpython_tags

from sdkpack.base.paths import is_windows
from sdkpack.base.versions import version_key
from sdkpack.model import UsageError
from sdkpack.model.application import minor_version

# uv resolves for these.
GLIBCS = ("2.17", "2.28", *(f"2.{minor}" for minor in range(31, 41)))
_MACHINES = {"linux-64": "x86_64", "win-64": "AMD64"}
_OLDER_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


class NoWheelsError(UsageError):
    """The application cannot be had for this target, though it might for another."""


@dataclass(frozen=True)
class WheelTarget:
    platform: str
    python: str  # X.Y.Z
    glibc: str

    @property
    def title(self) -> str:
        title = f"Python {minor_version(self.python)} on {self.platform}"
        return title if is_windows(self.platform) else f"{title} with glibc {self.glibc}"

    @property
    def machine(self) -> str:
        return _MACHINES.get(self.platform) or self.platform.removeprefix("linux-")

    @property
    def uv_platform(self) -> str:
        if is_windows(self.platform):
            return "x86_64-pc-windows-msvc"
        if self.machine not in ("x86_64", "aarch64"):
            raise UsageError(
                f"uv cannot resolve requirements for {self.platform}",
                "Lock them on such a host, and pass the pylock.toml or uv.lock.",
            )
        glibc = max((g for g in GLIBCS if version_key(g) <= version_key(self.glibc)), default="")
        return f"{self.machine}-manylinux_{glibc.replace('.', '_')}"

    @property
    def tags(self) -> list[Tag]:
        """The best first, as pip has them on such a host."""
        version = version_key(self.python)[:2]
        interpreter = "cp{}{}".format(*version)
        platforms = self._platform_tags()
        return [
            *cpython_tags(version, [interpreter], platforms),
            *compatible_tags(version, interpreter, platforms),
        ]

    def _platform_tags(self) -> list[str]:
        if is_windows(self.platform):
            return ["win_amd64"]
        names = []
        for minor in range(version_key(self.glibc)[1], 4, -1):
            names.append(f"manylinux_2_{minor}")
            if minor in _OLDER_TAGS:
                names.append(_OLDER_TAGS[minor])
        return [f"{name}_{self.machine}" for name in (*names, "linux")]

    @property
    def markers(self) -> Environment:
        on_windows = is_windows(self.platform)
        return Environment(
            implementation_name="cpython",
            implementation_version=self.python,
            os_name="nt" if on_windows else "posix",
            platform_machine=self.machine,
            platform_python_implementation="CPython",
            platform_release="",
            platform_system="Windows" if on_windows else "Linux",
            platform_version="",
            python_full_version=self.python,
            python_version=minor_version(self.python),
            sys_platform="win32" if on_windows else "linux",
        )
