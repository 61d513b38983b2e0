"""The JSON manifests that list a release's archives: `redistrib_LABEL.json`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sdkpack.base.errors import UsageError
from sdkpack.base.text import decode


@dataclass(frozen=True)
class Archive:
    part: str
    version: str  # the part's own
    platform: str  # as the vendor names it
    variant: str
    path: str  # relative to the manifest's URL
    sha256: str
    size: int


@dataclass(frozen=True)
class RedistManifest:
    product: str  # empty in older manifests
    label: str
    archives: list[Archive]


def parse_redist(content: bytes, name: str) -> RedistManifest:
    try:
        document = json.loads(decode(content, name))
        archives = [
            archive
            for part, fields in document.items()
            if isinstance(fields, dict)
            for archive in _archives(part, fields)
        ]
        if not archives:
            raise ValueError("it lists no archive")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(
            f"{name} is not a vendor's manifest: {type(error).__name__} {error}",
            "Give a redistrib_*.json file, or an installer.",
        ) from error
    named = re.search(r"(?i)redistrib_(\d+(?:\.\d+)+)", name)
    label = document.get("release_label") or (named[1] if named else "")
    return RedistManifest(str(document.get("release_product", "")), str(label), archives)


def _archives(part: str, fields: dict[str, Any]) -> Iterator[Archive]:
    for platform, value in fields.items():
        if not isinstance(value, dict):
            continue
        for variant, record in ({"": value} if "relative_path" in value else value).items():
            yield Archive(
                *(part, str(fields["version"]), platform, variant.removeprefix("cuda")),
                *(str(record["relative_path"]), str(record["sha256"]), int(record["size"])),
            )
