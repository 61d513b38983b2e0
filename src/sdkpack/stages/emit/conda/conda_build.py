"""conda output through conda-build, for sites whose policy demands that tool."""

import json
import shutil
import subprocess
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.model import Emitter, IntegrityError, Manifest, Plan, SdkpackError, Staged, stage_file
from sdkpack.stages.emit.compressors import ZSTD_LEVELS
from sdkpack.stages.emit.conda.recipe import PATHS_NAME
from sdkpack.tree.channel import CHANNEL_FOLDER, index_channel
from sdkpack.tree.packages import read_info


def _program() -> str:
    if program := shutil.which("conda-build"):
        return program
    raise SdkpackError(
        "--backend conda-build needs conda-build, which is not on PATH",
        "Install it from conda-forge, or leave out --backend.",
    )


class CondaBuildEmitter(Emitter):
    usual_size = 5.0  # it copies the files several times

    @classmethod
    def made_from(cls, plan: Plan) -> tuple[str, ...]:
        _program()
        return ("recipe",)

    def finish(self, manifest: Manifest) -> list[Staged]:
        recipe = self.job.staged["recipe"][0].draft
        built = self.job.work / "built"
        # It wants a channel, and some releases fail on `local` while that is empty.
        empty = self.job.work / "empty"
        index_channel(empty, "noarch", {})
        # Its tests would need the packages' dependencies, and a host of the target's kind.
        self._run(
            recipe,
            f"--croot={self.job.work / 'croot'}",
            f"--output-folder={built}",
            "--no-test",
            "--no-anaconda-upload",
            "--override-channels",
            f"--channel={empty.as_uri()}",
            "--package-format=2",
            "--prefix-length=80",
            f"--zstd-compression-level={ZSTD_LEVELS[self.job.lock.compression]}",
        )
        staged = []
        for stem, rows in json.loads((recipe / PATHS_NAME).read_bytes()):
            name = f"{manifest.platform}/{stem}.conda"
            _compare(built / name, rows)
            staged.append(stage_file(built / name, "conda", f"{CHANNEL_FOLDER}/{name}"))
        return staged

    def _run(self, *arguments: object) -> None:
        with (self.job.work / "conda-build.log").open("w+", errors="replace") as log:
            command = [_program(), *map(str, arguments)]
            if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log).returncode:
                log.seek(0)
                last = [line.rstrip() for line in log if line.strip()][-5:]
                raise SdkpackError(
                    "conda-build failed:" + "".join(f"\n  {line}" for line in last),
                    "`sdkpack recipe` writes the recipe, to run conda-build on it by hand.",
                )


def _compare(package: Path, wanted: list[dict[str, str]]) -> None:
    def identity(row: dict[str, str]) -> tuple[str, str]:
        return row["_path"], "" if row["path_type"] == "softlink" else row["sha256"]

    found = read_info(package, "paths.json")["paths"]
    if differing := set(map(identity, found)) ^ set(map(identity, wanted)):
        raise IntegrityError(
            f"conda-build changed {some(sorted({path for path, _ in differing}))}",
            "Try another release of conda-build, or leave out --backend.",
        )
