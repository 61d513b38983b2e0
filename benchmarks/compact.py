"""Sizes and times of a compact bundle beside the plain one, from the full-size stand-in runfile."""

import shutil
import subprocess
from functools import partial

from bundle_install import constructors_installer
from harness import (
    SDKPACK,
    Measure,
    install_floor,
    measure,
    parse_options,
    print_table,
    take_turns,
    warm,
)
from standin import full_size_runfile, pinned_build

BUILDS = {
    "plain": ["--format", "bundle"],
    "compact": ["--format", "bundle", "--compact"],
    "compact, with the channel": ["--format", "conda,bundle", "--compact"],
}


def main() -> None:
    options = parse_options(__doc__)
    work = options.work
    runfile, log, prefix = full_size_runfile(work), work / "benchmark.log", work / "prefix"
    folders = {name: work / f"compact-out-{number}" for number, name in enumerate(BUILDS)}

    def build(name: str) -> Measure:
        shutil.rmtree(folders[name], ignore_errors=True)
        runfile.touch()  # or sdkpack would remember its hash
        warm(runfile)
        return measure([*pinned_build(work), *BUILDS[name], "--out", folders[name]], log)

    build("plain")  # fetches and trims the bundle's Python
    builds = take_turns({name: partial(build, name) for name in BUILDS}, options.runs)
    bundles = {name: next(folder.glob("*.sh")) for name, folder in folders.items()}
    sizes = {name: path.stat().st_size / 1e6 for name, path in bundles.items()}
    print_table(builds, {"Bundle MB": sizes})
    manifests = set()

    def install(name: str) -> Measure:
        shutil.rmtree(prefix, ignore_errors=True)
        if name == "floor":
            return install_floor(bundles["plain"], prefix, log)
        warm(bundles[name])
        result = measure(["sh", bundles[name], "--prefix", prefix], log)
        subprocess.run([*SDKPACK, "verify", prefix], check=True, stdout=subprocess.DEVNULL)
        manifests.add((prefix / "current/sdkpack-manifest.json").read_bytes())
        return result

    names = ("plain", "compact", "floor")
    installs = take_turns({name: partial(install, name) for name in names}, options.runs)
    if len(manifests) != 1:
        raise SystemExit("the bundles did not give the same tree")
    print_table(installs, {})
    index = next(folders["compact"].glob("*.chunks")).stat().st_size / 1e6
    print(f"\nThe runfile has {runfile.stat().st_size / 1e6:.0f} MB, the chunk index {index:.1f}")
    channel = folders["compact, with the channel"] / "channel"
    theirs = constructors_installer(work, next(channel.glob("*/sdkpack-cuda-11*.conda")))
    print(f"constructor's installer of the same packages has {theirs.stat().st_size / 1e6:.0f} MB")
    print(f"Compact over plain: size {sizes['compact'] / sizes['plain']:.3f}")
    for what, results in (("build", builds), ("install", installs)):
        print(f"  {what} time {results['compact'].wall_s / results['plain'].wall_s:.2f}")
    for folder in (prefix, work / "constructor", *folders.values()):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
