"""The user's settings for benchmarks, in TOML or JSON, laid over the recipe's."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sdkpack.base.errors import UsageError, check_format, suggest
from sdkpack.base.records import from_plain
from sdkpack.base.text import decode, loads_toml, read_limited
from sdkpack.node.bench.builder import SYSTEMS, carried
from sdkpack.node.bench.parsers import PARSERS
from sdkpack.node.installed import InstalledTree
from sdkpack.tree.node_rules import Benchmark

FORMAT = 1
_MAX_SETTINGS_BYTES = 1 << 20
_OTHER_NAMES = {"num_runs": "runs"}


def read_benchmarks(
    tree: InstalledTree, path: Path | None, options: Mapping[str, object]
) -> tuple[dict[str, Benchmark], list[str]]:
    """All that are known, and the names of those that the file has."""
    known = {name: Benchmark(source=name) for name in carried(tree)} | tree.proof.benchmarks
    given = {name: value for name, value in options.items() if value is not None}
    tables = _read(path) if path else {}
    spelling = {name.lower(): name for name in known}
    tables = {spelling.get(name.lower(), name): table for name, table in tables.items()}
    for name in dict.fromkeys([*known, *tables]):
        usual = dataclasses.asdict(known.get(name, Benchmark()))
        try:
            own = (
                _fields(name, tables[name], path.absolute().parent)
                if path and name in tables
                else {}
            )
            known[name] = _checked(from_plain(Benchmark, usual | own | given, name))
        except ValueError as error:
            origin = f"{path}: " if name in tables else ""
            raise UsageError(f"{origin}{name}: {error}", "See docs/nodes.md.") from error
        if not (known[name].command or known[name].source):
            others = suggest(name, spelling.values())
            raise UsageError(f"{path}: {name} has no `command` or `source`", others)
    return known, list(tables)


def _read(path: Path) -> dict[str, Any]:
    text = decode(read_limited(path, _MAX_SETTINGS_BYTES), path)
    kind, loads = ("JSON", json.loads) if text.lstrip().startswith("{") else ("TOML", loads_toml)
    try:
        document: dict[str, Any] = loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid {kind}: {error}", "Correct that place.") from error
    check_format(document.pop("format", FORMAT), FORMAT, path)
    return document


def _fields(name: str, table: object, base: Path) -> dict[str, object]:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", name):
        raise ValueError("that is not a plain name")
    if not isinstance(table, dict) or not isinstance(inputs := table.pop("inputs", {}), dict):
        raise ValueError("it should be a table")
    plain = {key.lower().replace("-", "_"): value for key, value in (inputs | table).items()}
    fields = {_OTHER_NAMES.get(key, key): value for key, value in plain.items()}
    for key in ("config", "source", "mpi"):
        if isinstance(value := fields.get(key), str) and value and (base / value).exists():
            fields[key] = str(base / value)
    return fields


def _checked(benchmark: Benchmark) -> Benchmark:
    for value, known in ((benchmark.parser, PARSERS), (benchmark.system, SYSTEMS)):
        if value and value.lower() not in known:
            raise ValueError(f"{value!r} is unknown. {suggest(value, known)}")
    if benchmark.pattern and not re.compile(benchmark.pattern).groupindex:
        raise ValueError("`pattern` needs a named group, such as (?P<rate>[0-9.]+)")
    return benchmark
