"""`init`: the files that a project starts with."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomlkit

from sdkpack.base.errors import suggest
from sdkpack.base.files import replace_file
from sdkpack.base.folders import ensure_own_folder
from sdkpack.base.text import words
from sdkpack.matrix.requests import expand
from sdkpack.model import Request, UsageError
from sdkpack.model.platforms import platform_named
from sdkpack.model.settings import MatrixEntry, listed
from sdkpack.pipeline.plan import resolve_request
from sdkpack.pipeline.site import Site
from sdkpack.settings import FILE_NAME, Settings

WORKFLOWS = {"github": ".github/workflows/sdkpack.yml", "gitlab": ".gitlab-ci.yml"}

_OPENING = """\
# What this project builds. After a change, run `sdkpack lock` and commit locks/.
# `sdkpack build` then builds from those locks. docs/settings.md in sdkpack has every key.
format = 1
"""
_TABLES = "tables"
_REMARKS = {
    "meta": "where `sdkpack catalog` adds new releases",
    "name": "names the locks, whatever their versions",
    "sdk": "`lock --update` stays within this; see `sdkpack list`",
    "platform": "each gets a lock of its own",
}
_EXAMPLES = {
    "components": ('"runtime"', "runtime, devel (the default), all, or names"),
    "with": ('["cudnn=9", "nccl"]', "companions; `sdkpack show` lists them"),
    "format": ('["conda", "bundle"]', "what a build writes to dist/"),
}
_CLOSING = """
# To let an advisory pass `sdkpack audit --fail-on`, name it and say why. An SDK that the
# table has no advisories for fails too, until it is waived as "no-data-SDK".
# [[waivers]]
# id = "CVE-..."
# reason = "why it does not matter here"
"""
_IGNORED = "/dist/\n/.sdkpack-cache/\n"
_COLUMN = 32  # of the remarks


def init(
    folder: Path | str = ".",
    entry: MatrixEntry | None = None,
    *,
    ci: str | None = None,
    settings: Settings | None = None,
) -> list[Path]:
    """Writes sdkpack.toml for `entry`, and the workflow of a `ci` service. Replaces no file."""
    folder = Path(folder)
    files = {}
    if entry:
        entry = _checked(entry, Site(settings))
        has_tables = not os.path.lexists(folder / _TABLES)  # else the name has another use
        files[folder / FILE_NAME] = _settings_text(entry, folder, has_tables)
        if has_tables:
            files[folder / _TABLES / ".gitkeep"] = ""
    elif not (ci and (folder / FILE_NAME).exists()):
        raise UsageError(
            f"{folder / FILE_NAME} is already there"
            if (folder / FILE_NAME).exists()
            else "no SDK is named",
            "To start a project, name what it builds, as with --sdk cu128 or --app "
            "requirements.txt. To add only a workflow to one, pass --ci.",
        )
    if ci:
        if ci not in WORKFLOWS:
            raise UsageError(f"unknown CI service {ci!r}", suggest(ci, WORKFLOWS))
        template = Path(__file__).with_name("workflows") / f"{ci}.yml"
        files[folder / WORKFLOWS[ci]] = template.read_text("utf-8")
    for path in filter(os.path.lexists, files):
        raise UsageError(
            f"{path} is already there",
            "Edit it, or run `sdkpack init` in an empty folder and merge the two. Nothing was "
            "written.",
        )
    if entry and not os.path.lexists(folder / ".gitignore"):
        files[folder / ".gitignore"] = _IGNORED
    for path, text in files.items():
        ensure_own_folder(path.parent)
        replace_file(path, text.encode())
    return list(files)


def _checked(entry: MatrixEntry, site: Site) -> MatrixEntry:
    """With its platforms spelt out. A slip shows now, and not at the first `lock`."""
    path = entry.app or entry.for_
    if path and not os.path.exists(path):
        raise UsageError(f"{path} does not exist", "Check the path.")
    platforms = []
    for request in expand([entry], Request()):
        if path:  # resolving it would take the network
            platforms.append(platform_named(request.platform))
        else:
            platforms.append(resolve_request(request, site).plan.lock.platform)
    return msgspec.structs.replace(entry, platform=words(platforms))


def _settings_text(entry: MatrixEntry, folder: Path, has_tables: bool) -> str:
    def relative(path: str) -> str:
        return Path(os.path.relpath(path, folder)).as_posix() if path else ""

    def one_or_list(values: Sequence[str]) -> str | list[str]:
        found = words(values)
        return found[0] if len(found) == 1 else found

    values = {
        "name": entry.name or ("app" if entry.app else "toolkit"),
        "sdk": one_or_list(entry.sdk),
        "for": relative(entry.for_),
        "app": relative(entry.app),
        "python": one_or_list(entry.python),
        "glibc": entry.glibc,
        "platform": listed(entry.platform),
        "chip": one_or_list(entry.chip),
        "source": "" if entry.source == Request.source else entry.source,
        "components": one_or_list(entry.components),
        "with": words(entry.with_),
        "without": words(entry.without),
        "format": words(entry.format),
        "compact": entry.compact,
        "split": entry.split,
    }
    lines = ["", "[[matrix]]"]
    if has_tables:
        lines.insert(0, _remarked(f'meta = "{_TABLES}"', _REMARKS["meta"]))
    for key, value in values.items():
        if value:
            lines.append(_remarked(tomlkit.dumps({key: value}).strip(), _REMARKS.get(key, "")))
        elif key in _EXAMPLES:
            example, remark = _EXAMPLES[key]
            lines.append(_remarked(f"# {key} = {example}", remark))
    return _OPENING + "".join(f"{line}\n" for line in lines) + _CLOSING


def _remarked(line: str, remark: str) -> str:
    return f"{line:<{_COLUMN}} # {remark}" if remark else line
