"""Times a verified bundle install beside constructor's installer for the same packages.

The payload is CUDA 11.8 with cuDNN from NVIDIA's wheels. Rollback is timed too.
"""

import json
import shutil
import subprocess
from pathlib import Path

from harness import SDKPACK, Measure, measure, parse_options, peer, summary, warm


def build(work: Path, *options: str) -> dict[str, Path]:
    command = [*SDKPACK, "--sdk", "cu118", "--source", "wheels", "--json", *options]
    places = ["--cache", str(work / "cache"), "--out", str(work / "bundle-dist")]
    result = json.loads(subprocess.check_output([*command, *places]))
    return {item["format"]: Path(item["path"]) for item in result["artifacts"]}


def constructors_installer(work: Path, metapackage: Path) -> Path:
    constructor, folder = peer(work, "constructor"), work / "constructor"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    settings = {
        "name": "cuda",
        "version": "11.8.0",
        "installer_type": "sh",
        "channels": [metapackage.parent.parent.as_uri()],
        "specs": ["=".join(metapackage.stem.rsplit("-", 2))],
        "initialize_conda": False,
        "register_envs": False,
    }
    (folder / "construct.yaml").write_text(json.dumps(settings))  # JSON is YAML
    places = ["--output-dir", str(folder), "--cache-dir", str(folder / "cache")]
    measure([constructor, *places, folder], work / "benchmark.log")
    shutil.rmtree(folder / "cache")
    return next(folder.glob("*.sh"))


def main() -> None:
    options = parse_options(__doc__)
    work = options.work
    prefix, log, home = work / "prefix", work / "benchmark.log", {"HOME": str(work / "home")}
    slim, full = build(work, "--components", "runtime"), build(work)
    contestants: dict[str, list[str | Path]] = {
        "constructor": ["sh", constructors_installer(work, full["conda"]), "-b", "-p", prefix],
        "sdkpack": ["sh", full["bundle"], "--prefix", prefix],
    }
    runs: dict[str, list[Measure]] = {name: [] for name in contestants}
    for _ in range(options.runs):
        for name, command in contestants.items():
            shutil.rmtree(prefix, ignore_errors=True)
            warm(Path(command[1]))
            runs[name].append(measure(command, log, home))
            subprocess.run([*SDKPACK, "verify", prefix], check=True, stdout=subprocess.DEVNULL)
            print(f"{name}: {runs[name][-1].wall_s:.1f} s", flush=True)
    measure(["sh", slim["bundle"], "--prefix", prefix], log)
    rollback = measure([prefix / "bin/sdkctl", "rollback"], log)
    print(f"\n{options.runs} runs")
    print("| Tool | Wall s | CPU s | Peak MiB | File MB |\n|---|---|---|---|---|")
    results = {name: summary(measures) for name, measures in runs.items()}
    for name, m in results.items():
        size = Path(contestants[name][1]).stat().st_size / 1e6
        print(f"| {name} | {m.wall_s:.1f} | {m.cpu_s:.1f} | {m.peak_mib:.0f} | {size:.0f} |")
    speed = results["constructor"].wall_s / results["sdkpack"].wall_s
    print(f"\nsdkpack is {speed:.2f} times as fast; a rollback takes {rollback.wall_s:.2f} s")
    for folder in (prefix, work / "constructor", work / "bundle-dist"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
