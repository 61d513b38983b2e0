"""Requirement files, as pip documents them. The resolver gets only their plain requirements."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from sdkpack.base.text import decode, odd_character, read_limited, redact
from sdkpack.model import UsageError
from sdkpack.model.documents import MAX_DOCUMENT_BYTES
from sdkpack.stages.wheels.indexes import Indexes

MAX_FILES = 200
BUILD_ITS_WHEEL = (
    "sdkpack runs no package's code. Build its wheel, as with `pip wheel --no-deps`, and name "
    "that file in the requirements, or its folder in a line `-f FOLDER` there."
)

_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes")
# Only wheels are taken anyway, and all are pinned.
_WITHOUT_EFFECT = ("--prefer-binary", "--require-hashes", "--only-binary", "--use-feature")
_LOCATION = re.compile(r"[./~\\]|[A-Za-z]:[\\/]|[\w+]+://|[^\s@;\[]*(?:/|\.whl|\.tar\.gz|\.zip)")


@dataclass
class Requirements:
    wanted: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    hashes: dict[str, set[str]] = field(default_factory=dict)  # SHA-256s, by package
    indexes: Indexes = field(default_factory=Indexes)
    prereleases: bool = False
    python: str = ""  # that they were compiled for
    secrets: set[str] = field(default_factory=set)  # what variables put into the file

    def masked(self, text: str) -> str:
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "***")
        return text


def read_requirements(path: Path) -> Requirements:
    reader = _RequirementsReader()
    try:
        reader.read(path, reader.result.wanted, ())
    except UsageError as error:
        raise UsageError(reader.result.masked(error.message), error.hint) from None
    return reader.result


def plain_requirement(text: str, folder: Path, where: str) -> Requirement:
    """A path becomes `NAME @ URL`. Refuses what is neither in an index nor a wheel."""
    if _LOCATION.match(text):
        location, _, marker = text.partition(";")
        location, extras = re.findall(r"(.*?)(\[[\w, .-]*\])?$", location.strip())[0]
        url = location if "://" in location else _file_url(location, folder, where)
        text = f"{_wheel_name(url, where)}{extras} @ {url}" + (marker and f" ;{marker}")
    try:
        requirement = Requirement(text)
    except InvalidRequirement as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(
            f"{where}: {redact(text)[:200]!r} is not a requirement: {cause}{odd_character(text)}",
            "Write it as pip takes it, such as torch==2.14.1.",
        ) from None
    if requirement.url:
        if "://" not in requirement.url:
            requirement.url = _file_url(requirement.url.removeprefix("file:"), folder, where)
        _wheel_name(requirement.url, where)
    return requirement


def _file_url(location: str, folder: Path, where: str) -> str:
    """pip looks in the working folder. People also mean the folder of the file."""
    path = Path(os.path.expanduser(location))
    for candidate in (path, folder / path):
        if candidate.exists():
            return candidate.resolve().as_uri()
    raise UsageError(f"{where}: {location} does not exist", "Check the path.")


def _wheel_name(url: str, where: str) -> str:
    parts = urlsplit(url)
    try:
        if parts.scheme in ("http", "https", "file"):
            return parse_wheel_filename(unquote(parts.path.rpartition("/")[2]))[0]
    except InvalidWheelFilename:
        pass
    raise UsageError(
        f"{where}: {redact(url)} is not a wheel, so it cannot be pinned", BUILD_ITS_WHEEL
    )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line, and without its comment."""
    start, pieces = 1, []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).rstrip()
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).strip():
                yield start, whole
            start, pieces = number + 1, []


def _options(text: str, where: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(text.replace("\\", "/"))
    except ValueError as error:
        raise UsageError(f"{where}: {error}", "Correct that line.") from None
    while words:
        word = words.pop(0)
        if word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            name, value = _SHORT_OPTIONS.get(word[:2], word), word[2:]
        if not value and name not in _SWITCHES:
            if not words:
                raise _unknown(name, where)
            value = words.pop(0)
        yield name, value


def _unknown(option: str, where: str) -> UsageError:
    return UsageError(
        f"{where}: {redact(option)} is not an option that sdkpack takes there, or lacks its value",
        "docs/applications.md lists the options of a requirements file.",
    )


class _RequirementsReader:
    def __init__(self) -> None:
        self.result = Requirements()
        self._files = 0

    def read(self, path: Path, into: list[str], includers: tuple[Path, ...]) -> None:
        self._files += 1
        if path.resolve() in includers or self._files > MAX_FILES:
            raise UsageError(
                f"{path} includes itself, or over {MAX_FILES} files are included",
                "Check the lines with -r and -c.",
            )
        text = decode(read_limited(path, MAX_DOCUMENT_BYTES), path)
        if compiled_for := re.search(r"(?m)^# .* by pip-compile with Python (3\.\d+)", text):
            self.result.python = compiled_for[1]
        for number, line in _logical_lines(text):
            where = f"{path}, line {number}"
            line = re.sub(r"\$\{([A-Z0-9_]+)\}", partial(self._value, where), line)
            requirement, options = re.findall(r"(?s)(.*?)(?:(?:^|\s)(-[-a-z].*))?$", line)[0]
            if requirement:
                self._add(requirement.strip(), options, into, path, where)
                continue
            for name, value in _options(options, where):
                if name in ("--requirement", "--constraint"):
                    inner = into if name == "--requirement" else self.result.constraints
                    self.read(_included(value, path, where), inner, (*includers, path.resolve()))
                else:
                    self._set(name, value, path, where)

    def _value(self, where: str, found: re.Match[str]) -> str:
        variable = found[1]
        if variable not in os.environ:
            raise UsageError(f"{where}: the variable {variable} is not set", "Set it.")
        self.result.secrets.add(os.environ[variable])
        return os.environ[variable]

    def _add(self, text: str, options: str, into: list[str], path: Path, where: str) -> None:
        requirement = plain_requirement(text, path.parent, where)
        into.append(str(requirement))
        for name, value in _options(options, where):
            if name != "--hash":
                raise _unknown(name, where)
            if not re.fullmatch(r"sha256:[0-9a-f]{64}", value.lower()):
                raise UsageError(
                    f"{where}: {value[:80]} is not a SHA-256", "Write --hash=sha256:DIGITS."
                )
            hashes = self.result.hashes.setdefault(canonicalize_name(requirement.name), set())
            hashes.add(value.lower().removeprefix("sha256:"))

    def _set(self, name: str, value: str, path: Path, where: str) -> None:
        indexes = self.result.indexes
        if name == "--index-url":
            indexes.default = value
        elif name == "--extra-index-url":
            indexes.extra.append(value)
        elif name == "--find-links":
            if "://" not in value:  # here, pip looks beside the file first
                beside = path.parent / value
                value = _file_url(str(beside) if beside.exists() else value, path.parent, where)
            indexes.find_links.append(value)
        elif name == "--trusted-host":
            indexes.trusted_hosts.append(value)
        elif name == "--no-index":
            indexes.no_index = True
        elif name == "--pre":
            self.result.prereleases = True
        elif name == "--editable":
            raise UsageError(
                f"{where}: the editable requirement {redact(value)} cannot be pinned",
                f"If it is your own project, take that line out. {BUILD_ITS_WHEEL}",
            )
        elif name == "--no-binary":
            if value != ":none:":
                raise UsageError(f"{where}: --no-binary asks to build {value}", BUILD_ITS_WHEEL)
        elif name not in _WITHOUT_EFFECT:
            raise _unknown(name, where)


def _included(value: str, includer: Path, where: str) -> Path:
    if "://" in value:
        raise UsageError(
            f"{where}: {redact(value)} may change at any time",
            "Download that file, and name the copy.",
        )
    if not (path := includer.parent / value).is_file():
        raise UsageError(f"{where}: there is no file {path}", "Check the path.")
    return path
