"""Times a CANN stand-in of 25,000 files beside tuned rattler-build packing the same tree.

Then ten times the files. The contents are made up: text like source code, and some binaries.
"""

import json
import random
import shutil
import subprocess
import sysconfig
from functools import partial
from pathlib import Path

from floor import floor_s
from harness import (
    CORES,
    SDKPACK,
    Measure,
    measure,
    parse_options,
    peer,
    print_table,
    take_turns,
    warm,
)

FILES = 25_000
_PARTS = 5
_REQUIRED = ("x86_64-linux/lib64/libascendcl.so", "x86_64-linux/include/acl/acl.h")
_COLUMNS = "operation,relative_path_in_pkg,relative_install_path,permission,softlink\n"


def makeself(folder: Path, archive: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    options = ["--sha256", "--nomd5", "--nocrc", "--complevel", "1"]
    subprocess.run(
        ["makeself", *options, folder, archive, "Stand-in", "true"], check=True, capture_output=True
    )
    shutil.rmtree(folder)


def stand_in(work: Path, count: int, *, revised: bool = False) -> Path:
    """Each file has a row of its own. Four in five are pieces of Python's own source.

    In the `revised` one, every hundredth file has a further line.
    """
    archive = work / (f"cann-{count}-revised.run" if revised else f"cann-{count}.run")
    if archive.exists():
        return archive
    chance, outer = random.Random(0), work / "cann-outer"
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(path.read_bytes() for path in library)
    for part in range(_PARTS):
        folder, rows = work / "cann-part", [_COLUMNS]
        names = [f"opp/p{part}/op{n // 50}/f{n}.py" for n in range(count // _PARTS)]
        if part == 0:
            names[: len(_REQUIRED)] = _REQUIRED
        for number, name in enumerate(names):
            size = min(int(chance.lognormvariate(8.3, 1.3)), len(text))
            start = chance.randrange(len(text) - size + 1)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            is_text = chance.random() < 0.8
            content = text[start : start + size] if is_text else chance.randbytes(size)
            if revised and number % 100 == 0:
                content += b"# revised\n"
            (folder / name).write_bytes(content)
            rows.append(f"copy,{name},{name},440,NA\n")
        (folder / "filelist.csv").write_text("".join(rows))
        makeself(folder, outer / f"run_package/CANN-opp-{part}-linux.x86_64.run")
    makeself(outer, archive.with_suffix(".part"))
    return archive.with_suffix(".part").rename(archive)


def main() -> None:
    options = parse_options(__doc__)
    work, jobs = options.work, str(CORES)
    out, log, rattler = work / "benchmark-out", work / "benchmark.log", peer(work, "rattler-build")

    def sdkpack(count: int, form: str, folder: Path) -> list[str | Path]:
        return [
            *(*SDKPACK, "--sdk", "cann-8.2.rc1", "--components", "toolkit", "--allow-unpinned"),
            *("--installer", stand_in(work, count), "--platform", "linux-64", "--jobs", jobs),
            *("--format", form, "--out", folder, "--cache", work / "cache"),
        ]

    measure(sdkpack(FILES, "tree", work / "cann-tree"), log)
    tree = next(path for path in (work / "cann-tree").iterdir() if path.is_dir())
    recipe = {
        "package": {"name": "cann-standin", "version": "8.2"},
        "build": {
            # Hard links, so that it pays for packing and hardly for copying.
            "script": {"content": 'cp -al "$TREE/." "$PREFIX"', "env": {"TREE": str(tree)}},
            "dynamic_linking": {"binary_relocation": False},
            "prefix_detection": {"ignore": True, "ignore_binary_files": True},
        },
    }
    (work / "recipe").mkdir(exist_ok=True)
    (work / "recipe/recipe.yaml").write_text(json.dumps(recipe))  # JSON is YAML
    contestants: dict[str, list[str | Path]] = {
        "rattler-build, from the tree": [
            *(rattler, "build", "--recipe", work / "recipe/recipe.yaml", "--output-dir", out),
            *("--package-format", "conda:3", "--compression-threads", jobs, "--test", "skip"),
        ],
        "sdkpack, from the installer": sdkpack(FILES, "conda", out),
        "sdkpack, ten times the files": sdkpack(10 * FILES, "conda", out),
    }

    def one_run(name: str) -> Measure:
        shutil.rmtree(out, ignore_errors=True)
        for count in (FILES, 10 * FILES):
            stand_in(work, count).touch()  # or sdkpack would remember its hash
            warm(stand_in(work, count))
        return measure(contestants[name], log)

    results = take_turns({name: partial(one_run, name) for name in contestants}, options.runs)
    floors = [floor_s([stand_in(work, n)], "balanced") for n in (FILES, 10 * FILES)]
    print_table(results, {"Floor s": dict(zip(list(contestants)[1:], floors, strict=True))})
    theirs, ours, tenfold = (result.wall_s for result in results.values())
    print(f"\nsdkpack is {theirs / ours:.2f} times as fast")
    print(f"Ten times the files take {tenfold / ours:.1f} times as long")
    for folder in (out, work / "cann-tree"):
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
