"""The same statements as CycloneDX VEX and as OpenVEX, which is the one that Grype reads."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from sdkpack.audit.results import AuditReport, BuildAudit, JudgedAdvisory
from sdkpack.audit.subjects import Subject
from sdkpack.model.layout import BASE
from sdkpack.stages.emit.bundle.sbom import cyclonedx, purl_of

_CYCLONEDX_STATES = {
    "affected": "exploitable",
    "unknown": "in_triage",
    "left-out": "not_affected",
    "fixed": "resolved",
}
_OPENVEX_STATES = {
    "affected": "affected",
    "unknown": "under_investigation",
    "left-out": "not_affected",
    "fixed": "fixed",
}
_CVSS_METHODS = {"CVSS:3.0": "CVSSv3", "CVSS:3.1": "CVSSv31", "CVSS:4.0": "CVSSv4"}


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _detail(advisory: JudgedAdvisory, build: BuildAudit) -> str:
    places = "; ".join(f"{copy.component} in {copy.place}" for copy in advisory.copies)
    judged = "files" if build.judged_by == "files" else "lock"
    text = {
        "affected": f"The build has {places}.",
        "unknown": f"The release of this copy is not known: {places}.",
        "left-out": f"By its {judged}, the build has no {' or '.join(advisory.components)}.",
        "fixed": _sentence(advisory.remedy),
    }[advisory.state]
    if waiver := advisory.waiver:
        until = f" until {waiver.until}" if waiver.until else ""
        text += f" Waived{until}: {waiver.reason}"
    return text


class Vex:
    def __init__(self, subject: Subject, report: AuditReport, sbom: Mapping[str, Any]) -> None:
        self._subject = subject
        self._report = report
        (self._build,) = report.builds
        self._sbom = sbom
        self._whole = sbom["metadata"]["component"]
        self._by_ref = {item["bom-ref"]: item for item in (self._whole, *sbom["components"])}

    def _refs(self, advisory: JudgedAdvisory) -> Sequence[str]:
        """What has a copy, and `base`, where a scanner finds the SDK's CPE."""
        components = self._subject.components
        wheels = {wheel.name: wheel for wheel in self._subject.wheels}
        refs = [self._whole["bom-ref"]]
        for copy in advisory.copies:
            if copy.held_by == "wheel":
                refs.append(purl_of(wheels[copy.holder]))
            elif copy.held_by == "component":
                refs.append(components[copy.holder].package)
        if advisory.of_sdk:
            refs.append(components[BASE].package)
        return list(dict.fromkeys(refs))

    def as_cyclonedx(self) -> dict[str, Any]:
        said = {
            "coverage": self._report.coverage,
            "no_data": "; ".join(self._build.not_covered),
            "verdict": self._build.verdict,
        }
        if waiver := self._build.no_data_waiver:
            said["waiver"] = f"{waiver.id}: {waiver.reason}"
        metadata = {
            "timestamp": self._report.time,
            "component": self._whole,
            "properties": [{"name": f"sdkpack:{k}", "value": v} for k, v in said.items() if v],
        }
        statements = [self._vulnerability(advisory) for advisory in self._build.advisories]
        return cyclonedx({"vulnerabilities": statements}, metadata)

    def _vulnerability(self, advisory: JudgedAdvisory) -> dict[str, Any]:
        serial = self._sbom["serialNumber"].removeprefix("urn:uuid:")
        links = [f"urn:cdx:{serial}/1#{quote(ref, safe=':/@?=&')}" for ref in self._refs(advisory)]
        analysis: dict[str, Any] = {
            "state": _CYCLONEDX_STATES[advisory.state],
            "detail": _detail(advisory, self._build),
        }
        if advisory.state == "left-out":
            analysis["justification"] = "code_not_present"
        elif advisory.waiver:
            analysis["response"] = ["will_not_fix"]
        rating = {
            "source": {"name": advisory.vendor},
            "score": advisory.score,
            "severity": advisory.severity,
            "method": _CVSS_METHODS.get(advisory.vector.partition("/")[0]),
            "vector": advisory.vector,
        }
        statement = {
            "id": advisory.id,
            "source": {"name": advisory.vendor},
            "ratings": [{key: value for key, value in rating.items() if value not in ("", None)}],
            "cwes": [advisory.cwe] if advisory.cwe else [],
            "description": advisory.weakness,
            "detail": advisory.note,
            "recommendation": _sentence(advisory.remedy) if advisory.state == "affected" else "",
            "advisories": [{"url": advisory.link}] if advisory.link else [],
            "published": advisory.published and f"{advisory.published}T00:00:00Z",
            "analysis": analysis,
            "affects": [{"ref": link} for link in links],
        }
        return {key: value for key, value in statement.items() if value}

    def as_openvex(self) -> dict[str, Any] | None:
        """None if there is nothing to state, which that format does not allow."""
        statements = [self._statement(advisory) for advisory in self._build.advisories]
        if not statements:
            return None
        return {
            "@context": "https://openvex.dev/ns/v0.2.0",
            "@id": uuid.uuid5(uuid.NAMESPACE_OID, repr((statements, self._report.time))).urn,
            "author": "sdkpack audit",
            "timestamp": self._report.time,
            "version": 1,
            "tooling": f"sdkpack {self._report.sdkpack}. {self._report.coverage}",
            "statements": statements,
        }

    def _statement(self, advisory: JudgedAdvisory) -> dict[str, Any]:
        statement = {
            "vulnerability": {"name": advisory.id},
            "products": [{"@id": self._by_ref[ref]["purl"]} for ref in self._refs(advisory)],
            "status": _OPENVEX_STATES[advisory.state],
            "status_notes": _detail(advisory, self._build),
        }
        if advisory.state == "left-out":
            statement["justification"] = "component_not_present"
        elif advisory.state == "affected":
            statement["action_statement"] = _sentence(advisory.remedy)
        return statement
