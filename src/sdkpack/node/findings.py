"""What `doctor` and `check` find."""

from dataclasses import dataclass
from typing import Literal

State = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    topic: str
    state: State
    detail: str
    fix: str = ""
    output: str = ""  # of the program that it is about


@dataclass(frozen=True)
class Findings:
    host: str
    title: str
    findings: list[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.state != "failed" for finding in self.findings)
