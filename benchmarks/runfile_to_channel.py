"""Times sdkpack beside tuned rattler-build, from the full-size stand-in runfile to a channel."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from floor import floor_s
from harness import (
    CORES,
    Command,
    Measure,
    channel_mb,
    measure,
    packaged_bytes,
    parse_options,
    peer,
    print_table,
    require_same_payload,
    take_turns,
    warm,
)
from standin import full_size_runfile, pinned_build

from sdkpack.extractors.makeself_header import MAX_HEADER_BYTES, parse_header

# The quickest way to feed rattler-build: straight into its prefix, with no checksum and no copy.
# The links to folders stay out, because it would pack what lies behind them a second time.
_UNPACK = (
    'tail -c "+$START" "$RUNFILE" | tar -xz --strip-components=3 -C "$PREFIX" '
    "--anchored --no-wildcards-match-slash --exclude './builds/*/include' "
    "--exclude './builds/*/lib64'"
)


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
    work, jobs = options.work, str(CORES)
    runfile, rattler = full_size_runfile(work), peer(work, "rattler-build")
    out, log = work / "benchmark-out", work / "benchmark.log"
    sdkpack = [*pinned_build(work), "--out", out, "--format"]
    measure([*sdkpack, "bundle"], log)  # fetches and trims the bundle's Python
    theirs = subprocess.check_output([rattler, "--version"], text=True).strip()
    commands: dict[str, Command] = {
        theirs: [
            *(rattler, "build", "--recipe", rattler_recipe(runfile, work / "recipe/recipe.yaml")),
            *("--package-format", "conda:3", "--compression-threads", jobs, "--test", "skip"),
            *("--output-dir", out),
        ],
        "balanced": [*sdkpack, "conda"],
        "with a bundle": [*sdkpack, "conda,bundle"],
        "fast": [*sdkpack, "conda", "--compression", "fast"],
    }
    sizes, payloads = {}, {}

    def one_run(name: str) -> Measure:
        shutil.rmtree(out, ignore_errors=True)
        runfile.touch()  # or sdkpack would remember its hash
        warm(runfile)
        result = measure(commands[name], log)
        sizes[name], payloads[name] = channel_mb(out), packaged_bytes([*out.rglob("*.conda")])
        return result

    results = take_turns({name: partial(one_run, name) for name in commands}, options.runs)
    shutil.rmtree(out)
    require_same_payload(payloads)
    print(f"{runfile.stat().st_size / 1e6:.0f} MB runfile, {payloads[theirs] / 1e6:.0f} MB in it")
    floors = {name: floor_s([runfile], name, pinned=True) for name in ("balanced", "fast")}
    print_table(results, {"Floor s": floors, "Output MB": sizes})
    for name in list(commands)[1:]:
        speed, size = results[theirs].wall_s / results[name].wall_s, sizes[name] / sizes[theirs]
        print(f"{name}: {speed:.2f} times as fast, with {size:.3f} of the size")


if __name__ == "__main__":
    main()
