"""The tree that a user means by a path: finding it, and activating it."""

import os
from pathlib import Path

from sdkpack.base.errors import UsageError, some
from sdkpack.base.paths import is_windows
from sdkpack.installer import activation
from sdkpack.installer.manifest import MANIFEST_NAME, read_manifest
from sdkpack.installer.shells import shell_named


def conda_folder(sdk: str) -> str:
    """Where the tree lives inside a conda environment."""
    return f"opt/sdkpack-{sdk}"


def find_tree(path: Path) -> Path:
    """The tree at `path`, or the one in use in the prefix or conda environment at `path`."""
    for root in (path, path / "current"):
        if (root / MANIFEST_NAME).is_file():
            return root.resolve()
    found = sorted(m.parent for m in path.glob(f"{conda_folder('*')}/{MANIFEST_NAME}"))
    if len(found) == 1:
        return found[0].resolve()
    if found:
        raise UsageError(f"{path} holds several trees", f"Name one: {some(map(str, found))}.")
    raise UsageError(
        f"{path} holds no {MANIFEST_NAME}" if path.exists() else f"{path} does not exist",
        "Name a tree, a prefix, or a conda environment that has an sdkpack metapackage.",
    )


def activation_script(path: Path | str, deactivate: bool = False, shell: str = "sh") -> str:
    """Code that activates the tree at `path`, or undoes that, for sh, csh, fish or powershell."""
    root = find_tree(Path(path))
    manifest = read_manifest(root)
    if is_windows(manifest.platform):
        raise UsageError(f"{root} is a tree for Windows", "Use its activate.bat or activate.ps1.")
    writer = shell_named(shell)(manifest.sdk, manifest.environment)
    if deactivate:
        return writer.deactivate_script()
    return writer.script_for(activation.usable_root(root))


def environment(path: Path | str) -> dict[str, str]:
    """This process's environment with the tree at `path` activated, for a child process."""
    root = find_tree(Path(path))
    return activation.activated(read_manifest(root).environment, root, os.environ)
