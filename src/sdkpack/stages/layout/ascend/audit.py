"""Tells what became of every part of an input, and of every file that its file lists name."""

from collections.abc import Iterable, Iterator, Sequence

from sdkpack.base.paths import parents
from sdkpack.base.patterns import matches
from sdkpack.model.ascend import AscendInstall, AscendRules
from sdkpack.model.comparison import Comparison
from sdkpack.stages.layout.ascend.contents import Leaf
from sdkpack.stages.layout.ascend.filelist import COPIES, FilelistRow
from sdkpack.stages.layout.ascend.nesting import InnerInstaller
from sdkpack.stages.layout.ascend.overlay import Folder
from sdkpack.stages.layout.router import NO_REASON

REPLACED = "replaced by a later file"


class Audit:
    """Fills one input's `Comparison`, from names alone."""

    def __init__(
        self, assembly: AscendRules, install: AscendInstall, root: Folder, comparison: Comparison
    ) -> None:
        self._assembly = assembly
        self._install = install
        self._root = root
        self._placed: list[tuple[str, Leaf]] = []  # a later part or input may still replace them
        self.comparison = comparison

    def major(self, paths: Iterable[str]) -> list[str]:
        """Without installers' scripts and records."""
        return [path for path in paths if not matches(path, self._assembly.minor_files)]

    def degrade(self, part: InnerInstaller, path: str = "") -> None:
        """For want of the part, or of only its file at `path`."""
        if not matches(part.name, self._assembly.optional_parts):
            self.comparison.degrade(f"{part.name}/{path}" if path else part.name)

    def skip(self, part: InnerInstaller, is_empty: bool) -> None:
        cause = "it has nothing to install" if is_empty else "no rule fits its files"
        self.comparison.skipped_parts.append(part.name)
        self.comparison.causes[part.name] = "it cannot be read" if part.is_unreadable else cause

    def unmatched(self, part: InnerInstaller, paths: Iterable[str]) -> None:
        self.comparison.unmatched += (f"{part.name}/{path}" for path in paths)

    def after_rows(self, part: InnerInstaller, rows: Sequence[FilelistRow], whole: bool) -> None:
        """Call it once the part is installed. `whole` says that it was copied as it is."""
        for row, source, destination, leaf in self._named_files(part, rows, whole):
            why_not = row.why_not_for(self._install)
            if why_not and not (whole and leaf):
                self.comparison.leave_out(why_not)
            elif leaf:
                self._place(row, destination, leaf)
            elif source in part.installers:
                self.comparison.leave_out("an inner installer, which is read as a part")
            elif not source:
                self.comparison.leave_out("made by the vendor's scripts")
            else:
                self.comparison.absent.append(f"{part.name}/{source}")
                # The vendor's installer too goes on without a file of a folder that it copies.
                if row.operation in COPIES and self.major([destination]):
                    self.degrade(part, source)

    def finish(self, leave_out: tuple[str, ...]) -> None:
        """Call it once every input is installed."""
        for path, leaf in self._placed:
            final = self._root.find(path)
            if not isinstance(final, Leaf) or not _same_origin(final, leaf):
                self.comparison.leave_out(REPLACED)
            elif matches(self._root.real_path(path), leave_out):
                self.comparison.leave_out(NO_REASON)
            else:
                self.comparison.packaged += 1
        self._placed.clear()

    def _place(self, row: FilelistRow, destination: str, leaf: Leaf) -> None:
        found = self._root.find(destination)
        if not isinstance(found, Leaf):
            self.comparison.leave_out(REPLACED)
        elif row.keeps_existing and not _same_origin(found, leaf):
            self.comparison.leave_out("an earlier part's configuration file is kept")
        else:
            self._placed.append((destination, found))

    def _named_files(
        self, part: InnerInstaller, rows: Sequence[FilelistRow], whole: bool
    ) -> Iterator[tuple[FilelistRow, str, str, Leaf | None]]:
        """Each file once: its row, source and destination, and itself if the part has it."""
        copies = [row for row in rows if row.operation in COPIES]
        copies.sort(key=lambda row: bool(row.why_not_for(self._install)))
        sources: dict[str, str] = {}
        seen = set()
        for row in copies:
            source = row.destination if whole else row.source
            sources.setdefault(row.destination, source)
            node = part.files.find(source)
            files: Iterable[tuple[str, Leaf | None]]
            if isinstance(node, Folder):
                files = node.files(row.destination)
            else:
                files = [(row.destination, node)]
            for destination, leaf in files:
                if destination not in seen:
                    seen.add(destination)
                    yield row, source, destination, leaf
        # `del` rows list what the copied folders should hold.
        for row in rows:
            if row.operation != "del" or row.destination in seen:
                continue
            seen.add(row.destination)
            if top := next((above for above in parents(row.destination) if above in sources), ""):
                source = sources[top] + row.destination.removeprefix(top)
                node = part.files.find(source)
                if not isinstance(node, Folder):
                    yield row, source, row.destination, node
            elif not isinstance(self._root.find(row.destination), Folder):
                yield row, "", row.destination, None


def _same_origin(one: Leaf, other: Leaf) -> bool:
    return (one.blob, one.member) == (other.blob, other.member)
