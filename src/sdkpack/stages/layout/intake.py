"""Streams one input's members into the tree. What is not wanted never lands."""

import dataclasses
import posixpath
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from sdkpack.installer.files import human_size, read_chunks
from sdkpack.installer.paths import clean_path
from sdkpack.installer.writer import normal_mode
from sdkpack.model import Blob, Chunk, Entry, IntegrityError, Lock, Member, Members, SdkpackError
from sdkpack.model.patterns import matches
from sdkpack.model.platforms import ELF_MACHINES
from sdkpack.stages.layout.router import Place, Router
from sdkpack.stages.layout.tree import RECIPE_HINT, Tree

MAX_MEMBERS = 2_000_000
MAX_UNPACKED_BYTES = 1 << 40
MAX_TEXT_BYTES = 8 << 20  # licences, and files that rules edit or read


class Intake:
    def __init__(self, lock: Lock, blob: Blob, tree: Tree, scratch: Path) -> None:
        self._lock, self._blob, self._tree, self._scratch = lock, blob, tree, scratch
        self._evidence = [e for e in lock.layout.evidence if matches(blob.input, (e.input,))]
        self._hard_links: dict[str, list[tuple[str, Place]]] = defaultdict(list)
        self.router = Router(lock, blob.input)
        self.licenses: dict[str, bytes] = {}  # by member
        self.path_files: dict[str, bytes] = {}  # by place in the tree
        self.outline: set[str] = set()  # the upper folders, for error messages

    def run(self, open_members: Callable[[], Members]) -> None:
        unpacked = 0
        with closing(open_members()) as members:
            for count, member in enumerate(members):
                unpacked += member.size
                if count >= MAX_MEMBERS or unpacked > MAX_UNPACKED_BYTES:
                    raise SdkpackError(
                        f"it holds over {MAX_MEMBERS} members or {human_size(MAX_UNPACKED_BYTES)}",
                        "No toolkit is that large. Check that it is the file you meant.",
                    )
                self._take(member, clean_path(member.path))
        if self._hard_links:
            self._copy_hard_links(open_members)

    def _take(self, member: Member, name: str) -> None:
        if member.kind == "folder" or not name:
            return
        self.outline.add("/".join(name.split("/")[:2]))
        member = self._weigh_evidence(member, name)
        if member.kind == "file" and matches(name, self._lock.layout.licenses):
            self.licenses[name] = _text(member)
        elif (place := self.router.wanted(name)) is None:
            return
        elif member.kind == "file":
            self._add_file(member, name, place)
        elif member.kind == "link":
            target = self.router.link_target(name, member.target, place)
            entry = self._entry(name, place)
            self._tree.add_link(dataclasses.replace(entry, kind="link", mode=0o777, target=target))
        elif member.kind == "hardlink":
            self._hard_links[clean_path(member.target)].append((name, place))
        else:
            raise SdkpackError(f"unsafe member {name}: it is a device, socket or pipe", RECIPE_HINT)

    def _entry(self, name: str, place: Place) -> Entry:
        return Entry(place.path, place.component, blob=self._blob.filename, member=name)

    def _add_file(self, member: Member, name: str, place: Place) -> None:
        layout = self._lock.layout
        entry = dataclasses.replace(
            self._entry(name, place), mode=normal_mode(member.mode), size=member.size
        )
        content: Iterable[Chunk] = member.content
        edits = [edit for edit in layout.edits if matches(place.path, edit.files)]
        is_path_file = any(place.path == file.path for file in layout.path_files)
        if edits or is_path_file:
            text, reasons = _text(member), []
            for edit in edits if b"\0" not in text else ():
                pattern, replacement = edit.pattern.encode(), edit.replacement.encode()
                text, count = re.subn(pattern, replacement.replace(b"\\", rb"\\"), text)
                reasons += [edit.why] if count else []
            if is_path_file:
                self.path_files[place.path] = text
            entry = dataclasses.replace(entry, size=len(text), edit="; ".join(reasons))
            content = [text]
        self._tree.add_file(entry, content)
        self._check_machine(name, place.path)

    def _check_machine(self, name: str, path: str) -> None:
        layout, elf = self._lock.layout, self._tree.elves.get(path)
        # Elsewhere a toolkit may rightly hold programs for remote targets.
        if elf and posixpath.dirname(path) in layout.library_folders + layout.program_folders:
            found = ELF_MACHINES.get(elf.machine, self._lock.platform)
            if found != self._lock.platform:
                raise _another("platform", found, self._lock.platform, name)

    def _weigh_evidence(self, member: Member, name: str) -> Member:
        for evidence in self._evidence:
            found = re.search(evidence.member, name)
            if found and evidence.content:
                text = _text(member)
                member = dataclasses.replace(member, content=[text])
                found = re.search(evidence.content, text.decode(errors="replace"))
            if found and found[1] != evidence.expect:
                raise _another(evidence.what, found[1], evidence.expect, name)
        return member

    def _copy_hard_links(self, open_members: Callable[[], Members]) -> None:
        """A hard link's content has gone by, perhaps unwanted, so a second pass fetches it."""
        with closing(open_members()) as members:
            for member in members:
                wanted = self._hard_links.pop(clean_path(member.path), [])
                if not wanted:
                    continue
                if member.kind != "file":
                    for name, _ in wanted:
                        self._take(member, name)
                    continue
                with tempfile.TemporaryFile(dir=self._scratch) as spool:
                    spool.writelines(member.content)
                    for name, place in wanted:
                        spool.seek(0)
                        copy = dataclasses.replace(member, content=read_chunks(spool))
                        self._add_file(copy, name, place)
        for target, ((name, _), *_) in self._hard_links.items():
            raise IntegrityError(f"{name} is a hard link to {target}, which it lacks", RECIPE_HINT)


def _text(member: Member) -> bytes:
    if member.size > MAX_TEXT_BYTES:
        raise SdkpackError(f"{member.path} is too large for a text file", RECIPE_HINT)
    return b"".join(member.content)


def _another(what: str, found: str, expected: str, member: str) -> SdkpackError:
    return IntegrityError(
        f"it is for another {what}: {found}, not {expected} (judging by {member})",
        "Give the file that fits this build, or change --sdk, --platform or --with.",
    )
