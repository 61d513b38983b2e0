"""torch 2.14.1 as a compact bundle, beside uv's install of the same wheels."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import SDKPACK, Measure, measure, parse_options, print_table, take_turns, warm
from uv import find_uv_bin


def main() -> None:
    options = parse_options(__doc__)
    work, log = options.work / "application", options.work / "benchmark.log"
    work.mkdir(exist_ok=True)
    (work / "requirements.txt").write_text("torch==2.14.1\n")
    request = [*SDKPACK, "--app", work / "requirements.txt", "--python", "3.11"]
    request += ["--cache", options.work / "cache"]
    out, prefix, theirs = work / "dist", work / "prefix", work / "theirs"
    measure([*request, "--format", "wheelhouse", "--out", work / "wheels"], log)
    (wheelhouse,) = work.glob("wheels/*.wheelhouse")

    def build(again: bool) -> Measure:
        if not again:
            shutil.rmtree(out, ignore_errors=True)
        return measure([*request, "--compact", "--out", out], log)

    def install() -> Measure:
        shutil.rmtree(prefix, ignore_errors=True)
        warm(bundle := next(out.glob("*.sh")))
        return measure(["sh", bundle, "--prefix", prefix], log)

    def install_with_uv() -> Measure:
        shutil.rmtree(theirs, ignore_errors=True)
        warm(*wheelhouse.iterdir())
        command: list[str | Path] = [find_uv_bin(), "pip", "install", "--no-index", "--no-cache"]
        command += ["--python", prefix / "current/app/bin/python3", "--target", theirs]
        return measure([*command, "--compile-bytecode", "-r", wheelhouse / "requirements.txt"], log)

    def start(*flags: str) -> Measure:
        command = ["python", "-B", *flags, "-c", "import torch"]
        return measure([prefix / "bin/sdkctl", "run", "--", *command], log)

    contestants: dict[str, Callable[[], Measure]] = {
        "build": partial(build, again=False),
        "rebuild": partial(build, again=True),
        "install": install,
        "uv's install, with bytecode": install_with_uv,
        "import torch": start,
        "the same without bytecode": partial(start, "-X", f"pycache_prefix={work}/none"),
    }
    print_table(take_turns(contestants, options.runs), {})
    lock = json.loads(next(out.glob("*.lock.json")).read_text())
    downloaded = sum(blob["size"] for blob in lock["blobs"] + lock["runtime"])
    print(f"Bundle: {next(out.glob('*.sh')).stat().st_size:,} bytes, of {downloaded:,} downloaded")
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
