"""Times a verified bundle install beside constructor's installer for the same packages.

The payload is CUDA 11.8 with cuDNN from NVIDIA's wheels. Rollback is timed too.
"""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from harness import (
    SDKPACK,
    Measure,
    install_floor,
    measure,
    parse_options,
    peer,
    print_table,
    take_turns,
    warm,
)


def build(work: Path, *options: str) -> dict[str, Path]:
    command = [*SDKPACK, "--sdk", "cu118", "--source", "wheels", "--json", *options]
    places = ["--cache", str(work / "cache"), "--out", str(work / "bundle-dist")]
    result = json.loads(subprocess.check_output([*command, *places]))
    return {item["format"]: Path(item["path"]) for item in result["artifacts"] + result["sidecars"]}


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

    def one_run(name: str) -> Measure:
        shutil.rmtree(prefix, ignore_errors=True)
        if name == "floor":
            return install_floor(full["bundle"], prefix, log)
        warm(Path(contestants[name][1]))
        result = measure(contestants[name], log, home)
        subprocess.run([*SDKPACK, "verify", prefix], check=True, stdout=subprocess.DEVNULL)
        return result

    names = ("floor", *contestants)
    results = take_turns({name: partial(one_run, name) for name in names}, options.runs)
    measure(["sh", slim["bundle"], "--prefix", prefix], log)
    rollback = measure([prefix / "bin/sdkctl", "rollback"], log)
    sizes = {name: Path(words[1]).stat().st_size / 1e6 for name, words in contestants.items()}
    print_table(results, {"File MB": sizes})
    speed = results["constructor"].wall_s / results["sdkpack"].wall_s
    over_floor = results["sdkpack"].wall_s / results["floor"].wall_s
    print(f"\nsdkpack is {speed:.2f} times as fast, and takes {over_floor:.2f} times the floor")
    print(f"A rollback takes {rollback.wall_s:.2f} s")
    for folder in (prefix, work / "constructor", work / "bundle-dist"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
