"""Building stand-in bundles, and running them."""

import os
from pathlib import Path

from support import standins
from support.programs import run
from support.standins import TARGET, sha256

HEADER = f"builds/libcublas/{TARGET}/include/cublas.h"


def snapshot(root):
    """Every file and link below `root`, with its content and mode."""
    return {
        str(path.relative_to(root)): os.readlink(path)
        if path.is_symlink()
        else (sha256(path), path.stat().st_mode)
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


class Made:
    """A bundle of the stand-in toolkit with some changes, and the tree that it should install."""

    def __init__(self, cli, name, changes=(), *options):
        files = {
            n: item for n, item in (standins.toolkit() | dict(changes)).items() if item is not None
        }
        self.arguments = [
            *(
                "--sdk",
                "cu118",
                "--without",
                "cudnn",
                "--allow-unpinned",
                "--out",
                cli.folder / name,
            ),
            *("--installer", standins.make_tar(cli.folder / f"{name}.tar", files)),
            *("--format", "bundle,tree", *options),
        ]
        self.result = cli.json(*self.arguments)
        made = [*self.result["artifacts"], *self.result["sidecars"]]
        self.volumes = [Path(item["path"]) for item in made if item["format"] == "bundle"]
        self.file = self.volumes[0]
        (self.manifest,) = (Path(item["path"]) for item in made if item["format"] == "manifest")
        self.tree = snapshot(next(Path(item["path"]) for item in made if item["format"] == "tree"))


def sh(file, *arguments, status=0, prefix=(), **options):
    done = run(*prefix, "dash", file, *arguments, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr and "a bug in sdkpack" not in done.stderr, done.stderr
    return done


def sdkctl(root, *arguments, **options):
    return sh(root / "bin/sdkctl", *arguments, **options)


def installed(root):
    return snapshot((root / "current").resolve())


def flip(path, at):
    with path.open("r+b") as stream:
        stream.seek(at, os.SEEK_SET if at >= 0 else os.SEEK_END)
        byte = stream.read(1)[0]
        stream.seek(-1, os.SEEK_CUR)
        stream.write(bytes([byte ^ 1]))
