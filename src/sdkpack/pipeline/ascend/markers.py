"""Telling Huawei's packages apart by the installers inside them."""

import itertools
from contextlib import closing
from pathlib import Path

from sdkpack.base.patterns import matches
from sdkpack.model import Blob, Extractor, Lock
from sdkpack.model.ascend import AscendInstall, AscendRules
from sdkpack.stages.layout.ascend.nesting import inner_names

_NAMES_TO_SAMPLE = 200


def blobs_by_marker(lock: Lock, rules: AscendRules, path: Path, extractor: Extractor) -> list[Blob]:
    """The input whose marker the first inner installers have; else those that need no marker."""
    members = extractor.members(path, lambda _: None)
    with closing(inner_names(members, extractor.name == "zip")) as names:
        sample = list(itertools.islice(names, _NAMES_TO_SAMPLE))
    found = {
        install.marker
        for install in rules.inputs.values()
        if install.marker and any(matches(name, (install.marker,)) for name in sample)
    }
    wanted = found or {""}
    return [b for b in lock.blobs if rules.inputs.get(b.input, AscendInstall()).marker in wanted]
