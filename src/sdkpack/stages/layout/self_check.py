"""Compares what one input gave to the tree with what the vendor's manifests in it say.

It works on the members' names, which the one pass over the input has seen.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection

from sdkpack.base.errors import some
from sdkpack.base.paths import parents
from sdkpack.base.patterns import matches
from sdkpack.model import Lock, Member, Reporter
from sdkpack.model.comparison import Comparison
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.nvidia_manifests import Listed, VendorList, parse_vendor_list
from sdkpack.stages.layout.router import Router

MAX_MANIFEST_BYTES = 8 << 20
_DANGLING = "the link leads to nothing in this build"
_NO_LIBRARY = "the pkg-config file is for a library that is not in this build"

_Matcher = tuple[Listed, Callable[[str], object]]


class SelfCheck:
    def __init__(self, lock: Lock, input_name: str, router: Router) -> None:
        self._layout = lock.layout
        self._router = router
        self._with_required = {c.name for c in lock.components if c.required}
        self._kinds = [m for m in lock.layout.manifests if matches(input_name, (m.input,))]
        self._is_link: dict[str, bool] = {}  # of every member
        self._lists: dict[str, VendorList] = {}
        self._by_folder: dict[str, list[_Matcher]] = defaultdict(list)
        self._matched: set[Listed] = set()
        self._unopened: dict[str, str] = {}  # with the cause
        self._unknown_parts: set[str] = set()
        self._placed: dict[str, str] = {}  # the members of those parts
        self._misfits: dict[str, str] = {}  # with the cause

    def syntax_of(self, name: str) -> str | None:
        """None for a member that is no manifest."""
        return next((kind.syntax for kind in self._kinds if matches(name, (kind.member,))), None)

    def see(self, member: Member, name: str) -> bool:
        """True for a manifest, whose content it has read."""
        if not self._kinds:
            return False
        if member.kind != "file" or not (syntax := self.syntax_of(name)):
            self._is_link[name] = member.kind == "link"
            return False
        if member.size > MAX_MANIFEST_BYTES:
            found = VendorList(problems=[f"it is over {MAX_MANIFEST_BYTES >> 20} MiB"])
        else:
            found = parse_vendor_list(syntax, name, b"".join(member.content))
        self._lists[name] = found
        flags = re.IGNORECASE if found.ignores_case else re.NOFLAG
        for listed in found.files:
            self._by_folder[listed.folder].append((listed, re.compile(listed.regex, flags).match))
        return True

    def skip(self, name: str, problem: str) -> None:
        """For an archive inside the input that cannot be read."""
        self._unopened[name] = problem

    def note_placed(self, unknown_part: str, name: str, path: str) -> None:
        self._unknown_parts.add(unknown_part)
        self._placed[name] = path

    def note_misfit(self, unknown_part: str, name: str, cause: str) -> None:
        self._unknown_parts.add(unknown_part)
        self._misfits[name] = cause

    @property
    def pc_files(self) -> list[str]:
        return sorted({name for found in self._lists.values() for name in found.pc_files})

    def vendor_path(self, name: str) -> str | None:
        """Where the vendor installs a member; None if no manifest names it."""
        paths = []
        for folder in (*parents(name), ""):
            rest = name[len(folder) :].lstrip("/")
            for listed, fits in self._by_folder.get(folder, ()):
                if fits(rest):
                    self._matched.add(listed)
                    paths.append(posixpath.join(listed.to, rest))
        return paths[0] if paths else None

    def comparison(self, tree: TreeBuilder, licenses: Collection[str]) -> Comparison:
        """Call it once the tree is whole."""
        result = Comparison(
            manifests=sorted(self._lists), unknown_parts=sorted(self._unknown_parts)
        )
        unmatched = set(self._misfits)
        without_rule = []
        for name, is_link in self._is_link.items():
            place = self._router.wanted(name)
            reason = "" if place else self._router.why_left_out(name)
            path = (place and tree.spelling(self._placed.get(name, place.path))) or ""
            vendor_path = self.vendor_path(name)
            if vendor_path is None:
                if not (place or reason or name in licenses):
                    without_rule.append(name)
            elif name in licenses:
                result.packaged += 1
            elif name in unmatched:
                continue
            elif path in tree.entries:
                result.packaged += 1
                if path.lower() != vendor_path.lower():
                    theirs, ours = _differing_folders(vendor_path, path)
                    result.moved[theirs] = ours
            elif reason or (place and is_link):
                result.leave_out(reason or _DANGLING)
            else:
                unmatched.add(name)
        self._count_pc_files(result, tree)
        result.unmatched = sorted(unmatched)
        result.skipped_parts = [*self._parts_of(without_rule), *self._unopened]
        result.causes = self._misfits | self._unopened
        result.absent = self._absent()
        result.unreadable = [
            f"{name}: {problem}"
            for name, found in sorted(self._lists.items())
            for problem in found.problems
        ]
        vital = [name for name in without_rule if matches(name, self._layout.vital)]
        for name in result.skipped_parts:
            if any(member == name or member.startswith(f"{name}/") for member in vital):
                result.degrade(name)
        for name in result.unmatched:
            if matches(name, self._layout.vital):
                result.degrade(name)
        for component in self._lost_components(tree):
            result.degrade(component)
        return result

    def _lost_components(self, tree: TreeBuilder) -> list[str]:
        """Those with essential files that the vendor would install, and of which none came."""
        empty = self._with_required - tree.components()
        places = (
            self._router.wanted(posixpath.join(listed.folder, listed.glob))
            for found in self._lists.values()
            if empty and not found.only_warns
            for listed in found.files
        )
        return sorted(empty & {place.component for place in places if place})

    def _count_pc_files(self, result: Comparison, tree: TreeBuilder) -> None:
        folder = self._layout.pkgconfig.folder if self._layout.pkgconfig else ""
        for name in self.pc_files:
            if f"{folder}/{posixpath.basename(name)}" in tree.entries:
                result.packaged += 1
            else:
                result.leave_out(_NO_LIBRARY)

    def _absent(self) -> list[str]:
        """Whole packages, and wanted files that are named in full. Patterns may match nothing."""
        found_packages = {listed.package for listed in self._matched}
        absent = set()
        for listed in (listed for found in self._lists.values() for listed in found.files):
            name = posixpath.join(listed.folder, listed.glob)
            if listed.package not in found_packages:
                absent.add(listed.package)
            elif listed not in self._matched and "*" not in name and self._router.wanted(name):
                absent.add(name)
        return sorted(absent)

    def _parts_of(self, names: list[str]) -> list[str]:
        """Whole top folders by their names. Files at the top are the installer's own programs."""
        lost = set(names)
        known = {name.partition("/")[0] for name in self._is_link if name not in lost}
        tops = {name: name.partition("/")[0] for name in names if "/" in name}
        return sorted({name if top in known else top for name, top in tops.items()})


def _differing_folders(theirs: str, ours: str) -> tuple[str, str]:
    """The two paths without the names that they end in, but neither of them empty."""
    first, second = theirs.split("/"), ours.split("/")
    while len(first) > 1 and len(second) > 1 and first[-1] == second[-1]:
        del first[-1], second[-1]
    return "/".join(first), "/".join(second)


def report(comparison: Comparison, reporter: Reporter) -> None:
    filename = comparison.file
    if comparison.unknown_parts:
        parts = some(comparison.unknown_parts, 10)
        reporter.note(f"{filename} has parts that are new to sdkpack; packaging them: {parts}")
    warnings = {
        "has files that the vendor would install, and that are not packaged": comparison.unmatched,
        "has parts that sdkpack skips": comparison.skipped_parts,
        "lacks what its own manifest names": comparison.absent,
        "could not be checked against all of its manifests": comparison.unreadable,
    }
    for text, names in warnings.items():
        if names:
            reporter.warn(f"{filename} {text}: {some(comparison.with_causes(names), 10)}")
