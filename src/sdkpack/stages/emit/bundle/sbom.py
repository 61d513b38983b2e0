"""A bundle's bill of materials, as CycloneDX 1.6. It has no clock time, so it is reproducible."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from sdkpack import __version__
from sdkpack.base.text import dump_json
from sdkpack.model import Lock, Manifest
from sdkpack.tree.manifest import VERSION_SUFFIX, InstalledPackage, PackagedComponent

DescribedPackage = tuple[Mapping[str, Any], str]  # a conda package's index.json, and its sha256


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _named(kind: str, name: str, version: str, license: str) -> dict[str, Any]:
    licenses = [{"expression": license or "NOASSERTION"}]
    return {"type": kind, "bom-ref": name, "name": name, "version": version, "licenses": licenses}


def _component(package: DescribedPackage, kind: str = "library") -> dict[str, Any]:
    index, sha256 = package
    name, version, build = (quote(index[key]) for key in ("name", "version", "build"))
    return _named(kind, index["name"], index["version"], index.get("license", "")) | {
        "purl": f"pkg:conda/{name}@{version}?build={build}&subdir={index['subdir']}&type=conda",
        "hashes": _hashes(sha256),
    }


def _packaged(
    part: PackagedComponent, manifest: Manifest, packages: Mapping[str, DescribedPackage]
) -> dict[str, Any]:
    if packages:
        described = _component(packages[part.package])
    else:
        described = _named("library", part.package, part.version, part.license)
    if own_version := manifest.facts.get(part.name + VERSION_SUFFIX):
        described["properties"] = [{"name": "sdkpack:vendor_version", "value": own_version}]
    return described


def _installed(package: InstalledPackage, sha256: str) -> dict[str, Any]:
    """A wheel, or a conda package of the application's Python."""
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    name, version = quote(package.name), quote(package.version)
    if package.filename.endswith(".whl"):
        purl = f"pkg:pypi/{name}@{version}"
    else:
        build = quote(package.filename.removesuffix(".conda").rpartition("-")[2])
        purl = f"pkg:conda/{name}@{version}?build={build}&type=conda"
    described = _named("library", package.name, package.version, "")
    try:
        described["licenses"] = [{"expression": canonicalize_license_expression(package.license)}]
    except InvalidLicenseExpression:
        if package.license:
            described["licenses"] = [{"license": {"name": package.license}}]
    return described | {"bom-ref": purl, "purl": purl, "hashes": _hashes(sha256)}


def sbom(
    lock: Lock,
    manifest: Manifest,
    packages: Mapping[str, DescribedPackage],
    runtime: Sequence[DescribedPackage],
) -> bytes:
    """`packages` is keyed by name, and empty if none is carried.

    Each component depends on the vendor files that it came from.
    """
    inputs = [
        {
            "type": "file",
            "bom-ref": item.filename,
            "name": item.filename,
            "hashes": _hashes(item.sha256),
        }
        | ({"description": f"from {item.origin}"} if item.origin else {})
        for item in manifest.inputs
    ]
    names = {part.name: part.package for part in manifest.components}
    dependencies = [
        {
            "ref": part.package,
            "dependsOn": [names[need] for need in part.needs]
            + sorted({e.blob for e in manifest.files if e.component == part.name and e.blob}),
        }
        for part in manifest.components
    ]
    hashes = {item.filename: item.sha256 for item in manifest.inputs}
    theirs = manifest.application.packages if manifest.application else []
    installed = [_installed(package, hashes[package.filename]) for package in theirs]
    carried = [*names.values(), *(index["name"] for index, _ in runtime)]
    carried += (item["bom-ref"] for item in installed)
    whole = (
        _component(packages[lock.metapackage], "framework")
        if packages
        else _named("framework", lock.metapackage, lock.version, "")
    )
    identity = uuid.uuid5(uuid.NAMESPACE_OID, repr((whole, lock.stem)))
    return dump_json(
        {
            "bomFormat": "CycloneDX",
            "specVersion": "1.6",
            "serialNumber": identity.urn,
            "version": 1,
            "metadata": {
                "component": whole,
                "tools": {
                    "components": [
                        {"type": "application", "name": "sdkpack", "version": __version__}
                    ]
                },
            },
            "components": [
                *(_packaged(part, manifest, packages) for part in manifest.components),
                *(
                    _component(package) | {"description": "part of it runs the installer"}
                    for package in runtime
                ),
                *installed,
                *inputs,
            ],
            "dependencies": [{"ref": lock.metapackage, "dependsOn": carried}, *dependencies],
        }
    )
