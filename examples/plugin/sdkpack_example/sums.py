"""A format: a list for `sha256sum --check`."""

from sdkpack.model import Emitter, Manifest, Staged, stage_file


class SumsEmitter(Emitter):
    def finish(self, manifest: Manifest) -> list[Staged]:
        lines = (f"{entry.sha256}  {entry.path}\n" for entry in manifest.files if entry.sha256)
        draft = self.job.work / "sums"
        draft.write_bytes("".join(lines).encode())
        return [stage_file(draft, "sums", f"{self.job.lock.stem}.sha256")]
