"""The sizes of the patch from cuDNN 9.10.1 to 9.10.2, by what is left of the old build.

Both are NVIDIA's wheels, on top of CUDA 11.8. Each patch is applied and verified.
"""

import shutil
from functools import partial
from pathlib import Path

from bundle_install import build
from harness import SDKPACK, Measure, measure, parse_options, print_table, take_turns


def main() -> None:
    options = parse_options(__doc__)
    work = options.work
    log, prefix, patch = work / "benchmark.log", work / "prefix", work / "patch.sh"
    old, new = (
        build(work, "--with", f"cudnn={version}", "--format", "bundle", "--compact")
        for version in ("9.10.1", "9.10.2")
    )
    bases = {
        "the old bundle": old["bundle"],
        "the chunk index": old["manifest"],
        "the manifest alone": Path(shutil.copy(old["manifest"], work / "alone.json")),
    }
    shutil.rmtree(prefix, ignore_errors=True)
    measure(["sh", old["bundle"], "--prefix", prefix], log)
    sizes = {}

    def one_run(name: str) -> Measure:
        result = measure([*SDKPACK, "diff", bases[name], new["bundle"], "-o", patch], log)
        sizes[name] = patch.stat().st_size / 1e6
        measure(["sh", patch, "--prefix", prefix], log)
        if (prefix / "current/sdkpack-manifest.json").read_bytes() != new["manifest"].read_bytes():
            raise SystemExit(f"the patch from {name} gave another tree")
        for command in (["verify"], ["rollback"], ["prune", "--keep", "0"]):
            measure([prefix / "bin/sdkctl", *command], log)
        return result

    results = take_turns({name: partial(one_run, name) for name in bases}, options.runs)
    print_table(results, {"Patch MB": sizes})
    for name in ("bundle", "chunks"):
        print(f"The old {name}: {old[name].stat().st_size / 1e6:.1f} MB")
    for folder in (prefix, work / "bundle-dist"):
        shutil.rmtree(folder)
    for path in (patch, bases["the manifest alone"]):
        path.unlink()


if __name__ == "__main__":
    main()
