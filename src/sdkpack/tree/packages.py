"""Reading `.conda` packages: a zip of two tar archives, each compressed with zstd."""

import json
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, cast

from sdkpack.base.errors import IntegrityError, is_out_of_memory
from sdkpack.base.streams import Chunk, ChunkReader, hash_chunks
from sdkpack.base.tar_headers import CheckedTarInfo
from sdkpack.base.zstd import decoded, zstd
from sdkpack.tree.manifest import Entry
from sdkpack.tree.verify import FileState, Verdict, compare
from sdkpack.tree.writer import TreeWriter

# Keys of index.json, in the packages of a build that fell back from the vendor's files.
DEGRADED_MARK = "sdkpack_degraded"
FALLBACK_MARK = "sdkpack_fallback"

_MAX_INFO_BYTES = 512 << 20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zstd.ZstdError, EOFError, NotImplementedError)


@contextmanager
def open_part(
    package: Path | IO[bytes], part: Literal["info", "pkg"], origin: object
) -> Iterator[tarfile.TarFile]:
    """One of a package's two archives, to be read from front to back."""
    try:
        with zipfile.ZipFile(package) as outer:
            names = [name for name in outer.namelist() if name.startswith(f"{part}-")]
            if len(names) != 1:
                raise zipfile.BadZipFile(f"it has no single {part} archive")
            with outer.open(names[0]) as packed, open_tar(decoded(packed)) as archive:
                yield archive
    except _DAMAGE as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise IntegrityError(
            f"{origin} is truncated or altered: {error}", "Copy it again."
        ) from error


def open_tar(chunks: Iterable[Chunk]) -> tarfile.TarFile:
    stream = cast("IO[bytes]", ChunkReader(chunks))
    return tarfile.TarFile(fileobj=stream, encoding="utf-8", tarinfo=CheckedTarInfo)


def content_of(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[Chunk]:
    """The content of the member that `open_tar`'s archive has just given."""
    return cast("ChunkReader", archive.fileobj).take(member.size if member.isreg() else 0)


def read_licenses(package: Path) -> dict[str, bytes]:
    """The package's licence texts, by name. conda-build puts them with the files."""
    return _licenses(package, "info") or _licenses(package, "pkg")


def _licenses(package: Path, part: Literal["info", "pkg"]) -> dict[str, bytes]:
    folder = "info/licenses/"
    with open_part(package, part, package) as archive:
        texts = (member for member in archive if member.isreg() and member.name.startswith(folder))
        return {m.name.removeprefix(folder): b"".join(content_of(archive, m)) for m in texts}


def read_info(package: Path | IO[bytes], name: str) -> dict[str, Any]:
    """A JSON file of the package's `info/` folder."""
    with open_part(package, "info", package) as archive:
        for member in archive:
            if member.name == f"info/{name}" and member.size <= _MAX_INFO_BYTES:
                try:
                    return dict(json.loads(b"".join(content_of(archive, member))))
                except (ValueError, TypeError, RecursionError):
                    break
    raise IntegrityError(f"{package} has no readable info/{name}", "Copy it again.")


def verify_package(package: Path) -> Verdict:
    found = {}
    with open_part(package, "pkg", package) as archive:
        for member in archive:
            if member.issym():
                found[member.name] = FileState("link")
            elif not member.isdir() and not member.name.startswith("info/"):
                found[member.name] = FileState(
                    "file", sha256=hash_chunks(content_of(archive, member))
                )
    # paths.json records neither modes nor where a link leads.
    expected = [
        Entry(row["_path"], "", "link")
        if row.get("path_type") == "softlink"
        else Entry(row["_path"], "", sha256=row.get("sha256", ""))
        for row in read_info(package, "paths.json").get("paths", ())
        if row.get("path_type") != "directory"
    ]
    return compare(expected, found)


def write_members(archive: tarfile.TarFile, writer: TreeWriter, *skip: str) -> None:
    """The files and links of an archive from `open_tar`, but not those below `skip`."""
    for member in archive:
        if member.name.startswith(skip):
            continue
        if member.issym():
            writer.link(member.name, member.linkname)
        elif member.isreg():
            with writer.file(member.name, member.mode, member.size) as stream:
                stream.writelines(content_of(archive, member))
