"""Measures the time and peak memory of a prefix's commands, for a CANN stand-in of many files.

The second release changes one file in a hundred. Installers and builds stay in the work folder;
the builds are made again only when sdkpack or their options change.
Linux counts this script's own memory in a child's peak, so no peak reads lower than that.
"""

import argparse
import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import CORES, SDKPACK, Command, Measure, default_work, measure, summary, warm
from many_files import stand_in

BUILD_OPTIONS = [
    *("--sdk", "cann-8.2.rc1"),
    *("--components", "toolkit"),
    *("--platform", "linux-64"),
    "--allow-unpinned",
]
STARTS = 11  # of each command that takes a fraction of a second, in each run
BARE_START = "import os; os.execvp('true', ['true'])"


@dataclass(frozen=True)
class Release:
    bundle: Path
    manifest: Path
    tarball: Path | None
    channel: Path


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=default_work(), help="keeps the inputs")
    parser.add_argument("--runs", type=int, default=3, help="the median is reported")
    parser.add_argument("--files", type=int, default=250_000, help="default: 250000")
    text = "a further option for both builds, as in --build-option=--jobs=1; repeatable"
    parser.add_argument("--build-option", action="append", default=[], metavar="WORD", help=text)
    options = parser.parse_args()
    options.work = options.work.absolute()
    options.work.mkdir(parents=True, exist_ok=True)
    return options


def build(options: argparse.Namespace, name: str, formats: str, *, revised: bool) -> Release:
    installer = stand_in(options.work, options.files, revised=revised)
    out = options.work / f"large-prefix-{options.files}" / name
    command = [*SDKPACK, *BUILD_OPTIONS, *options.build_option, "--format", formats, "--json"]
    places = ["--installer", str(installer), "--out", str(out), f"--cache={options.work}/cache"]
    result = json.loads(subprocess.check_output([*command, *places]))
    paths = {item["format"]: Path(item["path"]) for item in result["artifacts"]}
    bundle = paths["bundle"]
    return Release(bundle, bundle.with_suffix(".manifest.json"), paths.get("tar"), out / "channel")


def one_run(old: Release, new: Release, scratch: Path, log: Path) -> dict[str, Measure]:
    """The life of one prefix. Each step leaves what the next one needs."""
    prefix = scratch / "prefix"
    sdkctl = prefix / "bin/sdkctl"
    patch = scratch / "patch.sh"
    results: dict[str, Measure] = {}

    def step(name: str, command: Command, repeats: int = 1) -> None:
        results[name] = summary([measure(command, log) for _ in range(repeats)])
        print(f"{name}: {results[name].wall_s:.2f} s, {results[name].peak_mib:.0f} MiB", flush=True)

    warm(old.bundle, new.bundle)
    step("install", ["sh", old.bundle, "--prefix", prefix])
    python = next(prefix.glob(".sdkpack/runtime-*/bin/python"))
    step("run -- true", [sdkctl, "run", "--", "true"], STARTS)
    step("floor: its Python starts true", [python, "-I", "-S", "-c", BARE_START], STARTS)
    step("env", [sdkctl, "env"], STARTS)
    step("verify the prefix", [sdkctl, "verify"])
    if old.tarball:
        step("verify the tarball", [*SDKPACK, "verify", old.tarball])
    step("verify the channel", [*SDKPACK, "verify", old.channel])
    step("diff from the manifest", [*SDKPACK, "diff", old.manifest, new.bundle, "-o", patch])
    patch.unlink()
    step("diff from the bundle", [*SDKPACK, "diff", old.bundle, new.bundle, "-o", patch])
    step("upgrade", ["sh", new.bundle, "--prefix", prefix])
    step("rollback", [sdkctl, "rollback"])
    step("prune", [sdkctl, "prune", "--keep", "0"])
    step("patch", ["sh", patch, "--prefix", prefix])
    step("uninstall", [sdkctl, "uninstall"])
    return results


def main() -> None:
    options = parse_options()
    old = build(options, "old", "conda,bundle,tar", revised=False)
    new = build(options, "new", "bundle", revised=True)
    scratch = options.work / "large-prefix-scratch"
    runs = []
    for _ in range(options.runs):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        runs.append(one_run(old, new, scratch, options.work / "benchmark.log"))
    shutil.rmtree(scratch)

    manifest_mib = old.manifest.stat().st_size / (1 << 20)
    print(f"\n{options.files} files, {CORES} cores, {options.runs} runs")
    print("| | Wall s | CPU s | Peak MiB |")
    for name in runs[0]:
        result = summary([run[name] for run in runs])
        print(f"| {name} | {result.wall_s:.2f} | {result.cpu_s:.2f} | {result.peak_mib:.0f} |")
    print(f"| floor: the manifest's size | | | {manifest_mib:.0f} |")


if __name__ == "__main__":
    main()
