"""The whole manifests that an application's generations were made from.

Its patches carry only a difference from one. A tree's own manifest does not always serve: it lists
only the chosen components, and it may be the very file that a repair is to put right.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from sdkpack.base.files import replace_file
from sdkpack.base.streams import hash_chunks, read_chunks, read_span
from sdkpack.base.zstd import zstd
from sdkpack.installer.bundle import Bundle
from sdkpack.installer.prefix import Prefix
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES

_COPY_PATTERN = r"origin-[0-9a-f]{64}\.json\.zst"


def complete_manifest(patch: Bundle, place: Prefix) -> bool:
    """Give the patch its whole manifest. False if the prefix has neither that nor the base's."""
    if read := _find(place, patch.index.base):
        patch.complete(patch.edited(read()))
    elif read := _find(place, patch.manifest_sha256):
        patch.complete(read())
    return read is not None


def room_for_origin(bundle: Bundle) -> int:
    return len(bundle.packed_manifest()) if bundle.manifest.application else 0


def keep_origin(bundle: Bundle, place: Prefix) -> None:
    if not bundle.manifest.application:
        return
    path = _copy(place, bundle.manifest_sha256)
    if not _is_sound(path, bundle.manifest_sha256):
        replace_file(path, bundle.packed_manifest())


def remove_unused_origins(place: Prefix) -> None:
    used = {_copy(place, item.origin) for item in place.kept}
    for path in place.own.glob("origin-*"):
        if re.fullmatch(_COPY_PATTERN, path.name) and path not in used:
            try:
                path.unlink()
            except OSError as error:
                place.warn_of_clean_up(path, error)


def _copy(place: Prefix, sha256: str) -> Path:
    return place.own / f"origin-{sha256}.json.zst"


def _find(place: Prefix, sha256: str) -> Callable[[], Iterator[bytes]] | None:
    """Reads the manifest that has this hash. The trees stand in for a copy that is lost."""
    copies = [_copy(place, item.origin) for item in place.kept if item.origin == sha256]
    # The current one whatever the record says of it, as the record may be the damaged one.
    items = [item for item in place.kept if item.manifest == sha256 or item is place.current]
    paths = [*copies[:1], *(place.folder(item.number) / MANIFEST_NAME for item in items)]
    return next((partial(_read, path) for path in paths if _is_sound(path, sha256)), None)


def _read(path: Path) -> Iterator[bytes]:
    if path.name == MANIFEST_NAME:
        yield from read_span(path, 0, MAX_MANIFEST_BYTES)
        return
    with zstd.ZstdFile(path) as plain:
        yield from read_chunks(plain, MAX_MANIFEST_BYTES)


def _is_sound(path: Path, sha256: str) -> bool:
    with suppress(OSError, EOFError, zstd.ZstdError):
        return path.is_file() and hash_chunks(_read(path)) == sha256
    return False
