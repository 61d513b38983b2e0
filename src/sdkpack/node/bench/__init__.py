"""How fast is it? Each benchmark is built once, run several times, and its raw output kept."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sdkpack.base.errors import SdkpackError, UsageError, suggest
from sdkpack.base.folders import ensure_own_folder, sync_file
from sdkpack.node.bench.builder import Builder
from sdkpack.node.bench.parsers import parse
from sdkpack.node.bench.results import BenchmarkResult, BenchmarkRun, new_folder
from sdkpack.node.bench.settings import read_benchmarks
from sdkpack.node.installed import InstalledTree, NotTriedError
from sdkpack.node.processes import run
from sdkpack.tree.node_rules import Benchmark, filled


def bench(
    path: Path | str,
    names: Sequence[str] = (),
    *,
    settings: Path | str | None = None,
    out: Path | str = "bench-results",
    runs: int | None = None,
    interval: float | None = None,
    timeout: float | None = None,
    build_only: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> list[BenchmarkResult]:
    """Run the named benchmarks; failing that, the settings'; failing that, all that can run."""
    tree = InstalledTree(path)
    given = {"runs": runs, "interval": interval, "timeout": timeout}
    known, mentioned = read_benchmarks(tree, Path(settings) if settings else None, given)
    by_lower = {name.lower(): name for name in known}
    for name in names:
        if name.lower() not in by_lower:
            raise UsageError(f"unknown benchmark {name!r}", suggest(name, known))
    asked = [*dict.fromkeys(by_lower[name.lower()] for name in names)] or mentioned
    folder = new_folder(Path(out).absolute(), tree.host.name)
    results = []
    for name in asked or [name for name in known if name in tree.proof.benchmarks]:
        benchmark = known[name]
        result = BenchmarkResult(name, tree.host.name, tree.manifest.title, str(folder / name))
        result.unit = benchmark.unit
        result.lower_is_better = benchmark.lower_is_better
        ensure_own_folder(Path(result.folder))
        try:
            builder = Builder(tree, Path(result.folder), note)
            command = builder.prepare(benchmark)
            if build_only or not command:
                result.state = "built"
                result.detail = builder.built or "there is nothing to build"
            elif not asked and not tree.devices:
                raise NotTriedError(f"no {tree.proof.accelerator.name or 'device'}")
            else:
                _run_all(benchmark, command, builder, result, note)
        except SdkpackError as error:
            skipped = isinstance(error, NotTriedError) and not asked
            result.state = "skipped" if skipped else "failed"
            result.detail = f"{error.message}. {error.hint}".removesuffix(". ")
        result.save()
        results.append(result)
    return results


def _run_all(
    benchmark: Benchmark,
    command: list[str],
    builder: Builder,
    result: BenchmarkResult,
    note: Callable[[str], None],
) -> None:
    own = benchmark.environment
    variables = builder.variables | dict(
        zip(own, filled([*own.values()], builder.values), strict=True)
    )
    result.command = command
    for number in range(1, benchmark.runs + 1):
        time.sleep(benchmark.interval if number > 1 else 0)
        note(f"{result.benchmark}: run {number} of {benchmark.runs}")
        raw = Path(result.folder, f"run-{number}.txt")
        with raw.open("xb", buffering=0) as log:
            ran = run(command, variables, benchmark.timeout, raw.parent, log)
        sync_file(raw)
        parsed = parse(benchmark, ran.output)
        problem = ran.told(Path(command[0]).name) if ran.problem else parsed.problem
        if not problem and not parsed.figures and (benchmark.parser or benchmark.pattern):
            problem = f"its output is of an unknown form: {ran.last_words}"
        result.runs.append(
            BenchmarkRun(raw.name, ran.status, problem, parsed.figures, parsed.warnings)
        )
        result.minor = sorted({*result.minor, *parsed.minor})
        result.save()  # so that a kill loses no finished run
    bad = [item for item in result.runs if item.problem]
    result.state = "failed" if bad else "ok"
    if bad:
        result.detail = f"{len(bad)} of {len(result.runs)} runs: {bad[0].problem}"
