"""An application's requirements as a lock records them: with no local path, host or secret."""

import hashlib
import json
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from sdkpack.base.files import hash_file
from sdkpack.base.text import redact
from sdkpack.stages.wheels.requirements import Requirements

_DIGITS = 12


def demands_of(requirements: Requirements) -> list[str]:
    found = [requirements.masked(_portable(line)) for line in requirements.wanted]
    found += (f"constraint {requirements.masked(_portable(c))}" for c in requirements.constraints)
    if requirements.prereleases:
        found.append("--pre")
    if hashes := {name: sorted(allowed) for name, allowed in requirements.hashes.items()}:
        found.append(digested("--hash", hashes))
    remote = (url for url in requirements.indexes.urls if not url.startswith("file:"))
    if urls := [redact(requirements.masked(url)) for url in remote]:
        found.append(digested("--index-url", urls))
    return found


def digested(name: str, value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=str)
    return f"{name} ({hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]})"


def _portable(line: str) -> str:
    requirement = Requirement(line)
    requirement.name = canonicalize_name(requirement.name)
    if requirement.url:
        parts = urlsplit(requirement.url)
        requirement.url = unquote(parts.path.rpartition("/")[2])
        if parts.scheme == "file":  # a wheel of one's own is often built again under its name
            requirement.url += f" ({hash_file(Path(url2pathname(parts.path)))[:_DIGITS]})"
    return str(requirement)
