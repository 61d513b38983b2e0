"""What `cu118` and `--source auto` mean: the releases and sources to try, best first."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdkpack.catalog import Release


@dataclass(frozen=True)
class Option:
    release: Release
    source: str
    degraded: bool = False
    is_fallback: bool = False  # not the vendor's own download, and not what the user named


def newest_pinned(releases: Sequence[Release], platform: str, source: str) -> Release | None:
    """Of the releases that have this source, the newest that is pinned by SHA-256."""
    having = [release for release in releases if release.table.find(source, platform)]
    pinned = (r for r in having if any(f.blob.pinned for f in r.table.find(source, platform)))
    return next(pinned, having[0] if having else None)


def options(releases: Sequence[Release], platform: str, source: str, names: bool) -> list[Option]:
    """Never empty. `names` says that components were listed by name, with no profile."""
    recipe = releases[0].recipe
    usual = (recipe.auto_for_names if names else ()) or recipe.auto or tuple(recipe.sources)
    fallbacks = (*recipe.fallback, *recipe.full_fallback)
    sources = [*usual, *fallbacks] if source == "auto" else [source]
    found = [(release, s) for s in sources if (release := newest_pinned(releases, platform, s))]
    if not found:  # resolving this one tells the user why
        return [Option(releases[0], sources[0])]
    later = (Option(r, s, s in recipe.fallback, s in fallbacks) for r, s in found[1:])
    return [Option(*found[0]), *later]
