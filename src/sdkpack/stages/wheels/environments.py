"""The packages of an installed environment, read from its files. Its Python is not started."""

import re
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from sdkpack.model.distributions import Distribution

_SITE_PACKAGES = ("lib/python3.*/site-packages", "Lib/site-packages", ".")


def site_folder(root: Path) -> Path | None:
    for pattern in _SITE_PACKAGES:
        for folder in [root] if pattern == "." else sorted(root.glob(pattern)):
            # conda has a link named python3.1.
            if not folder.parent.is_symlink() and any(folder.glob("*.dist-info")):
                return folder
    return None


def python_of(site: Path) -> str:
    """X.Y, or nothing if its folder's name does not tell."""
    return "".join(re.findall(r"^python(3\.\d+)$", site.resolve().parent.name))


def installed_packages(site: Path) -> list[Distribution]:
    found = {}
    for folder in sorted(site.glob("*.dist-info")):
        name, _, version = folder.name.removesuffix(".dist-info").rpartition("-")
        try:
            version = str(Version(version))
        except InvalidVersion:
            continue  # pip passes over it too
        origin = PathDistribution(folder).read_text("direct_url.json") or ""
        found[canonicalize_name(name)] = Distribution(
            name=canonicalize_name(name),
            version=version,
            is_direct=bool(re.search(r'"editable": *true|"vcs_info"', origin)),
            metadata_folder=folder,
        )
    return list(found.values())
