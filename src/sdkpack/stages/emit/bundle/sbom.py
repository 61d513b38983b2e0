"""A build's bill of materials, as CycloneDX 1.6. It has no clock time, so it is reproducible."""

import functools
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

from sdkpack import __version__
from sdkpack.base.text import dump_json
from sdkpack.model import Lock, Manifest
from sdkpack.model.documents import StoredValue, load_toml, matching
from sdkpack.model.layout import BASE
from sdkpack.shipped import shipped_folder
from sdkpack.tree.manifest import (
    VERSION_SUFFIX,
    InstalledPackage,
    ManifestInput,
    PackagedComponent,
)

SBOM_NAME = "sbom.cdx.json"
_OF_THE_RUNTIME = "part of it runs the installer"

DescribedPackage = tuple[Mapping[str, Any], str]  # a conda package's index.json, and its sha256
CpeName = Annotated[str, matching(r"^[\w.-]+:[\w.-]+\Z", "VENDOR:PRODUCT")]


class CpeNames(StoredValue, frozen=True):
    format: int
    sdks: dict[str, CpeName]
    companions: dict[str, CpeName]
    conda_packages: dict[str, CpeName]


@functools.cache
def _cpe_names() -> CpeNames:
    """Never a site's, because the same lock must give the same bundle everywhere."""
    return load_toml(shipped_folder("meta") / "advisories/cpe/names.toml", CpeNames, 1)


def _cpe(name: str | None, version: str) -> dict[str, str]:
    escaped = re.sub(r"[^\w.-]", r"\\\g<0>", version)
    return {"cpe": f"cpe:2.3:a:{name}:{escaped}:*:*:*:*:*:*:*"} if name else {}


def _hashes(sha256: str) -> dict[str, Any]:
    return {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}


def _licenses(license: str) -> dict[str, Any]:
    """Packages also name their licences in free words, which are no SPDX expression."""
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    try:
        return {"licenses": [{"expression": canonicalize_license_expression(license)}]}
    except InvalidLicenseExpression:
        return {"licenses": [{"license": {"name": license}}]} if license else {}


def _named(kind: str, name: str, version: str, license: str) -> dict[str, Any]:
    purl = f"pkg:generic/{quote(name)}@{quote(version)}"
    described = {"type": kind, "bom-ref": name, "name": name, "version": version, "purl": purl}
    return described | _licenses(license)


def _conda_package(package: DescribedPackage, kind: str = "library") -> dict[str, Any]:
    index, sha256 = package
    name, version, build = (quote(index[key]) for key in ("name", "version", "build"))
    return {
        **_named(kind, index["name"], index["version"], index.get("license", "")),
        "purl": f"pkg:conda/{name}@{version}?build={build}&subdir={index['subdir']}&type=conda",
        **_hashes(sha256),
        **_cpe(_cpe_names().conda_packages.get(index["name"]), index["version"]),
    }


def _packaged(
    part: PackagedComponent, manifest: Manifest, packages: Mapping[str, DescribedPackage]
) -> dict[str, Any]:
    if part.package in packages:
        described = _conda_package(packages[part.package])
    else:
        described = _named("library", part.package, part.version, part.license)
    if own_version := manifest.facts.get(part.name + VERSION_SUFFIX):
        described["properties"] = [{"name": "sdkpack:vendor_version", "value": own_version}]
    # Only `base` has the SDK's CPE. A scanner would report each advisory once for every holder.
    names = _cpe_names()
    name = names.sdks.get(manifest.sdk) if part.name == BASE else names.companions.get(part.name)
    return described | _cpe(name, part.version)


def purl_of(package: InstalledPackage) -> str:
    """Of a wheel, or a conda package of the application's Python. It is also its `bom-ref`."""
    name, version = quote(package.name), quote(package.version)
    if package.filename.endswith(".whl"):
        return f"pkg:pypi/{name}@{version}"
    build = quote(package.filename.removesuffix(".conda").rpartition("-")[2])
    return f"pkg:conda/{name}@{version}?build={build}&type=conda"


def _installed(package: InstalledPackage, sha256: str) -> dict[str, Any]:
    purl = purl_of(package)
    described = _named("library", package.name, package.version, package.license)
    if not package.filename.endswith(".whl"):
        described |= _cpe(_cpe_names().conda_packages.get(package.name), package.version)
    return described | {"bom-ref": purl, "purl": purl} | _hashes(sha256)


def _input(item: ManifestInput) -> dict[str, Any]:
    described = {"type": "file", "bom-ref": item.filename, "name": item.filename}
    if item.origin:
        described["description"] = f"from {item.origin}"
    return described | _hashes(item.sha256)


def _dependencies(manifest: Manifest) -> list[dict[str, Any]]:
    """Each component depends on the vendor files that it came from."""
    names = {part.name: part.package for part in manifest.components}
    blobs = defaultdict(set)
    for entry in manifest.files:
        if entry.blob:
            blobs[entry.component].add(entry.blob)
    return [
        {
            "ref": part.package,
            "dependsOn": [names[need] for need in part.needs] + sorted(blobs[part.name]),
        }
        for part in manifest.components
    ]


def cyclonedx(content: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """A document whose serial number follows from what it says."""
    tool = {"type": "application", "name": "sdkpack", "version": __version__}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {**metadata, "tools": {"components": [tool]}},
        **content,
    }
    identity = uuid.uuid5(uuid.NAMESPACE_OID, dump_json(document).decode())
    return document | {"serialNumber": identity.urn}


def bill_of_materials(
    metapackage: str,
    manifest: Manifest,
    packages: Mapping[str, DescribedPackage],
    runtime: Sequence[DescribedPackage],
) -> dict[str, Any]:
    """`packages` is keyed by name, and empty if none is carried."""
    hashes = {item.filename: item.sha256 for item in manifest.inputs}
    theirs = manifest.application.packages if manifest.application else []
    carried = [
        *(_packaged(part, manifest, packages) for part in manifest.components),
        *(_conda_package(package) | {"description": _OF_THE_RUNTIME} for package in runtime),
        # A prefix that leaves out the application keeps its list of packages, but not its inputs.
        *(_installed(item, hashes[item.filename]) for item in theirs if item.filename in hashes),
    ]
    if metapackage in packages:
        whole = _conda_package(packages[metapackage], "framework")
    else:
        whole = _named("framework", metapackage, manifest.version, "")
    top = {"ref": metapackage, "dependsOn": [item["bom-ref"] for item in carried]}
    content = {
        "components": [*carried, *map(_input, manifest.inputs)],
        "dependencies": [top, *_dependencies(manifest)],
    }
    return cyclonedx(content, {"component": whole})


def sbom(
    lock: Lock,
    manifest: Manifest,
    packages: Mapping[str, DescribedPackage],
    runtime: Sequence[DescribedPackage],
) -> bytes:
    return dump_json(bill_of_materials(lock.metapackage, manifest, packages, runtime))


def carried_packages(content: bytes) -> tuple[dict[str, DescribedPackage], list[DescribedPackage]]:
    """The `packages` and `runtime` that a bundle's SBOM was made from, by any release."""
    document = json.loads(content)
    packages: dict[str, DescribedPackage] = {}
    runtime: list[DescribedPackage] = []
    for item in (document["metadata"]["component"], *document["components"]):
        qualifiers = dict(parse_qsl(item.get("purl", "").partition("?")[2]))
        if "subdir" not in qualifiers:
            continue
        (license,) = item.get("licenses") or [{"expression": ""}]
        words = license["expression"] if "expression" in license else license["license"]["name"]
        index = {
            **qualifiers,
            "name": item["name"],
            "version": item["version"],
            "license": "" if words == "NOASSERTION" else words,
        }
        package = (index, item["hashes"][0]["content"])
        if item.get("description") == _OF_THE_RUNTIME:
            runtime.append(package)
        else:
            packages[item["name"]] = package
    return packages, runtime
