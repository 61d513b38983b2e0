"""Wheels: an application's file, and a target, give one wheel of each package."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from sdkpack.base.errors import errors_about, some
from sdkpack.base.text import redact
from sdkpack.model import SdkpackError, UsageError
from sdkpack.model.distributions import Distribution
from sdkpack.model.documents import read_toml
from sdkpack.model.plan import Preferences
from sdkpack.model.sources import Remote
from sdkpack.settings import Settings
from sdkpack.stages.wheels import environments
from sdkpack.stages.wheels.demands import demands_of, digested
from sdkpack.stages.wheels.holding import resolve_holding
from sdkpack.stages.wheels.indexes import IndexAccess, Indexes
from sdkpack.stages.wheels.logins import require_logins
from sdkpack.stages.wheels.projects import (
    has_dependencies,
    preferred_python,
    refuse_source_trees,
    refuse_stale_lock,
    root_project,
)
from sdkpack.stages.wheels.pylock import select_wheels
from sdkpack.stages.wheels.requirements import (
    BUILD_ITS_WHEEL,
    Requirements,
    plain_requirement,
    read_requirements,
)
from sdkpack.stages.wheels.resolver import Resolver
from sdkpack.stages.wheels.target import NoWheelsError, WheelTarget

_KINDS = (
    "Name a requirements.txt, pyproject.toml, pylock.toml, uv.lock, a wheel or an installed "
    "environment."
)
_IN_A_PROJECT = ("uv.lock", "pylock.toml", "pyproject.toml", "requirements.txt")


class ApplicationFile:
    """What `--for` or `--app` names."""

    def __init__(
        self, path: Path, settings: Settings, preferences: Preferences | None = None
    ) -> None:
        self._preferences = preferences or Preferences()
        self.python = ""  # that an environment has
        self.requires_python = ""
        self.installed: list[Distribution] = []
        self.own_project = ""  # whose code is in no wheel
        self.is_lock = False
        self._requirements = Requirements()
        self._lock: dict[str, Any] | None = None
        self._project_file: Path | None = None
        self._other_demands: object = None  # a lock, or uv's settings
        self.path = self._read(path)
        folder = self.path.absolute().parent
        self._access = IndexAccess(self._requirements.indexes, folder, settings.ca_file)
        self._resolver = Resolver(self._requirements, self._access, settings.offline)
        self._settings = settings
        self.usual_python = self._requirements.python or preferred_python(folder)

    @property
    def required(self) -> list[str]:
        """The packages that it names itself."""
        names = (re.split(r"[^\w.-]", line)[0] for line in self._requirements.wanted)
        return list(map(canonicalize_name, names))

    @property
    def has_loose_requirements(self) -> bool:
        return not all(
            re.match(r"[^;]*(==[\w.+!]+ *(;|$)| @ )", line) for line in self._requirements.wanted
        )

    def require_logins(self) -> None:
        try:
            require_logins(self._access, next(iter(self.required), "pip"), self._settings)
        except SdkpackError as error:
            raise SdkpackError(self._requirements.masked(error.message), error.hint) from None

    @property
    def names_indexes(self) -> bool:
        return bool(self._requirements.indexes.urls or self._project_file or self.is_lock)

    @property
    def hashes(self) -> dict[str, set[str]]:
        return self._requirements.hashes

    @property
    def secrets(self) -> set[str]:
        return self._requirements.secrets

    def demands(self) -> list[str]:
        """All that decides its wheels, in words that are the same in every clone."""
        found = demands_of(self._requirements)
        if self.requires_python:
            found.append(f"python{self.requires_python}")
        if self._other_demands:
            found.append(digested(self.path.name, self._other_demands))
        return sorted(set(found))

    def wheels(self, target: WheelTarget) -> list[Distribution]:
        """Raises NoWheelsError if there are none for this target."""
        if unpinnable := [package.name for package in self.installed if package.is_direct]:
            raise UsageError(
                f"{self.path} has {some(unpinnable)} from a folder or a repository, which cannot "
                "be pinned",
                BUILD_ITS_WHEEL,
            )
        if self.is_lock:
            self._lock = document = self._lock or self._resolver.export()
        else:
            resolve = partial(
                self._resolver.compile, target, self._project_file, not self.installed
            )
            document = resolve_holding(resolve, self._preferences)
        folder = self._access.project if self.is_lock else Path.cwd()
        try:
            return select_wheels(document, target, self.hashes, folder, self._remote)
        except NoWheelsError:
            raise
        except SdkpackError as error:
            raise type(error)(f"{self.path}: {error.message}", error.hint) from error

    def locator(self) -> "Locator":
        return Locator(self._access, self._settings.offline)

    def _remote(self, url: str) -> Remote:
        named = re.findall(r"https?://\S+", " ".join(self._requirements.wanted))
        return self._access.remote(url, named)

    def _read(self, path: Path) -> Path:
        if not path.exists():
            raise UsageError(f"{redact(str(path))} does not exist", _KINDS)
        if path.is_dir():
            return self._read_folder(path)
        name = path.name.lower()
        if name.endswith(".whl"):
            wheel = plain_requirement(str(path.absolute()), path.parent, str(path))
            self._requirements.wanted.append(str(wheel))
        elif name.endswith((".toml", ".lock")) and not name.startswith("requirements"):
            self._read_toml(path)
        elif re.fullmatch(r"python[\d.]*(\.exe)?", name):
            raise UsageError(f"{path} is a program", "Name the folder of its environment.")
        elif name.endswith((".py", ".cfg", ".yml", ".yaml", ".json", ".gz", ".zip")):
            raise UsageError(f"sdkpack cannot take requirements from {path}", _KINDS)
        else:
            self._requirements = read_requirements(path)
            if not self._requirements.wanted:
                raise UsageError(f"{path} has no requirements", _KINDS)
        return path

    def _read_folder(self, folder: Path) -> Path:
        files = [folder / name for name in _IN_A_PROJECT if (folder / name).is_file()]
        files = [path for path in files if path.name != "pyproject.toml" or has_dependencies(path)]
        if files:
            return self._read(files[0])
        if (site := environments.site_folder(folder)) is None:
            raise UsageError(f"{folder} has no installed packages and no requirements", _KINDS)
        self.python = environments.python_of(site)
        self.installed = environments.installed_packages(site)
        self._requirements.wanted = [f"{item.name}=={item.version}" for item in self.installed]
        return folder

    def _read_toml(self, path: Path) -> None:
        document = read_toml(path)
        project = document.get("project")
        if "lock-version" in document or (path.name == "uv.lock" and "package" in document):
            self.is_lock = True
            self._other_demands = document
            self.own_project = root_project(document)
            if "lock-version" in document:
                self._lock = _without(document, self.own_project)
            else:
                refuse_stale_lock(path, document)
            self.requires_python = str(document.get("requires-python", ""))
        elif isinstance(project, dict):
            self._read_project(path, project, document.get("tool"))
        else:
            raise UsageError(
                f"{path} has no [project] table, and is neither a pylock.toml nor named uv.lock",
                f"{_KINDS} Poetry, PDM and Pipenv can export one of those.",
            )

    def _read_project(self, path: Path, project: dict[str, Any], tools: object) -> None:
        dependencies = project.get("dependencies")
        if not isinstance(dependencies, list) or not dependencies:
            raise UsageError(
                f"{path} lists no dependencies in [project], and sdkpack runs no build to get them",
                "Name the requirements file that has them, or the project's wheel.",
            )
        for text in dependencies:
            requirement = plain_requirement(str(text), path.parent, str(path))
            self._requirements.wanted.append(str(requirement))
        self.requires_python = str(project.get("requires-python", ""))
        self.own_project = str(project.get("name", ""))
        if isinstance(tools, dict) and "uv" in tools and path.name == "pyproject.toml":
            with errors_about(path):
                refuse_source_trees(tools["uv"])
            self._project_file = path.absolute()
            self._other_demands = tools["uv"]


def _without(pylock: dict[str, Any], name: str) -> dict[str, Any]:
    if not name:
        return pylock
    return pylock | {"packages": [item for item in pylock["packages"] if item.get("name") != name]}


class Locator:
    """Finds pinned wheels in the user's indexes."""

    def __init__(self, access: IndexAccess, offline: bool) -> None:
        self._access = access
        self._offline = offline

    @classmethod
    def of_site(cls, settings: Settings) -> "Locator":
        return cls(IndexAccess(Indexes(), Path.cwd(), settings.ca_file), settings.offline)

    def locate(self, requirement: str, hashes: Sequence[str], target: WheelTarget) -> Remote:
        resolver = Resolver(Requirements([requirement]), self._access, self._offline)
        document = resolver.compile(target, dependencies=False)
        allowed = {requirement.partition("==")[0]: set(hashes)}
        (wheel,) = select_wheels(
            document, target, allowed, Path.cwd(), lambda url: self._access.remote(url, [])
        )
        assert wheel.remote
        return wheel.remote
