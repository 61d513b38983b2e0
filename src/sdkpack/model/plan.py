"""What a user asks for, what will be made, and what was made."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sdkpack.model.lock import Lock

BUNDLE = "bundle"
DEFAULT_FORMATS = ("conda", BUNDLE)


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
    allow_unpinned: bool = False
    lock: Path | str | None = None
    formats: Sequence[str] = DEFAULT_FORMATS
    split: str | int | None = None
    sign: Path | str | None = None
    out: Path | str = "dist"
    compression: str | None = None
    build_number: int | None = None


@dataclass(frozen=True)
class Plan:
    lock: Lock
    formats: tuple[str, ...]
    split: int | None = None  # the largest volume of the bundle
    sign: Path | None = None

    @property
    def packages(self) -> list[str]:
        return [*(c.package for c in self.lock.components), self.lock.metapackage]

    @property
    def key(self) -> str:
        """Equal for builds that make the same artifacts; known before any download."""
        return hashlib.sha256(
            self.lock.to_bytes() + repr((sorted(self.formats), self.split)).encode()
        ).hexdigest()


@dataclass(frozen=True)
class Artifact:
    format: str
    path: Path
    sha256: str
    size: int
