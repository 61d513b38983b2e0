"""What a project's own files say, beside its requirements."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sdkpack.base.streams import read_head
from sdkpack.model import UsageError
from sdkpack.model.documents import read_toml
from sdkpack.stages.wheels.requirements import BUILD_ITS_WHEEL


def _dependencies(pyproject: Path) -> list[Any]:
    project = read_toml(pyproject).get("project")
    listed = project.get("dependencies") if isinstance(project, dict) else None
    return listed if isinstance(listed, list) else []


def has_dependencies(pyproject: Path) -> bool:
    """Many hold only the settings of tools."""
    return bool(_dependencies(pyproject))


def preferred_python(folder: Path) -> str:
    found = re.search(rb"3\.\d+", read_head(folder / ".python-version", 100))
    return found[0].decode() if found else ""


def _packages(lock: dict[str, Any]) -> list[dict[str, Any]]:
    listed = lock.get("package") or lock.get("packages")
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def root_project(lock: dict[str, Any]) -> str:
    """The name of a uv.lock's or a pylock.toml's own project, if that has code to install."""
    for package in _packages(lock):
        folder = package.get("directory")
        is_here = isinstance(folder, dict) and folder.get("path") == "."
        if is_here or package.get("source") == {"editable": "."}:
            return str(package.get("name"))
    return ""


def refuse_stale_lock(path: Path, lock: dict[str, Any]) -> None:
    """uv's own check needs the network, and may build the project."""
    pyproject = path.with_name("pyproject.toml")
    for text in _dependencies(pyproject) if pyproject.is_file() else ():
        with suppress(ValueError):  # uv names what is malformed
            wanted = Requirement(str(text))
            name = canonicalize_name(wanted.name)
            versions = [str(p.get("version")) for p in _packages(lock) if p.get("name") == name]
            is_met = any(wanted.specifier.contains(v, prereleases=True) for v in versions)
            # A marker may rule it out on every platform that the lock is for.
            if not is_met and not wanted.marker:
                raise UsageError(f"{path} does not meet {wanted} of {pyproject}", "Run `uv lock`.")


def refuse_source_trees(settings: Any) -> None:
    """uv would run a folder's build to learn its dependencies."""
    try:
        for name, given in settings.get("sources", {}).items():
            for source in given if isinstance(given, list) else [given]:
                location = source.get("url") or source.get("path") or ""
                if "index" not in source and not location.partition("#")[0].endswith(".whl"):
                    raise UsageError(f"the source of {name} is not a wheel", BUILD_ITS_WHEEL)
    except AttributeError:
        raise UsageError("[tool.uv.sources] is not valid", "Correct it.") from None
