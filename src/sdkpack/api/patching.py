"""`diff`: a patch from one bundle to another."""

import dataclasses
from contextlib import ExitStack
from pathlib import Path

from sdkpack.base.files import explain_full_disk
from sdkpack.base.text import decode, read_limited
from sdkpack.base.workspace import workspace
from sdkpack.installer.bundle import Bundle, open_bundle
from sdkpack.installer.volumes import is_bundle
from sdkpack.model import Artifact, Reporter, UsageError
from sdkpack.stages.emit.bundle.patch import make_patch
from sdkpack.stages.emit.bundle.volumes import signatures, volume_size
from sdkpack.stages.emit.commit import move_into_place
from sdkpack.tree.manifest import MANIFEST_NAME, MAX_MANIFEST_BYTES, find_tree, parse_manifest


def diff(
    old: Path | str,
    new: Path | str,
    output: Path | str,
    *,
    split: str | int | None = None,
    sign: Path | str | None = None,
) -> list[Artifact]:
    """Write a patch that turns an install of `old` into one of the bundle `new`.

    `old` is a bundle, a manifest, a tree, a prefix or the last patch. Only a bundle allows deltas.
    """
    old, new, output, size = Path(old), Path(new), Path(output).absolute(), volume_size(split)
    if output.is_dir() or (
        output.exists() and any(p.exists() and output.samefile(p) for p in (old, new))
    ):
        raise UsageError(f"{output} is a folder or one of the inputs", "Name a new file with -o.")
    with ExitStack() as cleanup:
        target = cleanup.enter_context(open_bundle(new))
        if target.is_patch:
            raise UsageError(f"{new} is a patch", "NEW must be a whole bundle.")
        base = cleanup.enter_context(open_bundle(old)) if is_bundle(old) else None
        old_bytes = base.manifest_bytes if base else _manifest_bytes(old)
        work = cleanup.enter_context(workspace(output.parent))
        with explain_full_disk(output.parent, sum(entry.size for entry in target.manifest.files)):
            whole: Bundle | None = None if base is None or base.is_patch else base
            staged = make_patch(
                old_bytes, whole, target, output.name.removesuffix(".sh"), work, size
            )
        if len(staged) == 1:
            named = dataclasses.replace(staged[0].artifact, path=Path(output.name))
            staged = [dataclasses.replace(staged[0], artifact=named)]
        staged += signatures(staged, Path(sign)) if sign else []
        return move_into_place(staged, output.parent, Reporter())


def _manifest_bytes(path: Path) -> bytes:
    path = find_tree(path) / MANIFEST_NAME if path.is_dir() else path
    # As it was written, even if it has been through a mail program or an editor since.
    content = decode(read_limited(path, MAX_MANIFEST_BYTES), path).rstrip().encode() + b"\n"
    parse_manifest(content, path)
    return content
