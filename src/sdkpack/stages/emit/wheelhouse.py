"""wheelhouse output: an application's wheels, and the requirements that pin them by hash."""

import hashlib
import shutil
from pathlib import Path

from sdkpack.base.folders import make_folder, set_mode
from sdkpack.model import Artifact, Manifest
from sdkpack.model.application import WHEELHOUSE, minor_version
from sdkpack.model.emitters import Emitter, Staged

REQUIREMENTS_NAME = "requirements.txt"


class WheelhouseEmitter(Emitter):
    def finish(self, manifest: Manifest) -> list[Staged]:
        lock = self.job.lock
        assert lock.application
        folder = self.job.work / WHEELHOUSE
        make_folder(folder)
        lines = [
            f"# For Python {minor_version(lock.application.python)} on {lock.platform}.",
            f"# pip install --no-index -r {REQUIREMENTS_NAME}",
            "--find-links .",  # pip looks from the folder of this file
        ]
        for blob in lock.blobs:
            if blob.input in lock.application.wheels:
                shutil.copyfile(self.job.inputs[blob.input], folder / blob.filename)
                lines.append(f"{blob.address} --hash=sha256:{blob.sha256}")
        content = "".join(f"{line}\n" for line in lines).encode()
        (folder / REQUIREMENTS_NAME).write_bytes(content)
        for path in folder.iterdir():
            set_mode(path, 0o644)
        size = sum(path.stat().st_size for path in folder.iterdir())
        name = Path(f"{lock.stem}.{WHEELHOUSE}")
        return [
            Staged(folder, Artifact(WHEELHOUSE, name, hashlib.sha256(content).hexdigest(), size))
        ]
