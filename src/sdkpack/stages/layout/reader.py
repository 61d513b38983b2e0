"""Streams one input's members into the tree. What is not wanted never lands."""

import dataclasses
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from sdkpack import plugins
from sdkpack.base.paths import clean_path, follow, parents
from sdkpack.base.patterns import matches
from sdkpack.base.streams import read_chunks
from sdkpack.model import (
    Blob,
    Chunk,
    Entry,
    Extractor,
    IntegrityError,
    Lock,
    Member,
    Members,
    SdkpackError,
)
from sdkpack.model.layout import BASE
from sdkpack.model.platforms import ELF_MACHINES
from sdkpack.stages.layout.builder import RECIPE_HINT, TreeBuilder
from sdkpack.stages.layout.elf import Elf
from sdkpack.stages.layout.input_files import InputListing
from sdkpack.stages.layout.router import Place, Router
from sdkpack.stages.layout.self_check import SelfCheck
from sdkpack.stages.layout.unknown_parts import FreePlaces, WaitingMembers
from sdkpack.tree.writer import normal_mode

MAX_TEXT_BYTES = 8 << 20  # licences, and files that rules edit or read
MAX_INNER_ARCHIVE_BYTES = 16 << 20


class InputReader:
    def __init__(self, lock: Lock, blob: Blob, tree: TreeBuilder, scratch: Path) -> None:
        self._lock = lock
        self._blob = blob
        self._tree = tree
        self._scratch = scratch
        # Inner installers' names are guesswork, which must not overrule a hash.
        evidence = () if lock.layout.assembly and blob.pinned else lock.layout.evidence
        self._evidence = [
            (re.compile(item.member), item)
            for item in evidence
            if matches(blob.input, (item.input,))
        ]
        # The files that rules edit or read.
        self._texts = (
            *(glob for edit in lock.layout.edits for glob in edit.files),
            *(file.path for file in lock.layout.path_files),
        )
        self._hard_links: dict[str, list[str]] = defaultdict(list)
        self._hard_link_ends: dict[str, str] = {}
        self._links: dict[str, str] = {}
        self._links_to_copy: list[str] = []  # a tree for Windows has no links
        self.router = Router(lock, blob.input)
        self.listing = InputListing()
        self._check = SelfCheck(lock, blob.input, self.router)
        self._waiting = WaitingMembers(scratch / f"{blob.input}.unknown")
        self._was_read = False

    def needs_content(self, member: Member) -> bool:
        name = clean_path(member.path)
        return (
            self.router.wanted(name) is not None
            or matches(name, self._lock.layout.licenses)
            or matches(name, tuple(self._lock.layout.inner_archives))
            or self._check.syntax_of(name) is not None
            or any(e.content and pattern.search(name) for pattern, e in self._evidence)
        )

    def run(self, members: Members, open_again: Callable[[], Members]) -> None:
        with closing(members):
            for member in members:
                self._take(member, clean_path(member.path))
        if self._hard_links or self._links_to_copy:
            self._copy_links(open_again)
        self.listing.pc_files = self._check.pc_files
        self._was_read = True

    def place_unknown_parts(self) -> None:
        """Call it once every input has been read."""
        if not self._waiting.members:
            return
        places = FreePlaces(self._tree)
        with closing(self._waiting):
            for waiting in self._waiting.members:
                entry = waiting.entry
                if path := self._check.vendor_path(entry.member):
                    path = self.router.moved(path, entry.component)
                    entry = dataclasses.replace(entry, path=path)
                if cause := places.claim(entry):
                    self._check.note_misfit(waiting.part, entry.member, cause)
                    continue
                self._check.note_placed(waiting.part, entry.member, entry.path)
                if entry.kind == "link":
                    self._tree.add_link(entry)
                elif matches(entry.path, self._texts) and entry.size <= MAX_TEXT_BYTES:
                    self._tree.add_file(*self._edited(entry, self._waiting.content(waiting)))
                else:
                    self._tree.add_file(entry, self._waiting.content(waiting))

    def compare(self) -> None:
        """Call it once the tree is whole. An input that was not read has its result already."""
        if self._was_read:
            self.listing.comparison = self._check.comparison(self._tree, self.listing.licenses)

    def examine(self, member: Member, name: str) -> Member:
        """For a member that someone else will place: weighs its evidence and keeps a licence."""
        if member.kind != "file":
            return member
        member = self._weigh_evidence(member, name)
        if matches(name, self._lock.layout.licenses):
            self.listing.licenses[name] = text_of(member)
            return dataclasses.replace(member, content=[self.listing.licenses[name]])
        return member

    def _take(self, member: Member, name: str) -> None:
        if member.kind == "folder" or not name:
            return
        self.listing.outline.add("/".join(name.split("/")[:2]))
        member = self._open_if_archive(self._weigh_evidence(member, name), name)
        if self._check.see(member, name):
            return
        if member.kind == "link":
            self._links[name] = member.target
        if member.kind == "hardlink":
            twin = clean_path(member.target)
            self._hard_link_ends[name] = self._hard_link_ends.get(twin, twin)
        if member.kind == "file" and matches(name, self._lock.layout.licenses):
            self.listing.licenses[name] = text_of(member)
        elif (place := self.router.wanted(name)) is None:
            return
        elif member.kind == "file":
            self._place_file(member, name, place)
        elif member.kind == "link" and self._lock.for_windows:
            self._links_to_copy.append(name)
        elif member.kind == "link":
            if (target := self.router.link_target(name, member.target, place)) is None:
                return
            link = Entry(place.path, place.component, "link", 0o777, target=target)
            link = dataclasses.replace(link, blob=self._blob.filename, member=name)
            if place.unknown_part:
                self._waiting.add(link, place.unknown_part)
            else:
                self._tree.add_link(link)
                self.listing.entries.append(link)
        elif member.kind == "hardlink":
            self._hard_links[self._hard_link_ends[name]].append(name)
        elif place.unknown_part:
            self._check.note_misfit(place.unknown_part, name, "it is a device, socket or pipe")
        else:
            raise SdkpackError(f"unsafe member {name}: it is a device, socket or pipe", RECIPE_HINT)

    def _open_if_archive(self, member: Member, name: str) -> Member:
        """Takes the members of an inner archive, as if it were a folder too."""
        archives = self._lock.layout.inner_archives
        container = next((archives[glob] for glob in archives if matches(name, (glob,))), None)
        if container is None or member.kind != "file":
            return member
        if member.size > MAX_INNER_ARCHIVE_BYTES:
            self._check.skip(name, f"it is over {MAX_INNER_ARCHIVE_BYTES >> 20} MiB")
            return member
        content = b"".join(member.content)
        extractor: Extractor = plugins.one("extractors", container)
        try:
            inside = [
                (dataclasses.replace(inner, content=list(inner.content)), clean_path(inner.path))
                for inner in extractor.nested_members([content], len(content))
            ]
        except SdkpackError as error:
            self._check.skip(name, error.message)
        else:
            for inner, path in inside:
                self._take(inner, f"{name}/{path}")
        return dataclasses.replace(member, content=[content])

    def add_file(self, entry: Entry, content: Iterable[Chunk]) -> None:
        if matches(entry.path, self._texts):
            entry, content = self._edited(entry, content)
        if entry.component == BASE and entry.size <= MAX_TEXT_BYTES:
            self.listing.contents[entry.path] = b"".join(content)
            content = [self.listing.contents[entry.path]]
        self._tree.add_file(entry, content)
        if (taken := self._tree.entries.get(entry.path)) is None:
            return
        # The path may have an earlier owner, whose content is the same.
        is_ours = taken.member == entry.member and taken.blob == entry.blob
        self.listing.entries.append(taken if is_ours else entry.hashed(taken.sha256))
        if elf := self._tree.elves.get(entry.path):
            self._check_machine(entry, elf)
            self.listing.elves[entry.path] = elf

    def _place_file(self, member: Member, name: str, place: Place) -> None:
        entry = Entry(
            place.path,
            place.component,
            mode=normal_mode(member.mode),
            size=member.size,
            blob=self._blob.filename,
            member=name,
        )
        if place.unknown_part:
            self._waiting.add(entry, place.unknown_part, member.content)
        else:
            self.add_file(entry, member.content)

    def _edited(self, entry: Entry, content: Iterable[Chunk]) -> tuple[Entry, list[bytes]]:
        layout = self._lock.layout
        text = text_of(Member(entry.member, "file", size=entry.size, content=content))
        reasons = [entry.edit] if entry.edit else []
        if b"\0" not in text:
            for edit in layout.edits:
                if matches(entry.path, edit.files):
                    pattern = edit.pattern.encode()
                    replacement = edit.replacement.encode()
                    text, count = re.subn(pattern, replacement.replace(b"\\", rb"\\"), text)
                    if count:
                        reasons.append(edit.why)
        if any(entry.path == file.path for file in layout.path_files):
            self.listing.path_files[entry.path] = text
        return dataclasses.replace(entry, size=len(text), edit="; ".join(reasons)), [text]

    def _check_machine(self, entry: Entry, elf: Elf) -> None:
        layout = self._lock.layout
        # Elsewhere a toolkit may rightly hold programs for remote targets.
        if posixpath.dirname(entry.path) in layout.library_folders + layout.program_folders:
            found = ELF_MACHINES.get(elf.machine, self._lock.platform)
            if found != self._lock.platform:
                raise _another("platform", found, self._lock.platform, entry.member)

    def _weigh_evidence(self, member: Member, name: str) -> Member:
        for pattern, evidence in self._evidence:
            found = pattern.search(name)
            if found and evidence.content:
                text = text_of(member)
                member = dataclasses.replace(member, content=[text])
                found = re.search(evidence.content, text.decode(errors="replace"))
            if found and not matches(found[1].lower(), (evidence.expect.lower(),)):
                raise _another(evidence.what, found[1], evidence.expect, name)
        return member

    def _copy_links(self, open_members: Callable[[], Members]) -> None:
        """A link's content has gone by, perhaps unwanted, so a second pass fetches it."""
        ends: dict[str, list[str]] = defaultdict(list)
        for name in self._links_to_copy:
            if end := follow(name, self._links):
                ends[end].append(name)
        with closing(open_members()) as members:
            for member in members:
                path = clean_path(member.path)
                names = self._hard_links.pop(path, [])
                if member.kind != "file":
                    for name in names:
                        self._take(member, name)
                    continue
                for top in (path, *parents(path)):
                    names += [link + path[len(top) :] for link in ends.get(top, ())]
                self._add_copies(member, names)
        for target, (name, *_) in self._hard_links.items():
            raise IntegrityError(f"{name} is a hard link to {target}, which it lacks", RECIPE_HINT)

    def _add_copies(self, member: Member, names: Sequence[str]) -> None:
        places = {name: place for name in names if (place := self.router.wanted(name))}
        if not places:
            return
        with tempfile.TemporaryFile(dir=self._scratch) as spool:
            spool.writelines(member.content)
            for name, place in places.items():
                spool.seek(0)
                copy = dataclasses.replace(member, content=read_chunks(spool))
                self._place_file(copy, name, place)


def text_of(member: Member) -> bytes:
    if member.size > MAX_TEXT_BYTES:
        raise SdkpackError(f"{member.path} is too large for a text file", RECIPE_HINT)
    return b"".join(member.content)


def _another(what: str, found: str, expected: str, member: str) -> SdkpackError:
    return IntegrityError(
        f"it is for another {what}: {found}, not {expected} (judging by {member})",
        "Give the file that fits this build, or change --sdk, --platform or --with.",
    )
