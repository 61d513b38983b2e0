"""What an input gave to the tree. With it, a later build need not read that input."""

import msgspec

from sdkpack.model import Entry
from sdkpack.stages.layout.elf import Elf
from sdkpack.stages.layout.tree import Tree


class Reading(msgspec.Struct):
    entries: list[Entry] = []
    elves: dict[str, Elf] = {}
    contents: dict[str, bytes] = {}  # of the base component's files, which every build packs anew
    licenses: dict[str, bytes] = {}  # by member
    path_files: dict[str, bytes] = {}  # by place in the tree
    outline: set[str] = set()  # the upper folders, for error messages

    @property
    def unread_components(self) -> set[str]:
        """Those whose files `replay` cannot give."""
        return {
            e.component for e in self.entries if e.kind == "file" and e.path not in self.contents
        }

    def replay(self, tree: Tree) -> None:
        for entry in self.entries:
            if entry.kind == "link":
                tree.add_link(entry)
            elif entry.path in self.contents:
                tree.add_file(entry, [self.contents[entry.path]])
            else:
                tree.add_unread(entry, self.elves.get(entry.path))
