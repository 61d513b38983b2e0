"""`lock --check`, `diff` of two locks and `audit`, beside a command that only starts sdkpack."""

import shutil
from functools import partial

from harness import SDKPACK, measure, parse_options, print_table, take_turns

SETTINGS = """
[[matrix]]
sdk = ["cu118", "cu124", "cu128", "cu130"]
platform = ["linux-64", "win-64"]
source = "redist"
"""


def main() -> None:
    options = parse_options(__doc__)
    log, project = options.work / "benchmark.log", options.work / "project"
    shutil.rmtree(project, ignore_errors=True)
    project.mkdir()
    (project / "sdkpack.toml").write_text(SETTINGS)
    variables = {"SDKPACK_CONFIG": str(project / "sdkpack.toml"), "SDKPACK_OFFLINE": "1"}
    measure([*SDKPACK, "lock"], log, variables)
    locks = sorted(map(str, project.glob("locks/*-linux-64.json")))
    commands = {
        "cache dir": ["cache", "dir"],
        "lock --check": ["lock", "--check"],
        "diff": ["diff", locks[0], locks[-1]],
        "audit": ["audit", locks[0]],
    }
    contestants = {
        name: partial(measure, [*SDKPACK, *words], log, variables)
        for name, words in commands.items()
    }
    results = take_turns(contestants, options.runs)
    start = results["cache dir"].wall_s
    print_table(results, {"Times the start": {n: m.wall_s / start for n, m in results.items()}})


if __name__ == "__main__":
    main()
