"""sdkpack's own files, as a wheel installs them."""

from importlib import import_module
from pathlib import Path

import sdkpack
from sdkpack.base.folders import walk

# A checkout has these beside src/.
_MAPPED_PACKAGES = ("extractors", "meta", "recipes")


def shipped_folder(package: str) -> Path:
    return Path(next(iter(import_module(f"sdkpack.{package}").__path__)))


def shipped_files() -> dict[str, Path]:
    """By their names below `sdkpack/`, in order."""
    folders = {"": Path(sdkpack.__file__).parent}
    for package in _MAPPED_PACKAGES:
        folders[f"{package}/"] = shipped_folder(package)
    files = {
        prefix + name: folder / name
        for prefix, folder in folders.items()
        for name in walk(folder)
        if _is_shipped(name)
    }
    return dict(sorted(files.items()))


def _is_shipped(name: str) -> bool:
    is_hidden = "/." in f"/{name}"
    return not (is_hidden or "__pycache__/" in name or name in _MAPPED_PACKAGES)
