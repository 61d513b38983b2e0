"""Packages made by the real rpmbuild and dpkg-deb."""

import shutil
import tempfile
from pathlib import Path

from support.programs import run
from support.standins import write_folder


def make_rpm(path, files, payload="w3.zstdio"):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder, "files"), files)
        Path(folder, "a.spec").write_text(
            "Name: a\nVersion: 1\nRelease: 1\nSummary: a\nLicense: MIT\nAutoReqProv: no\n"
            f"%description\n%install\ncp -a {folder}/files/. %{{buildroot}}\n%files\n/*\n"
        )
        settings = (
            f"_topdir {folder}",
            f"_binary_payload {payload}",
            "__os_install_post %{nil}",
            "_build_id_links none",
        )
        run("rpmbuild", "-bb", *(f"--define={setting}" for setting in settings), f"{folder}/a.spec")
        return Path(shutil.copy(next(Path(folder).rglob("*.rpm")), path))


def make_deb(path, name, files, needs=(), compression="xz"):
    control = f"Package: {name}\nVersion: 1\nArchitecture: amd64\nDescription: a\n"
    control += (
        f"Depends: {', '.join(f'{need} (>= 1) | other' for need in needs)}\n" if needs else ""
    )
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder), files | {"DEBIAN/control": control.encode()})
        run("dpkg-deb", f"-Z{compression}", "--build", folder, path)
    return path
