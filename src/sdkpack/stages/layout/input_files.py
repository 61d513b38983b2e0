"""The inputs as the layout stage gets them, and the listing that it keeps of each."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import msgspec

from sdkpack.model import Advance, Entry, Members
from sdkpack.model.comparison import Comparison
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.elf import Elf


class InputListing(msgspec.Struct):
    """What an input gave to the tree. With it, a later build need not read that input."""

    entries: list[Entry] = []
    elves: dict[str, Elf] = {}
    contents: dict[str, bytes] = {}  # of the base component's files, which every build packs anew
    licenses: dict[str, bytes] = {}  # by member
    path_files: dict[str, bytes] = {}  # by place in the tree
    outline: set[str] = set()  # the upper folders, for error messages
    pc_files: list[str] = []  # that the vendor's installer would write
    comparison: Comparison = msgspec.field(default_factory=Comparison)

    @property
    def unread_components(self) -> set[str]:
        """Those whose files `replay` cannot give."""
        return {
            e.component for e in self.entries if e.kind == "file" and e.path not in self.contents
        }

    @property
    def can_replay(self) -> bool:
        """Where an unknown part's files fit depends on the other inputs."""
        return not self.comparison.unknown_parts

    def replay(self, tree: TreeBuilder) -> None:
        for entry in self.entries:
            if entry.kind == "link":
                tree.add_link(entry)
            elif entry.path in self.contents:
                tree.add_file(entry, [self.contents[entry.path]])
            else:
                tree.add_unread(entry, self.elves.get(entry.path))


@dataclasses.dataclass(frozen=True)
class InputFile:
    """One input, ready to be read as often as needed."""

    name: str  # as the user knows it
    whole: Callable[[], Path]  # waits for a file that is still arriving
    size: int  # as far as it is known
    container: str
    open_members: Callable[[], Members]
    slow: bool = False
    listing: InputListing | None = None  # stands in for reading it
    advance: Advance = dataclasses.field(default=lambda _: None)  # for one who reads `whole`
