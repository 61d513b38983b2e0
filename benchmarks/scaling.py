"""Times ten times the bytes, one core in place of all, and rebuilds with little or nothing to do.

The contents are generated: blocks of noise and of text, none of which repeats.
"""

import os
import random
import shutil
from functools import partial
from pathlib import Path

from floor import floor_s
from harness import SDKPACK, Measure, measure, parse_options, print_table, take_turns, warm
from many_files import makeself
from standin import TARGET

MEGABYTES = 400
_FILES = 8


def stand_in(work: Path, megabytes: int) -> Path:
    if (archive := work / f"generated-{megabytes}.run").exists():
        return archive
    chance, builds = random.Random(0), work / "generated/builds"
    libraries = {
        "libcublas": ("cublas", "cublasLt"),
        "libcurand": ("curand",),
        "cuda_cudart": ("cudart",),
    }
    for part, names in libraries.items():
        (builds / part / TARGET / "lib").mkdir(parents=True)
        for name in names:
            (builds / part / TARGET / f"lib/lib{name}.so.11").write_bytes(name.encode())
    (builds / "EULA.txt").write_text("Stand-in licence text.\n")
    for number in range(_FILES):
        with (builds / f"libcublas/{TARGET}/lib/part{number}.bin").open("wb") as stream:
            for _ in range(megabytes // _FILES):
                stream.write(chance.randbytes(200_000) + chance.randbytes(400_000).hex().encode())
    makeself(builds.parent, archive.with_suffix(".part"))
    return archive.with_suffix(".part").rename(archive)


def main() -> None:
    options = parse_options(__doc__)
    work, cache = options.work, options.work / "scaling-cache"
    out, small, large = work / "benchmark-out", *(stand_in(work, n * MEGABYTES) for n in (1, 10))

    def one_run(runfile: Path, *before: str, afresh: bool = True, more: str = "") -> Measure:
        if afresh:
            shutil.rmtree(out, ignore_errors=True)
            shutil.rmtree(cache, ignore_errors=True)  # or sdkpack would remember earlier work
            warm(runfile)
        words: list[str | Path] = [
            *("--sdk", "cu118", "--components", "runtime", "--without", "cudnn"),
            *("--installer", runfile, "--allow-unpinned", "--format", "conda"),
            *more.split(),
            *("--cache", cache, "--out", out),
        ]
        return measure([*before, *SDKPACK, *words], work / "benchmark.log")

    contestants = {
        "plain": partial(one_run, small),
        "ten times, on one core": partial(
            one_run, large, "taskset", "-c", str(min(os.sched_getaffinity(0)))
        ),
        "ten times the bytes": partial(one_run, large),
        "again, unchanged": partial(one_run, large, afresh=False),
        "again, without one component": partial(
            one_run, large, afresh=False, more="--without curand"
        ),
    }
    results = take_turns(contestants, options.runs)
    floors = {"plain": small, "ten times the bytes": large}
    print_table(results, {"Floor s": {k: floor_s([v], "balanced") for k, v in floors.items()}})
    shutil.rmtree(out)


if __name__ == "__main__":
    main()
