"""Installs wheels with pypa's `installer`, straight into the stream."""

import base64
import configparser
import dataclasses
import os
import posixpath
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import Hash, RecordEntry
from installer.scripts import Script
from installer.sources import WheelFile
from installer.utils import Scheme, construct_record_file
from packaging.metadata import parse_email

from sdkpack import plugins
from sdkpack.archives import within_limits
from sdkpack.base.paths import clean_path
from sdkpack.base.text import printable
from sdkpack.model import Blob, Entry, Extractor, IntegrityError, Member, Members
from sdkpack.model.application import APP, minor_version, site_packages
from sdkpack.stages.layout.application.files import ApplicationWriter
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.stages.layout.reader import MAX_TEXT_BYTES
from sdkpack.tree.manifest import LICENSE_FOLDER, InstalledPackage

_LICENSE = re.compile(
    r"[^/]+\.dist-info/(?:licenses/(.+)|((?:licen[cs]e|copying|notice|authors)[^/]*))",
    re.IGNORECASE,
)
_MAX_LICENSE_NAME = 100  # a longer field is the licence's whole text
_FAULTS = (
    InstallerError,
    zipfile.BadZipFile,
    configparser.Error,
    AssertionError,
    KeyError,
    ValueError,
)


class _MemberStream:
    """What `installer` hands from the source to the destination, and does not read itself."""

    def __init__(self, member: Member) -> None:
        self.member = member


class _StreamedWheel(WheelFile):
    """Takes the contents from our extractor, which inflates twice as fast as zipfile."""

    def __init__(self, archive: zipfile.ZipFile, members: Members) -> None:
        super().__init__(archive)
        self._members = members

    def get_contents(self) -> Iterator[Any]:
        for member in self._members:
            name = clean_path(member.path)
            if member.kind == "link":  # pip makes a file of it too
                target = member.target.encode()
                member = Member(name, "file", size=len(target), content=[target])
            if member.kind == "file" and "__pycache__" not in name.split("/"):
                yield (name, "", ""), _MemberStream(member), bool(member.mode & 0o111)


class _TreeDestination(WheelDestination):
    def __init__(self, blob: Blob, name: str, python: str, writer: ApplicationWriter) -> None:
        self._blob = blob
        self._name = name
        self._writer = writer
        site = site_packages(python)
        self._folders = {
            "purelib": site,
            "platlib": site,
            "scripts": f"{APP}/bin",
            "headers": f"{APP}/include/python{minor_version(python)}/{name}",
            "data": APP,
        }

    def _entry(self, scheme: str, path: str) -> Entry:
        return Entry(f"{self._folders[scheme]}/{clean_path(path)}", APP, blob=self._blob.filename)

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        _, script = Script(name, module, attr, section).generate("python", "posix")
        source = script.partition(b"\n")[2]
        return _record(name, self._writer.add_script(self._entry("scripts", name), source))

    def write_file(
        self, scheme: Scheme, path: str | os.PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        name = os.fspath(path)
        entry = self._entry(scheme, name)
        if not isinstance(stream, _MemberStream):
            return _record(name, self._writer.add_text(entry, stream.read()))
        member = stream.member
        mode = 0o755 if is_executable or scheme == "scripts" else 0o644
        entry = dataclasses.replace(entry, mode=mode, size=member.size, member=member.path)
        content = member.content
        licence = _LICENSE.fullmatch(member.path)
        if member.size <= MAX_TEXT_BYTES and (licence or scheme == "scripts"):
            content = [text := b"".join(content)]
            if licence:
                place = f"{LICENSE_FOLDER}/{APP}/{self._name}/{licence[1] or licence[2]}"
                self._writer.add(dataclasses.replace(entry, path=place, mode=0o644), content)
            elif text.startswith(b"#!python"):
                return _record(name, self._writer.add_script(entry, text.partition(b"\n")[2]))
        return _record(name, self._writer.add(entry, content))

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        def prefix_of(other: Scheme) -> str | None:
            start = posixpath.relpath(f"/{self._folders[other]}", f"/{self._folders[scheme]}")
            return None if start == "." else f"{start}/"

        with construct_record_file(records, prefix_of) as stream:
            self._writer.add_text(self._entry(scheme, record_file_path), stream.read())


def _record(path: str, entry: Entry) -> RecordEntry:
    digest = base64.urlsafe_b64encode(bytes.fromhex(entry.sha256)).decode().rstrip("=")
    return RecordEntry(path, Hash("sha256", digest), entry.size)


def install_wheel(
    blob: Blob, file: InputFile, python: str, writer: ApplicationWriter
) -> InstalledPackage:
    name, _, version = blob.address.partition("==")
    # Not the extractor for wheels, which would move the files of NAME.data itself.
    extractor: Extractor = plugins.one("extractors", "zip")
    members = within_limits(extractor.members(file.whole(), file.advance))
    try:
        with zipfile.ZipFile(file.whole()) as archive, closing(members):
            archive.filename = blob.filename  # the cache names it by its hash
            source = _StreamedWheel(archive, members)
            metadata = archive.read(f"{source.dist_info_dir}/METADATA")
            destination = _TreeDestination(blob, name, python, writer)
            installer.install(source, destination, {"INSTALLER": b"sdkpack\n"})
    except _FAULTS as error:
        cause = printable(str(error)) or "an entry point is malformed"
        raise IntegrityError(
            f"it is not a wheel that can be installed: {cause}",
            "Require another version, or build the wheel again.",
        ) from error
    return InstalledPackage(name, version, _license_in(metadata), blob.filename)


def _license_in(metadata: bytes) -> str:
    fields, _ = parse_email(metadata)
    classifiers = fields.get("classifiers", [])
    named = [text.rpartition(" :: ")[2] for text in classifiers if text.startswith("License ::")]
    free_text = printable(fields.get("license", ""))
    if len(free_text) > _MAX_LICENSE_NAME or free_text.upper() == "UNKNOWN":
        free_text = ""
    return printable(fields.get("license_expression", "")) or free_text or "; ".join(named)
