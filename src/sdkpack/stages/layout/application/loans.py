"""The application's own libraries and headers, linked into the SDK's folders.

Then compilers and the loader find one toolkit, and the tree has no library twice.
"""

import posixpath
import re
from collections.abc import Sequence

import msgspec

from sdkpack.base.patterns import below
from sdkpack.model import Entry, Lock
from sdkpack.model.application import BROUGHT, Loan
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.router import relative

_SHARED = re.compile(r"(.*/lib[\w+-]+\.so)(\.\d+)*")


class Loans:
    def __init__(self, loans: Sequence[Loan], tree: TreeBuilder) -> None:
        """Make it once the tree has the application's files, and no others."""
        self._tree = tree
        self._lent: dict[str, Entry] = {}  # by the link's path
        self._linkable: set[str] = set()
        for entry in tree.entries.values():
            if entry.path.endswith((".py", ".pyc")):
                continue
            for loan in loans:
                if (rest := below(entry.path, loan.folder, loan.only)) is not None:
                    self._lent.setdefault(path := f"{loan.to}/{rest}", entry)
                    if not loan.component:
                        self._linkable.add(path)
                    break

    def without_twins(self, lock: Lock) -> Lock:
        """With rules that leave out the SDK's own copy of each lent library."""
        globs = {path for path in self._lent if path.endswith(".a")}
        globs |= {f"{found[1]}*" for path in self._lent if (found := _SHARED.fullmatch(path))}
        layout = lock.layout.without(tuple(sorted(globs)), BROUGHT)
        return msgspec.structs.replace(lock, layout=layout)

    def add_links(self) -> None:
        """A header that the SDK has itself stays, as it matches the SDK's compiler."""
        tree = self._tree
        folders = tree.folders()
        for path, entry in sorted(self._lent.items()):
            names = {path: relative(entry.path, path)}
            if path in self._linkable and (found := _SHARED.fullmatch(path)):
                names.setdefault(found[1], posixpath.basename(path))
            for name, target in names.items():
                if name not in tree.entries and name not in folders:
                    tree.add_link(Entry(name, entry.component, "link", 0o777, target=target))
