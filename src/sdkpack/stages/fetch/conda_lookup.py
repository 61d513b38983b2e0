"""Pinning conda packages by name, from their channel's index.

A solver would refuse a partial mirror for the lack of packages that no build takes, so this
follows the dependencies itself.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import rattler
from rattler import RepoDataRecord

from sdkpack.base.errors import some
from sdkpack.base.workspace import workspace
from sdkpack.catalog import expand
from sdkpack.catalog.recipes import CondaNames
from sdkpack.model import IntegrityError, Reporter
from sdkpack.model.sources import NotInRegistryError
from sdkpack.settings import Settings
from sdkpack.stages.fetch.channel_index import download_index
from sdkpack.store.cache import Cache


class ChannelIndex:
    """A platform's packages, and those for every platform."""

    def __init__(self, subdirs: list[rattler.SparseRepoData]) -> None:
        self._subdirs = subdirs

    def newest_first(self, spec: str) -> list[RepoDataRecord]:
        name = rattler.PackageName(_name_in(spec))
        wanted = rattler.MatchSpec(spec)
        records = (record for subdir in self._subdirs for record in subdir.load_records(name))
        fitting = (record for record in records if wanted.matches(record))
        return sorted(fitting, key=lambda r: (r.version, r.build_number, r.file_name), reverse=True)


@contextmanager
def open_index(
    channel: str, platform: str, cache: Cache, settings: Settings, reporter: Reporter
) -> Iterator[ChannelIndex]:
    with ExitStack() as cleanup:
        subdirs = []
        for subdir in (platform, "noarch"):
            work = cleanup.enter_context(workspace(cache.scratch))
            path = download_index(f"{channel}/{subdir}", work, settings, reporter)
            try:
                records = rattler.SparseRepoData(rattler.Channel(channel), subdir, path)
            except Exception as error:  # rattler's errors share no base
                raise IntegrityError(f"the index of {channel} is damaged: {error}") from error
            subdirs.append(cleanup.enter_context(records))
        yield ChannelIndex(subdirs)


def look_up_packages(
    names: CondaNames, variables: Mapping[str, str], index: ChannelIndex
) -> dict[str, dict[str, object]]:
    """By input; a release need not have all. `variables["line"]` is the SDK's line, if any."""
    packages = {name: expand(package, variables) for name, package in names.inputs.items()}

    def fits(record: RepoDataRecord) -> bool:
        for spec in record.depends:
            name = _name_in(spec)
            if name == names.line_package and not _allows(spec, variables["line"]):
                return False
            # A package of headers names one build of its library, which must fit too.
            is_one_build = len(spec.split()) == 3 and name in packages.values()
            if is_one_build and not any(map(fits, index.newest_first(spec))):
                return False
        return True

    def best(spec: str) -> RepoDataRecord | None:
        return next(filter(fits, index.newest_first(spec)), None)

    specs = [expand(spec, variables) for spec in names.roots]
    for spec in specs:
        if not best(spec):
            versions = dict.fromkeys(str(r.version) for r in index.newest_first(_name_in(spec)))
            raise NotInRegistryError(
                f"{names.channel}, as this host reaches it, has no {spec}; "
                f"it has {some(list(versions), 12)}"
            )
    chosen: dict[str, RepoDataRecord] = {}
    for spec in specs:  # it grows
        if _name_in(spec) not in chosen and (record := best(spec)):
            chosen[_name_in(spec)] = record
            specs += record.depends
    rows: dict[str, dict[str, object]] = {}
    for name, package in packages.items():
        # What nothing depends on has the version of the input that it is named after.
        namesake = chosen.get(packages.get(name.partition("-")[0], ""))
        record = chosen.get(package) or (namesake and best(f"{package} =={namesake.version}"))
        if record and record.sha256:
            rows[name] = {
                "container": "conda",
                "channel": f"{names.channel}/{record.subdir}",
                "filename": record.file_name,
                "sha256": record.sha256.hex(),
                "size": record.size,
            }
    return rows


def _name_in(spec: str) -> str:
    return re.split(r"[^\w.-]", spec)[0]


def _allows(spec: str, line: str) -> bool:
    """`line` is a major version, or a major and a minor one."""
    wanted = rattler.VersionSpec(" ".join(spec.split()[1:2]) or "*")
    versions = [line] if "." in line else [f"{line}.{minor}" for minor in range(20)]
    return any(wanted.matches(rattler.Version(version)) for version in versions)
