"""Times `--compression small` beside conda-build with its defaults, on a quarter of CUDA 11.8.

Both start from the same wheels of NVIDIA's. conda-build takes a quarter of an hour for each run.
"""

import json
import shutil
import sys
from functools import partial

from floor import floor_s
from harness import (
    SDKPACK,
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

from sdkpack import api

_COMPONENTS = "cublas,cufft,curand,nvrtc,cupti,cudart,nvjpeg,nvtx,nvvm,ptxas"
_UNPACK = 'for wheel in "$WHEELS"/*; do "$UNZIPPER" -m zipfile -e "$wheel" "$PREFIX"; done'


def main() -> None:
    options = parse_options(__doc__)
    work = options.work
    out, log, folder = work / "benchmark-out", work / "benchmark.log", work / "small"
    request = api.Request(
        sdk="cu118", source="wheels", components=_COMPONENTS.split(","), formats=["conda"], out=out
    )
    wheels = [f.path for f in api.fetch(request, api.Settings(cache=work / "cache")).files.values()]
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("wheels", "recipe"):
        (folder / name).mkdir(parents=True)
    for wheel in wheels:
        (folder / "wheels" / wheel.name).symlink_to(wheel)
    variables = [f"WHEELS={folder / 'wheels'}", f"UNZIPPER={sys.executable}"]
    recipe = {
        "package": {"name": "cuda-quarter", "version": "11.8.0"},
        "build": {"script": _UNPACK, "script_env": variables},
    }
    (folder / "recipe/meta.yaml").write_text(json.dumps(recipe, indent=1))  # JSON is YAML
    commands: dict[str, Command] = {
        "sdkpack": [
            *(*SDKPACK, "--sdk", "cu118", "--source", "wheels", "--components", _COMPONENTS),
            *("--format", "conda", "--compression", "small"),
            *("--cache", work / "cache", "--out", out),
        ],
        "conda-build": [
            *(peer(work, "conda-build"), folder / "recipe", "--no-anaconda-upload"),
            *("--override-channels", "-c", "conda-forge"),
            *("--croot", folder / "root", "--output-folder", out),
        ],
    }
    sizes, payloads = {}, {}

    def one_run(name: str) -> Measure:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        warm(*wheels)
        result = measure(commands[name], log)
        sizes[name], payloads[name] = channel_mb(out), packaged_bytes([*out.rglob("*.conda")]) / 1e6
        return result

    results = take_turns({name: partial(one_run, name) for name in commands}, options.runs)
    require_same_payload(payloads)
    floors = {"sdkpack": floor_s(wheels, "small")}
    print_table(results, {"Floor s": floors, "Packaged MB": payloads, "Output MB": sizes})
    speed = results["conda-build"].wall_s / results["sdkpack"].wall_s
    print(
        f"{speed:.1f} times as fast, at {sizes['sdkpack'] / sizes['conda-build']:.3f} of the size"
    )
    for path in (out, folder):
        shutil.rmtree(path)


if __name__ == "__main__":
    main()
