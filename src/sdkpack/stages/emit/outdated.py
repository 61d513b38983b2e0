"""Clearing away what an earlier build left under the names of this one's files."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sdkpack.base.errors import SdkpackError, some
from sdkpack.base.files import set_aside
from sdkpack.base.streams import read_head
from sdkpack.installer.volumes import HEADER_BYTES, Volume, is_bundle
from sdkpack.installer.windows_bundle import is_windows_bundle, verify_windows_bundle
from sdkpack.model import Artifact, Reporter, chunk_index

_NUMBER = r"(?:\.\d{3}-of-\d{3})"
_ENDING = re.compile(rf"{_NUMBER}?\.(?:sh|zip)\Z")
# What sites' own tools put beside a file, to vouch for it.
_VOUCHER = re.compile(r"(?is)(.*)\.(?:sig|asc|gpg|minisig|(?:md5|sha\d+|b2)(?:sums?)?)")
_SSH_SIGNATURE = b"-----BEGIN SSH SIGNATURE-----"


def clear_outdated(files: Sequence[Artifact], new: set[Path], reporter: Reporter) -> None:
    """Before `files` move in; the `new` ones differ from what is there now.

    An earlier set of volumes goes first, so that a kill leaves no mixture of two.
    """
    ours = {artifact.path for artifact in files}
    volumes = [artifact.path for artifact in files if artifact.format in ("bundle", "patch")]
    earlier = [p for p in _namesakes(volumes[0]) if p in new or p not in ours] if volumes else []
    removed = []
    for voucher in _vouchers_for({*new, *earlier}):
        if voucher in new or voucher not in ours:
            is_ours = read_head(voucher, len(_SSH_SIGNATURE)) == _SSH_SIGNATURE
            removed += _clear(voucher, is_ours, reporter)
    if any(artifact.format == "patch" for artifact in files):
        # Its name is the user's choice, so anything may be there.
        for path in {*earlier, *new.intersection(volumes)}:
            if (head := read_head(path, HEADER_BYTES)) and b"\nkind=patch\n" not in head:
                _clear(path, False, reporter)
    for path in earlier:
        removed += _clear(path, path in ours or _is_sound(path), reporter)
    for manifest in (artifact for artifact in files if artifact.format == "manifest"):
        # `diff` would refuse the new manifest beside another one's chunk index.
        index = chunk_index.beside(manifest.path)
        if index not in ours and chunk_index.manifest_named_by(index) not in ("", manifest.sha256):
            removed += _clear(index, True, reporter)
    if gone := [path.name for path in removed if path not in ours]:
        reporter.note(f"Removed what belonged to an earlier build of this name: {some(gone, 3)}")


def _vouchers_for(paths: Collection[Path]) -> Iterator[Path]:
    for folder in {path.parent for path in paths}:
        for path in sorted(folder.glob("*")):
            found = _VOUCHER.fullmatch(path.name)
            if found and folder / found[1] in paths and path.is_file():
                yield path


def _namesakes(volume: Path) -> list[Path]:
    """The volumes of its name, however they are split. A lost one counts if its signature stays."""
    stem = _ENDING.sub("", volume.name)
    suffix = ".zip" if volume.suffix == ".zip" else ".sh"
    # An unsplit patch has whatever name it was given, so `fix` and `fix.sh` are two.
    number = _NUMBER + ("?" if volume.name.endswith(suffix) else "")
    pattern = re.compile(re.escape(stem) + number + re.escape(suffix))
    names = {name.removesuffix(".sig") for name in os.listdir(volume.parent)}
    paths = map(volume.with_name, sorted(filter(pattern.fullmatch, names)))
    return [
        path for path in paths if is_bundle(path) or is_windows_bundle(path) or not path.exists()
    ]


def _is_sound(path: Path) -> bool:
    with suppress(SdkpackError, OSError):
        if is_windows_bundle(path):
            return verify_windows_bundle(path).ok
        if path.is_file() and not path.is_symlink():
            Volume(path).check()
            return True
    return False


def _clear(path: Path, is_ours: bool, reporter: Reporter) -> list[Path]:
    if is_ours:
        path.unlink(missing_ok=True)
        return [path]
    if os.path.lexists(path):
        aside = set_aside(path, "outdated")
        reporter.warn(f"{path} does not belong with this build's files; it is now {aside.name}")
    return []
