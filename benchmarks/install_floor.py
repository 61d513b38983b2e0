"""The floor of an install: decode a bundle's archives, and hash, write and sync their bytes.

Each archive becomes one file. No Python is unpacked, no name is read, and the bundle is unchecked.
Usage: install_floor.py BUNDLE FOLDER
"""

import hashlib
import os
import sys
import zipfile
from pathlib import Path
from typing import IO, cast

from harness import CORES

from sdkpack.base.folders import EarlyWriteback
from sdkpack.base.threads import in_parallel
from sdkpack.base.zstd import decoded
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.volumes import Volume, VolumeSet


def main() -> None:
    path, folder = map(Path, sys.argv[1:])
    folder.mkdir()
    with path.open("rb", buffering=0) as stream:
        bundle = Bundle(path, VolumeSet(Volume(path, stream), []))

        def unpack(name: str) -> None:
            digest = hashlib.sha256()
            with (
                zipfile.ZipFile(cast("IO[bytes]", bundle.member(name))) as package,
                package.open(next(n for n in package.namelist() if n.startswith("pkg-"))) as packed,
                (folder / Path(name).name).open("wb", buffering=0) as output,
            ):
                early = EarlyWriteback(output)
                for chunk in decoded(packed):
                    digest.update(chunk)
                    early.write(chunk)
                os.fsync(output.fileno())

        sizes = {name: size for name, size, _ in bundle.index.members}
        largest_first = sorted(bundle.index.packages.values(), key=lambda name: -sizes[name])
        in_parallel(unpack, largest_first, CORES)


if __name__ == "__main__":
    main()
