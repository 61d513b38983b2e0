"""Where things are at a site."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import platformdirs

from sdkpack.model.documents import StoredValue

MAX_JOBS = 256


def _cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return min(MAX_JOBS, len(usable(0)) if usable else os.cpu_count() or 1)


Words = str | list[str]


class MatrixEntry(StoredValue, frozen=True, rename={"with_": "with", "for_": "for"}):
    """Every combination of `sdk` or `lock`, `platform`, `chip` and `python`."""

    sdk: Words = []
    lock: Words = []
    platform: Words = []
    chip: Words = []
    components: Words = []
    with_: Words = []
    without: Words = []
    format: Words = []
    source: str = "auto"
    compression: str | None = None
    build_number: int | None = None
    for_: str = ""
    app: str = ""
    python: Words = []
    glibc: str | None = None
    name: str = ""  # of its locks
    out: str = ""
    compact: bool = False
    split: str | int | None = None

    def __post_init__(self) -> None:
        if bool(self.sdk or self.for_ or self.app) == bool(self.lock):
            raise ValueError("give one of `sdk` and `lock`, or an application with `for` or `app`")
        if not re.fullmatch(r"(?a)(\w[\w.-]{0,59})?", self.name):
            raise ValueError("`name` must be up to 60 letters, digits, dots and hyphens")


class Waiver(StoredValue, frozen=True):
    """An advisory that `audit --fail-on` lets pass."""

    id: str
    reason: str
    until: date | None = None  # the last day on which it holds

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError(f"the waiver of {self.id} needs a `reason` that a reviewer can read")


def listed(value: Words) -> list[str]:
    return [value] if isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Apart from `matrix`, nothing here changes a build's bytes or reaches a lock."""

    cache: Path = field(default_factory=lambda: platformdirs.user_cache_path("sdkpack"))
    offline: bool = False
    # Not in repr: both may hold passwords.
    mirrors: Sequence[tuple[str, str]] = field(default=(), repr=False)
    headers: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    meta: Sequence[Path] = ()
    recipes: Sequence[Path] = ()
    jobs: int = field(default_factory=_cores)
    retries: int = 5
    timeout: float = 60
    targets: Mapping[str, str] = field(default_factory=dict)  # names for `publish --to`
    matrix: Sequence[MatrixEntry] = ()
    executor: str = "auto"
    executors: Mapping[str, Mapping[str, str | int | bool]] = field(default_factory=dict)
    engine: str = ""  # docker or podman; default: the first that is there
    waivers: Sequence[Waiver] = ()
    file: Path | None = None  # that these were read from; its locks lie beside it
