"""The one place where vendor code runs, and only on request: in bubblewrap, with no network."""

import os
import posixpath
import shutil
import stat
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sdkpack.base.folders import walk
from sdkpack.base.paths import clean_path
from sdkpack.base.patterns import below
from sdkpack.base.streams import read_chunks
from sdkpack.base.text import printable
from sdkpack.model import SdkpackError
from sdkpack.model.ascend import Sandbox
from sdkpack.stages.layout.ascend.contents import Leaf
from sdkpack.stages.layout.ascend.overlay import Overlay
from sdkpack.stages.layout.router import relative

TIME_LIMIT_S = 3 * 3600
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64")
_SETTINGS = ("passwd", "group", "nsswitch.conf", "os-release", "ld.so.cache", "alternatives")
_WRITABLE = ("etc", "root", "tmp", "var")
# It takes itself for root, and writes into folders that it has made read-only.
_POWERS = ("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER")


class Bubblewrap:
    def __init__(self, settings: Sandbox, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._root = folder / "installed"
        self._seen: dict[str, tuple[tuple[int, int], Leaf]] = {}
        for name in (*_WRITABLE, "installed", "var/log"):
            (folder / name).mkdir(parents=True)

    def run(self, installer: Path, arguments: Sequence[str], blank: Leaf) -> None:
        """Files that appear or change become `blank`'s."""
        command = [*self._bwrap(installer), "bash", "/installer.run", *arguments]
        with (self._folder / "output").open("w") as log:
            try:
                status = subprocess.run(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, timeout=TIME_LIMIT_S
                ).returncode
            except subprocess.TimeoutExpired:
                status = -1
            finally:
                self._open_up()
        if status:
            raise SdkpackError(
                f"the vendor's installer failed with status {status}: {self._last_error()}",
                "It may need programs that this host lacks. Or leave out --run-vendor-installer.",
            )
        earlier = self._seen
        self._seen = {}
        for path in walk(self._root):
            found = (self._root / path).lstat()
            mark = (found.st_ino, found.st_mtime_ns)
            same = path in earlier and earlier[path][0] == mark
            self._seen[path] = earlier[path] if same else (mark, blank)

    def _bwrap(self, installer: Path) -> list[str]:
        if (program := shutil.which("bwrap")) is None:
            raise SdkpackError("--run-vendor-installer needs bwrap", "Install bubblewrap.")
        above = posixpath.dirname(self._settings.root)
        beside = [str(path) for path in Path(above).glob("*") if str(path) != self._settings.root]
        options = [
            ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"),
            ("--uid", "0", "--gid", "0", "--cap-drop", "ALL", "--clearenv"),
            *(("--cap-add", power) for power in _POWERS),
            ("--setenv", "HOME", "/root", "--setenv", "USER", "root"),
            ("--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"),
            *(("--bind", str(self._folder / name), f"/{name}") for name in _WRITABLE),
            *(("--ro-bind-try", path, path) for path in _SYSTEM),
            *(("--ro-bind-try", f"/etc/{name}", f"/etc/{name}") for name in _SETTINGS),
            ("--tmpfs", above),
            *(("--ro-bind-try", path, path) for path in beside),
            ("--bind", str(self._root), self._settings.root),
            ("--ro-bind", str(installer), "/installer.run"),
            ("--dev", "/dev", "--proc", "/proc", "--remount-ro", "/proc", "--chdir", "/tmp"),
        ]
        return [program, *(word for option in options for word in option)]

    def _open_up(self) -> None:
        """So that its folders can be read, and later removed."""
        for folder, children, _ in os.walk(self._folder):
            for child in (Path(folder, name) for name in children):
                if not child.is_symlink():
                    child.chmod(stat.S_IMODE(child.stat().st_mode) | stat.S_IRWXU)

    def _last_error(self) -> str:
        logs = [self._folder / top / n for top in ("var", "root") for n in walk(self._folder / top)]
        logs = [log for log in logs if log.suffix == ".log" and stat.S_ISREG(log.lstat().st_mode)]
        lines: list[str] = []
        for log in (self._folder / "output", *sorted(logs, key=lambda p: p.stat().st_mtime_ns)):
            with suppress(OSError), log.open("rb") as stream:
                stream.seek(max(0, log.stat().st_size - (1 << 20)))
                lines += stream.read().decode(errors="replace").splitlines()
        telling = [line for line in lines if "ERROR" in line] or lines or ["it said nothing"]
        return printable(telling[-1])[:500]

    def capture(self, overlay: Overlay) -> None:
        for name, (_, blank) in sorted(self._seen.items()):
            path = self._root / name
            place = self._place(clean_path(name))
            leaf = replace(blank, member=name)
            mode = path.lstat().st_mode
            if place and stat.S_ISREG(mode):
                with path.open("rb") as stream:
                    leaf = overlay.contents.keep(replace(leaf, mode=mode), read_chunks(stream))
                overlay.put(place, leaf)
            elif place and stat.S_ISLNK(mode):
                start = posixpath.join(self._settings.root, posixpath.dirname(name))
                end = posixpath.relpath(
                    posixpath.join(start, os.readlink(path)), self._settings.root
                )
                if pointed := self._place(end):
                    overlay.put(place, replace(leaf, target=relative(pointed, place)))

    def _place(self, name: str) -> str | None:
        if not name.startswith(".."):
            for rule in self._settings.rules:
                if rest := below(name, rule.folder, rule.only):
                    return posixpath.join(rule.to, rest)
        return None
