"""Times sdkpack beside tuned rattler-build, from the full-size stand-in runfile to a channel."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import SDKPACK, Measure, measure, parse_options, peer, summary, warm
from standin import full_size_runfile

from sdkpack.extractors.makeself_header import MAX_HEADER_BYTES, parse_header
from sdkpack.installer.packages import read_info

# The quickest way to feed rattler-build: straight into its prefix, with no checksum and no copy.
# The links to folders stay out, because it would pack what lies behind them a second time.
_UNPACK = (
    'tail -c "+$START" "$RUNFILE" | tar -xz --strip-components=3 -C "$PREFIX" '
    "--anchored --no-wildcards-match-slash --exclude './builds/*/include' "
    "--exclude './builds/*/lib64'"
)


def packaged_bytes(packages: list[Path]) -> int:
    rows = (row for package in packages for row in read_info(package, "paths.json")["paths"])
    return sum(row["size_in_bytes"] for row in rows if row["path_type"] == "hardlink")


def rattler_recipe(runfile: Path, path: Path) -> Path:
    with runfile.open("rb") as stream:
        header = parse_header(stream.read(MAX_HEADER_BYTES), runfile.stat().st_size)
    variables = {"RUNFILE": str(runfile), "START": str(header.payloads[0].offset + 1)}
    recipe = {
        "package": {"name": "cuda-standin", "version": "11.8.0"},
        "build": {
            "script": {"content": _UNPACK, "env": variables},
            "dynamic_linking": {"binary_relocation": False},
            "prefix_detection": {"ignore": True, "ignore_binary_files": True},
        },
    }
    path.parent.mkdir(exist_ok=True)  # alone, because it packs whatever lies beside a recipe
    path.write_text(json.dumps(recipe, indent=1))  # JSON is YAML
    return path


def main() -> None:
    options = parse_options(__doc__)
    work, jobs = options.work, str(len(os.sched_getaffinity(0)))
    runfile, rattler = full_size_runfile(work), peer(work, "rattler-build")
    out = work / "benchmark-out"
    sdkpack: list[str | Path] = [
        *(*SDKPACK, "--sdk", "cu118", "--components", "all", "--without", "cudnn"),
        *("--installer", runfile, "--allow-unpinned", "--jobs", jobs, "--out", out),
        *("--cache", work / "cache", "--format"),
    ]
    measure([*sdkpack, "bundle"], work / "benchmark.log")  # fetches and trims the bundle's Python
    contestants: dict[str, list[str | Path]] = {
        subprocess.check_output([rattler, "--version"], text=True).strip(): [
            *(rattler, "build", "--recipe", rattler_recipe(runfile, work / "recipe/recipe.yaml")),
            *("--package-format", "conda:3", "--compression-threads", jobs, "--test", "skip"),
            *("--output-dir", out),
        ],
        "sdkpack": [*sdkpack, "conda"],
        "sdkpack, with a bundle": [*sdkpack, "conda,bundle"],
    }
    runs: dict[str, list[Measure]] = {name: [] for name in contestants}
    sizes, payloads = {}, {}
    for _ in range(options.runs):
        for name, command in contestants.items():
            shutil.rmtree(out, ignore_errors=True)
            warm(runfile)
            runs[name].append(measure(command, work / "benchmark.log"))
            packages = list(out.rglob("*.conda"))
            sizes[name] = sum(package.stat().st_size for package in packages)
            payloads[name] = packaged_bytes(packages)
            print(f"{name}: {runs[name][-1].wall_s:.1f} s", flush=True)
    shutil.rmtree(out)
    if max(payloads.values()) > 1.01 * min(payloads.values()):
        raise SystemExit(f"the tools did not package the same bytes: {payloads}")
    print(f"{payloads['sdkpack'] / 1e6:.0f} MB packaged")
    print(f"\n{runfile.stat().st_size / 1e6:.0f} MB runfile, {jobs} cores, {options.runs} runs")
    print("| Tool | Wall s | CPU s | Peak MiB | Output MB |\n|---|---|---|---|---|")
    results = {name: summary(measures) for name, measures in runs.items()}
    for name, m in results.items():
        times = f"{m.wall_s:.1f} | {m.cpu_s:.1f}"
        print(f"| {name} | {times} | {m.peak_mib:.0f} | {sizes[name] / 1e6:.0f} |")
    theirs, ours, bundled = contestants
    speed, size = results[theirs].wall_s / results[ours].wall_s, sizes[ours] / sizes[theirs]
    print(f"\nsdkpack is {speed:.2f} times as fast, with {size:.2f} of the size")
    print(f"the bundle adds {results[bundled].wall_s / results[ours].wall_s - 1:.1%}")


if __name__ == "__main__":
    main()
