"""Does in memory what an inner installer would do on disk."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from sdkpack.base.errors import some
from sdkpack.base.patterns import below, matches
from sdkpack.model import SdkpackError
from sdkpack.model.ascend import AscendInstall, AscendRules, Handler
from sdkpack.model.rules import Rule
from sdkpack.stages.layout.ascend.audit import Audit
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
        self,
        assembly: AscendRules,
        install: AscendInstall,
        overlay: Overlay,
        component: str,
        audit: Audit,
    ) -> None:
        self._assembly = assembly
        self._install = install
        self._overlay = overlay
        self._component = component
        self._audit = audit
        self.installed: list[str] = []  # the names of the parts
        self.wheels: list[Leaf] = []  # that the vendor's scripts would give to pip
        self.wheels_in_tree: list[Leaf] = []

    def install(self, part: InnerInstaller) -> None:
        rows = self._filelist(part)
        handlers = [h for h in self._assembly.handlers if matches(part.name, (h.name,))]
        if rows is not None:
            self._by_rows(part, rows)
        taken = {path for handler in handlers for path in self._by_handler(part, handler)}
        if rows is not None:
            self.installed.append(part.name)
            known = self._assembly.listed_parts
            if known and not (handlers or part.is_outermost or matches(part.name, known)):
                self._audit.comparison.unknown_parts.append(part.name)
        elif part.is_outermost:
            if taken:
                self.installed.append(part.name)
        elif self._audit.major(taken):
            self.installed.append(part.name)
            self._audit.unmatched(part, self._untaken(part, taken))
        else:
            self._by_general_rules(part, is_known=bool(handlers or part.installers))

    def add_empty_files(self) -> None:
        for path in self._assembly.empty_files:
            above, _, name = path.rpartition("/")
            folder = self._overlay.root.find(above)
            if isinstance(folder, Folder) and name not in folder:
                folder[name] = Leaf(self._component, "", "")

    def _filelist(self, part: InnerInstaller) -> list[FilelistRow] | None:
        name = self._assembly.filelist
        lists = [(p, leaf) for p, leaf in part.listing if p.rpartition("/")[2] == name]
        # The part's own is the largest; one for the vendor's version manager lies beside it.
        for _, leaf in sorted(lists, key=lambda item: ("manager" in item[0], -item[1].size)):
            if leaf.size > MAX_FILELIST_BYTES:
                raise SdkpackError(f"its file list is over {MAX_FILELIST_BYTES >> 20} MiB", HINT)
            content = b"".join(self._overlay.contents.chunks(leaf))
            if (found := parse_filelist(content, self._assembly.filelist_variables)) is None:
                continue
            self._audit.comparison.manifests.append(leaf.member)
            if found.problems:
                self._audit.comparison.unreadable.append(f"{leaf.member}: {some(found.problems)}")
                self._audit.degrade(part)
            return [each for row in found.rows for each in _expanded(row, part)]
        return None

    def _by_handler(self, part: InnerInstaller, handler: Handler) -> set[str]:
        """Returns the paths of the files that the handler knows."""
        places = _places(part, handler.rules)
        for path, leaf in part.listing:
            if destination := places.get(path):
                self._put(destination, leaf)
        wheels = {path: leaf for path, leaf in part.listing if matches(path, handler.wheels)}
        self.wheels += [leaf for leaf in wheels.values() if leaf not in self.wheels]
        return {*places, *wheels}

    def _by_general_rules(self, part: InnerInstaller, is_known: bool) -> None:
        """For a payload that has the installed layout. Any other is skipped."""
        general = Handler(part.name, self._assembly.general_rules, wheels=("**/*.whl",))
        if self._audit.major(_places(part, general.rules)):
            missing = self._untaken(part, self._by_handler(part, general))
            self.installed.append(part.name)
            self._audit.comparison.unknown_parts.append(part.name)
            self._audit.unmatched(part, missing)
            for path in missing:
                self._audit.degrade(part, path)
            return
        missing = self._untaken(part, set())
        # Older locks do not tell which files are minor, and must give the same tree as ever.
        if is_known and not self._assembly.minor_files:
            return
        if missing or not part.installers:
            self._audit.skip(part, is_empty=not missing)
        if missing or part.is_unreadable:
            self._audit.degrade(part)

    def _untaken(self, part: InnerInstaller, taken: set[str]) -> list[str]:
        return self._audit.major(path for path, _ in part.listing if path not in taken)

    def _by_rows(self, part: InnerInstaller, every_row: list[FilelistRow]) -> None:
        rows = [row for row in every_row if not row.why_not_for(self._install)]
        for row in rows:
            if row.operation == "mkdir":
                self._mkdir(row)
        wheels = {path: leaf for path, leaf in part.listing if path.endswith(".whl")}
        whole = self._copies_all(part, [row for row in every_row if row.operation in COPIES])
        if whole:
            self._copy("", part.files, None)
            self.wheels += wheels.values()
        else:
            self._copy_rows(part, rows)
            # A wheel that has a row of its own, or none at all; not one deep in a copied folder.
            listed = tuple(f"{row.source}/" for row in every_row)
            named = {row.source for row in rows}
            self.wheels += [
                leaf for p, leaf in wheels.items() if p in named or not f"{p}/".startswith(listed)
            ]
        self._audit.after_rows(part, every_row, whole)

    def _copy_rows(self, part: InnerInstaller, rows: list[FilelistRow]) -> None:
        for row in rows:
            if row.operation not in COPIES or (source := part.files.find(row.source)) is None:
                continue
            if not (row.keeps_existing and self._overlay.root.find(row.destination) is not None):
                whole = row.operation == "copy_entity" or isinstance(source, Leaf)
                self._copy(row.destination, source, row.mode if whole else None)
            self._link(row)
        for row in rows:
            leaf = self._overlay.root.find(row.destination) if row.operation == "del" else None
            if isinstance(leaf, Leaf) and row.mode is not None:
                self._overlay.put(row.destination, replace(leaf, mode=row.mode))

    def _copies_all(self, part: InnerInstaller, copies: list[FilelistRow]) -> bool:
        """Whether the payload has the installed layout already: by its scripts, or by its looks."""
        scripts = self._assembly.copy_all_scripts
        if scripts:
            for path, leaf in part.listing:
                if leaf.size <= _MAX_SCRIPT_BYTES and matches(path, scripts):
                    text = b"".join(self._overlay.contents.chunks(leaf)).decode(errors="replace")
                    if re.search(self._assembly.copy_all_pattern, text):
                        return True

        def has(path: str) -> bool:
            return part.files.find(path) is not None

        moved = [row for row in copies if row.source != row.destination]
        if copies and all(has(row.source) for row in moved):
            return False
        if all(has(row.destination) for row in copies):
            return True
        # Files are missing either way, so most of them decide.
        wanted = [row for row in moved if not row.why_not_for(self._install)]
        return sum(has(row.destination) for row in wanted) > sum(has(row.source) for row in wanted)

    def _put(self, path: str, leaf: Leaf) -> None:
        self._overlay.put(path, leaf)
        if path.endswith(".whl"):
            self.wheels_in_tree.append(leaf)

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
                self._put(path, replace(node, mode=mode) if mode else node)

    def _link(self, row: FilelistRow) -> None:
        for link in row.links:
            above, _, name = link.rpartition("/")
            path = posixpath.join(self._overlay.root.make(above, self._component)[1], name)
            if path != row.destination:
                target = relative(row.destination, path)
                self._overlay.put(path, Leaf(self._component, "", "", target=target))


def _places(part: InnerInstaller, rules: Sequence[Rule]) -> dict[str, str]:
    """For each file that a rule fits, its place in the tree; empty if the rule leaves it out."""
    places = {}
    for path, _ in part.listing:
        for rule in rules:
            if rest := below(path, rule.folder, rule.only):
                places[path] = "" if rule.why else posixpath.join(rule.to, rest)
                break
    return places


def _expanded(row: FilelistRow, part: InnerInstaller) -> Iterator[FilelistRow]:
    """MindStudio's lists have wildcards, which its script leaves to the shell."""
    sources = []
    if "*" in row.source:
        paths = (*(path for path, _ in part.listing), *part.installers)
        sources = [path for path in paths if matches(path, (row.source,))]
    if not sources:
        yield row
    for source in sources:
        destination = posixpath.join(posixpath.dirname(row.destination), posixpath.basename(source))
        yield replace(row, source=source, destination=destination)
