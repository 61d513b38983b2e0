"""What a user asks for, what will be made, and what was made."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sdkpack.model.lock import Lock

BUNDLE = "bundle"
FOLDERS = "folders"
DEFAULT_FORMATS = ("conda", BUNDLE)
BACKENDS = ("native", "conda-build")


@dataclass(frozen=True)
class Preferences:
    """The versions to take where a request allows several."""

    versions: Mapping[str, str] = field(default_factory=dict)  # by SDK or companion
    packages: Mapping[str, str] = field(default_factory=dict)  # an application's, by name
    newest: Collection[str] = ()  # companions and packages to take in their newest versions
    any_source: bool = False  # the newest may come from any, also if the companion is not named


@dataclass(frozen=True, kw_only=True)
class Request:
    """One build. The fields are the command line's options."""

    sdk: str | None = None
    platform: str | None = None
    components: Sequence[str] = ()
    with_: Sequence[str] = ()
    without: Sequence[str] = ()
    chip: str | None = None
    source: str = "auto"
    installers: Sequence[Path | str] = ()
    look_in: Sequence[Path | str] = ()  # folders where a file with the right name is used
    allow_unpinned: bool = False
    skip_parts: Sequence[str] = ()
    vendor_patches: Sequence[Path | str] = ()
    carry: Sequence[Path | str] = ()
    vendor_ca: Path | str | None = None
    run_vendor_installer: bool = False
    lock: Path | str | None = None
    formats: Sequence[str] = ()  # none: the usual ones
    backend: str = BACKENDS[0]
    repack: str | None = None  # also named by `sdk`, as in cudatoolkit-11.8
    folders: Mapping[str, Path | str] = field(default_factory=dict)  # by a repack's target
    compact: bool = False
    split: str | int | None = None
    sign: Path | str | None = None
    base_image: Path | str | None = None
    out: Path | str = "dist"
    compression: str | None = None
    build_number: int | None = None
    for_: Path | str | None = None
    app: Path | str | None = None
    python: str | None = None
    glibc: str | None = None
    preferences: Preferences = Preferences()  # how `lock` holds versions or moves them on


@dataclass(frozen=True)
class Plan:
    lock: Lock
    formats: tuple[str, ...]
    split: int | None = None  # the largest volume of the bundle
    sign: Path | None = None
    backend: str = BACKENDS[0]
    folders: Mapping[str, Path] = field(default_factory=dict)
    vendor_ca: Path | None = None
    base_image: Path | None = None
    base_sha256: str = ""
    compact: bool = False  # the bundle stores each chunk once

    @property
    def needs_runtime(self) -> bool:
        return BUNDLE in self.formats and not self.lock.for_windows

    @property
    def packages(self) -> list[str]:
        if self.lock.repack and self.lock.repack.kind == "packages":
            return [target.name for target in self.lock.repack.targets]
        return [*(c.package for c in self.lock.components), self.lock.metapackage]

    @property
    def key(self) -> str:
        """Equal for builds that make the same artifacts; known before any download."""
        outputs = repr((sorted(self.formats), self.split, self.backend)) + self.base_sha256
        if self.compact:
            outputs += " compact"
        return hashlib.sha256(self.lock.to_bytes() + outputs.encode()).hexdigest()


@dataclass(frozen=True)
class Artifact:
    format: str
    path: Path
    sha256: str
    size: int
