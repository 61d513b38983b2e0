"""Each component's own version, such as cuBLAS 12.8.4.1 in CUDA 12.8.1."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from sdkpack.base.patterns import matches
from sdkpack.model import Component, Entry, Lock
from sdkpack.model.layout import BASE, OwnVersions
from sdkpack.stages.layout.builder import TreeBuilder

_VERSION = re.compile(r"\d{1,9}(\.\d{1,9}){1,5}")


def own_versions(
    lock: Lock, tree: TreeBuilder, components: Sequence[Component], texts: Mapping[str, bytes]
) -> dict[str, str]:
    """By component. `texts` are the base component's files."""
    rules = lock.layout.own_versions
    if rules is None:
        return {}
    by_part = _by_part(texts.get(rules.file, b""))
    files = defaultdict(list)
    for entry in tree.entries.values():
        if entry.kind == "file" and entry.blob:
            files[entry.component].append(entry)
    found = {}
    for component in components:
        # An optional one gathers several parts.
        if component.name == BASE or component.companion or component.optional:
            continue
        own = files[component.name]
        main = [entry for entry in own if matches(entry.path, component.required[:1])] or own
        first = min(main, key=lambda entry: entry.path, default=None)
        if first and (version := _version_of(first, by_part, rules)):
            found[component.name] = version
    return found


def _by_part(content: bytes) -> dict[str, str]:
    """From the vendor's file, which maps each part to a `version`."""
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return {part: str(fields["version"]) for part, fields in json.loads(content).items()}
    return {}


def _version_of(entry: Entry, by_part: Mapping[str, str], rules: OwnVersions) -> str | None:
    told = [by_part.get(folder, "") for folder in entry.member.split("/")[:2]]
    for pattern, name in ((rules.in_input_name, entry.blob), (rules.in_file_name, entry.path)):
        if pattern and (found := re.search(pattern, name)):
            told.append(found[1])
    return next(filter(_VERSION.fullmatch, told), None)
