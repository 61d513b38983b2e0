"""Streams one input's members into the tree. What is not wanted never lands."""

import dataclasses
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from sdkpack.base.paths import clean_path, follow, parents
from sdkpack.base.streams import read_chunks
from sdkpack.model import Blob, Chunk, Entry, IntegrityError, Lock, Member, Members, SdkpackError
from sdkpack.model.layout import BASE
from sdkpack.model.patterns import matches
from sdkpack.model.platforms import ELF_MACHINES
from sdkpack.stages.layout.builder import RECIPE_HINT, TreeBuilder
from sdkpack.stages.layout.elf import Elf
from sdkpack.stages.layout.input_files import InputListing
from sdkpack.stages.layout.router import Place, Router
from sdkpack.tree.writer import normal_mode

MAX_TEXT_BYTES = 8 << 20  # licences, and files that rules edit or read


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
        self._links: dict[str, str] = {}
        self._links_to_copy: list[str] = []  # a tree for Windows has no links
        self.router = Router(lock, blob.input)
        self.listing = InputListing()

    def needs_content(self, member: Member) -> bool:
        name = clean_path(member.path)
        return (
            self.router.wanted(name) is not None
            or matches(name, self._lock.layout.licenses)
            or any(e.content and pattern.search(name) for pattern, e in self._evidence)
        )

    def run(self, members: Members, open_again: Callable[[], Members]) -> None:
        with closing(members):
            for member in members:
                self._take(member, clean_path(member.path))
        if self._hard_links or self._links_to_copy:
            self._copy_links(open_again)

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
        member = self._weigh_evidence(member, name)
        if member.kind == "link":
            self._links[name] = member.target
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
            self._tree.add_link(link)
            self.listing.entries.append(link)
        elif member.kind == "hardlink":
            self._hard_links[clean_path(member.target)].append(name)
        else:
            raise SdkpackError(f"unsafe member {name}: it is a device, socket or pipe", RECIPE_HINT)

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
