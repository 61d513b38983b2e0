"""Who signed each generation: `.sdkpack/signatures.json`, beside the record.

The sdkctl of 0.1 changes a prefix without knowing of this file, and a killed run may leave a row
for a generation that never came to be. So a row counts only while the record agrees with it.
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.files import replace_file, set_aside
from sdkpack.base.records import read_record
from sdkpack.base.text import dump_json
from sdkpack.installer.record import PrefixRecord
from sdkpack.installer.signatures import Signer

FORMAT = 1
SIGNATURES_NAME = "signatures.json"
SPARE_SIGNATURES_NAME = ".signatures.spare.part"  # named as the record's spare copy is
_MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class CheckedSignature:
    generation: int
    manifest: str  # the hash of the generation's manifest
    installed: str  # the time of the event that made the generation
    checked: str  # the same, or later if the file was installed again with a signer required
    signer: Signer


@dataclass(frozen=True)
class _SignaturesFile:
    signatures: list[CheckedSignature]


def install_time(record: PrefixRecord, number: int) -> str:
    """Empty if the history was lost."""
    events = (*record.history, *filter(None, [record.pending]))
    return next((e.time for e in events if e.after == number and e.action != "rollback"), "")


class SignatureLog:
    def __init__(self, folder: Path, record: PrefixRecord) -> None:
        self._path = folder / SIGNATURES_NAME
        self._spare = folder / SPARE_SIGNATURES_NAME
        rows = _load(self._path)
        if rows is None:
            rows = _load(self._spare)
        self._is_damaged = rows is None and self._path.exists()
        manifests = {item.number: item.manifest for item in record.generations}
        self.by_generation = {
            row.generation: row
            for row in rows or ()
            if manifests.get(row.generation) == row.manifest
            and install_time(record, row.generation) in ("", row.installed)
        }

    @property
    def warnings(self) -> list[str]:
        if not self._is_damaged:
            return []
        return [f"{self._path} cannot be read, so earlier generations' signers are not known"]

    def save(self) -> None:
        """A prefix that has never checked a signature gets no file."""
        if not (self.by_generation or self._path.exists() or self._spare.exists()):
            return
        if self._is_damaged:
            set_aside(self._path, "damaged")
        rows = [row for _, row in sorted(self.by_generation.items())]
        content = dump_json({"format": FORMAT, **dataclasses.asdict(_SignaturesFile(rows))})
        for path in (self._spare, self._path):
            if _load(path) != rows:
                replace_file(path, content)


def _load(path: Path) -> list[CheckedSignature] | None:
    try:
        return read_record(path, _SignaturesFile, FORMAT, _MAX_BYTES, hint="").signatures
    except SdkpackError:
        return None
