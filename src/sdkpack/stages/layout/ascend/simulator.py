"""Does in memory what an inner installer would do on disk."""

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from sdkpack.model import SdkpackError
from sdkpack.model.layout import AscendInstall, AscendRules, Rule
from sdkpack.model.patterns import below, matches
from sdkpack.stages.layout.ascend.contents import Leaf
from sdkpack.stages.layout.ascend.filelist import COPIES, HINT, FilelistRow, parse_filelist
from sdkpack.stages.layout.ascend.nesting import InnerInstaller
from sdkpack.stages.layout.ascend.overlay import Folder, Overlay
from sdkpack.stages.layout.router import relative

MAX_FILELIST_BYTES = 256 << 20
_MAX_SCRIPT_BYTES = 1 << 20


class InstallSimulator:
    """Installs the parts of one input."""

    def __init__(
        self, assembly: AscendRules, install: AscendInstall, overlay: Overlay, component: str
    ) -> None:
        self._assembly = assembly
        self._install = install
        self._overlay = overlay
        self._component = component
        self.wheels: list[Leaf] = []  # that the vendor's scripts would give to pip

    def install(self, part: InnerInstaller) -> bool:
        """False if the part has neither a file list nor a handler."""
        rows = self._filelist(part)
        handlers = [h for h in self._assembly.handlers if matches(part.name, (h.name,))]
        if rows is not None:
            self._by_rows(part, rows)
        for handler in handlers:
            self._by_rules(part, handler.rules)
        return rows is not None or bool(handlers)

    def _filelist(self, part: InnerInstaller) -> list[FilelistRow] | None:
        name = self._assembly.filelist
        lists = [(p, leaf) for p, leaf in part.listing if p.rpartition("/")[2] == name]
        # The part's own is the largest; one for the vendor's version manager lies beside it.
        for _, leaf in sorted(lists, key=lambda item: ("manager" in item[0], -item[1].size)):
            if leaf.size > MAX_FILELIST_BYTES:
                raise SdkpackError(f"its file list is over {MAX_FILELIST_BYTES >> 20} MiB", HINT)
            content = b"".join(self._overlay.contents.chunks(leaf))
            if (rows := parse_filelist(content, self._assembly.filelist_variables)) is not None:
                return rows
        return None

    def _by_rules(self, part: InnerInstaller, rules: Sequence[Rule]) -> None:
        for path, leaf in part.listing:
            for rule in rules:
                if rest := below(path, rule.folder, rule.only):
                    self._overlay.put(posixpath.join(rule.to, rest), leaf)
                    break

    def _by_rows(self, part: InnerInstaller, every_row: list[FilelistRow]) -> None:
        rows = [row for row in every_row if row.is_for(self._install)]
        copies = [row for row in rows if row.operation in COPIES]
        for row in rows:
            if row.operation == "mkdir":
                self._mkdir(row)
        wheels = {path: leaf for path, leaf in part.listing if path.endswith(".whl")}
        if self._copies_all(part, [row for row in every_row if row.operation in COPIES]):
            self._copy("", part.files, None)
            self.wheels += wheels.values()
            return
        for row in copies:
            if (source := part.files.find(row.source)) is None:
                raise SdkpackError(
                    f"line {row.line} of its file list copies {row.source}, which it lacks", HINT
                )
            if not (row.keeps_existing and self._overlay.root.find(row.destination) is not None):
                whole = row.operation == "copy_entity" or isinstance(source, Leaf)
                self._copy(row.destination, source, row.mode if whole else None)
            self._link(row)
        for row in rows:
            leaf = self._overlay.root.find(row.destination) if row.operation == "del" else None
            if isinstance(leaf, Leaf) and row.mode is not None:
                self._overlay.put(row.destination, replace(leaf, mode=row.mode))
        # A wheel that has a row of its own, or none at all; not one deep in a copied folder.
        listed = tuple(f"{r.source}/" for r in every_row)
        named = {r.source for r in copies}
        self.wheels += [
            leaf for p, leaf in wheels.items() if p in named or not f"{p}/".startswith(listed)
        ]

    def _copies_all(self, part: InnerInstaller, copies: list[FilelistRow]) -> bool:
        """Whether the payload has the installed layout already: by its scripts, or by its looks."""
        scripts = self._assembly.copy_all_scripts
        if scripts:
            for path, leaf in part.listing:
                if leaf.size <= _MAX_SCRIPT_BYTES and matches(path, scripts):
                    text = b"".join(self._overlay.contents.chunks(leaf)).decode(errors="replace")
                    if re.search(self._assembly.copy_all_pattern, text):
                        return True
        moved = [row for row in copies if row.source != row.destination]
        if copies and all(part.files.find(row.source) is not None for row in moved):
            return False
        return all(part.files.find(row.destination) is not None for row in copies)

    def _mkdir(self, row: FilelistRow) -> None:
        above, _, name = row.destination.rpartition("/")
        parent = self._overlay.root.make(above, self._component)[0]
        if isinstance(parent.get(name), Leaf):
            del parent[name]
        parent.make(name, self._component)
        self._link(row)

    def _copy(self, destination: str, source: Folder | Leaf, mode: int | None) -> None:
        inside = list(source.leaves(destination)) if isinstance(source, Folder) else []
        for path, node in inside or [(destination, source)]:
            if isinstance(node, Folder):
                self._overlay.root.make(path, self._component)
            else:
                self._overlay.put(path, replace(node, mode=mode) if mode else node)

    def _link(self, row: FilelistRow) -> None:
        for link in row.links:
            above, _, name = link.rpartition("/")
            path = posixpath.join(self._overlay.root.make(above, self._component)[1], name)
            if path != row.destination:
                target = relative(row.destination, path)
                self._overlay.put(path, Leaf(self._component, "", "", target=target))
