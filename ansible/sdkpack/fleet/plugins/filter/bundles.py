"""Reading the bundles on the controller, and choosing one for a host."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleFilterError

_HEADER_BYTES = 8192
_PLATFORMS = {"x86_64": "linux-64", "arm64": "linux-aarch64"}

Bundle = Mapping[str, Any]


def read(paths: str | Sequence[str]) -> list[Bundle]:
    """The bundles and patches at these files or folders, each with its volumes and signatures."""
    found: dict[str, dict[str, Any]] = {}
    for given in map(Path, [paths] if isinstance(paths, str) else paths):
        if not given.exists():
            raise AnsibleFilterError(f"{given} does not exist on the controller")
        volumes = re.sub(r"\.\d{3}(-of-\d{3}\.sh)$", r".???\1", given.name)
        paths_here = (
            given.iterdir()
            if given.is_dir()
            else given.parent.glob(volumes)
            if volumes != given.name
            else [given]
        )
        for path in sorted(path.absolute() for path in paths_here if path.is_file()):
            with path.open("rb") as stream:
                head = stream.read(_HEADER_BYTES).decode(errors="replace")
            if head.startswith("#!") and "sdkpack bundle" in head[:1024]:
                header = dict(re.findall(r"(?m)^(\w+)=([\w.-]*)$", head)[::-1])
                own = {name: header.get(name, "") for name in ("kind", "sdk", "platform", "chip")}
                key = f"{header.get('index_sha256')} {header.get('share')}"
                files = found.setdefault(key, {**own, "file": str(path), "files": []})["files"]
                files += [str(p) for p in (path, Path(f"{path}.sig")) if p.is_file()]
    return list(found.values())


def fitting(bundles: Sequence[Bundle], sdk: str, action: str, architecture: str) -> list[Bundle]:
    platform = _PLATFORMS.get(architecture, f"linux-{architecture}")
    wanted = (sdk, "patch" if action == "patch" else "bundle", platform)
    return [b for b in bundles if (b["sdk"], b["kind"], b["platform"]) == wanted]


def accelerators(bundles: Sequence[Bundle]) -> dict[str, Any]:
    """How to tell each chip, from the manifests that builds write beside their bundles."""
    found = {}
    for folder in {Path(bundle["file"]).parent for bundle in bundles if bundle["chip"]}:
        for path in sorted(folder.glob("[!.]*.manifest.json")):
            manifest = json.loads(path.read_bytes())
            if any(manifest["facts"].get("chip") == bundle["chip"] for bundle in bundles):
                found[manifest["facts"]["chip"]] = manifest["proof"]["accelerator"]
    return found


def choose(bundles: Sequence[Bundle], chip: str, what: str) -> Bundle:
    """The one for that chip, or else the one for any. An unknown chip takes a lone bundle."""
    exact = [bundle for bundle in bundles if bundle["chip"] == str(chip).lower()]
    general = [bundle for bundle in bundles if not bundle["chip"] or not chip]
    if len(candidates := exact or general) == 1:
        return candidates[0]
    names = ", ".join(Path(bundle["file"]).name for bundle in candidates or bundles) or "none"
    raise AnsibleFilterError(
        f"{len(candidates)} files fit {what} with the chip {chip or 'unknown'} (at hand: {names}). "
        "Name exactly one in sdkpack_bundles, or set sdkpack_chip."
    )


class FilterModule:
    def filters(self) -> dict[str, Callable[..., object]]:
        return {"read": read, "fitting": fitting, "accelerators": accelerators, "choose": choose}
