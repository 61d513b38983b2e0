"""The files of an export, by name."""

import csv
import hashlib
import io
from collections.abc import Mapping
from pathlib import Path

import msgspec

from sdkpack.artifacts.reader import is_license
from sdkpack.audit.page import page
from sdkpack.audit.provenance import checked_provenance, signature_of
from sdkpack.audit.results import AuditReport
from sdkpack.audit.subjects import NOT_THE_VENDORS, Subject
from sdkpack.audit.vex import Vex
from sdkpack.base.errors import IntegrityError, some
from sdkpack.base.paths import folders_of, follow
from sdkpack.base.text import dump_json
from sdkpack.model.application import APP, PYTHON
from sdkpack.model.layout import BASE
from sdkpack.stages.emit.bundle.sbom import SBOM_NAME, bill_of_materials, carried_packages
from sdkpack.tree.manifest import LICENSE_FOLDER

REPORT_NAME = "audit.json"


def papers_of(subject: Subject, report: AuditReport) -> dict[str, bytes]:
    artifact = subject.artifact
    provenance = checked_provenance(subject)
    embedded = artifact.paper(SBOM_NAME)
    packages, runtime = carried_packages(embedded) if embedded else ({}, [])
    metapackage = f"sdkpack-{subject.manifest.sdk}"
    sbom = bill_of_materials(metapackage, subject.manifest, packages, runtime)
    texts = _license_texts(subject)
    lacking = _lacking_texts(subject, texts)
    vex = Vex(subject, report, sbom)
    plain = msgspec.to_builtins(report, enc_hook=_without_folders)
    plain["provenance"] = msgspec.to_builtins(provenance)
    papers = {
        "report.html": page(subject, report, provenance, sbom, texts, lacking).encode(
            errors="replace"
        ),
        REPORT_NAME: dump_json(plain),
        SBOM_NAME: dump_json(sbom),
        "vex.cdx.json": dump_json(vex.as_cyclonedx()),
        "origins.csv": _origins(subject),
        **texts,
    }
    if openvex := vex.as_openvex():
        papers["vex.openvex.json"] = dump_json(openvex)
    if lacking:
        papers[f"{LICENSE_FOLDER}/MISSING.txt"] = f"{lacking}\n".encode(errors="replace")
    if subject.lock:
        papers["lock.json"] = subject.lock.to_bytes()
    else:
        papers["manifest.json"] = artifact.manifest_bytes()
    for signature in filter(Path.is_file, map(signature_of, artifact.volume_paths())):
        papers[f"signatures/{signature.name}"] = signature.read_bytes()
    return papers


def _without_folders(path: Path) -> str:
    """The papers leave this host, and its folders are nobody else's business."""
    return path.resolve().name


def _license_texts(subject: Subject) -> dict[str, bytes]:
    """Each is the text that the manifest lists. A link stands for its target's text."""
    texts = subject.artifact.license_texts()
    manifest = subject.manifest
    for path, text in texts.items():
        entry = manifest.by_path.get(path)
        if entry and entry.kind == "file" and entry.sha256 != hashlib.sha256(text).hexdigest():
            raise IntegrityError(
                f"{subject.artifact.path} is altered: {path} fails its hash",
                "Nothing was exported.",
            )
    for link in filter(is_license, manifest.links):
        if (target := follow(link, manifest.links)) in texts:
            texts.setdefault(link, texts[target])
    return dict(sorted(texts.items()))


def _lacking_texts(subject: Subject, texts: Mapping[str, bytes]) -> str:
    """In words; empty if every licence has its text."""
    kind = subject.inventory.kind
    if kind in ("lock", "manifest", "patch"):
        return (
            f"A {kind} names the licences, but holds none of their texts. "
            "For those, export the bundle, tarball, tree or prefix."
        )
    owners = folders_of(texts)
    lacking = [
        part.name
        for part in subject.components.values()
        if part.name not in (BASE, *NOT_THE_VENDORS)
        and f"{LICENSE_FOLDER}/{part.name}" not in owners
    ]
    for package in subject.packages:
        component = APP if package in subject.wheels else PYTHON
        if f"{LICENSE_FOLDER}/{component}/{package.name.strip('_')}" not in owners:
            lacking.append(package.name)
    lacking += [
        entry.path
        for entry in subject.manifest.files
        if entry.kind == "file" and is_license(entry.path) and entry.path not in texts
    ]
    return (
        f"The {kind} holds no licence text for: {some(lacking, len(lacking))}." if lacking else ""
    )


def _origins(subject: Subject) -> bytes:
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(["file", "sha256", "size", "origin", "pinned"])
    for item in subject.manifest.inputs:
        cells = [
            item.filename,
            item.sha256,
            str(item.size or ""),
            item.origin,
            "yes" if item.pinned else "no",
        ]
        # A spreadsheet would take such a cell for a formula.
        rows.writerow(
            [f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell for cell in cells]
        )
    return text.getvalue().encode(errors="replace")
