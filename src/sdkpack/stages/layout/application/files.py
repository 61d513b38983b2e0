"""The one way by which an application's files enter the tree."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

from sdkpack.base.streams import hash_chunks
from sdkpack.model import Chunk, Entry
from sdkpack.stages.layout.application.bytecode import MAX_MODULE_BYTES, BytecodeCompiler
from sdkpack.stages.layout.builder import TreeBuilder

# sh runs the second line, and Python takes the second and third for a string.
LAUNCHER = b"""#!/bin/sh
'''exec' "$(dirname -- "$(readlink -f -- "$0")")/python3" "$0" "$@"
' '''
"""


class ApplicationWriter:
    def __init__(self, tree: TreeBuilder, compiler: BytecodeCompiler, modules: str) -> None:
        """`modules` is the folder below which Python's sources are compiled."""
        self.tree = tree
        self._compiler = compiler
        self._modules = f"{modules}/"
        self.clashes: dict[tuple[str, str], list[str]] = defaultdict(list)  # by both inputs

    def add(self, entry: Entry, content: Iterable[Chunk]) -> Entry:
        """Returns what stands at that path now. pip too lets two wheels have one file."""
        if first := self.tree.entries.get(entry.path):
            if first.sha256 != hash_chunks(content):
                self.clashes[first.blob, entry.blob].append(entry.member or entry.path)
            return first
        is_module = entry.path.endswith(".py") and entry.path.startswith(self._modules)
        if is_module and entry.size <= MAX_MODULE_BYTES:
            self.tree.add_file(entry, [source := b"".join(content)])
            self._compiler.add(self.tree.entries[entry.path], source)
        else:
            self.tree.add_file(entry, content)
        return self.tree.entries[entry.path]

    def add_text(self, entry: Entry, text: bytes, edit: str = "") -> Entry:
        return self.add(dataclasses.replace(entry, size=len(text), edit=edit), [text])

    def add_script(self, entry: Entry, source: bytes) -> Entry:
        """`source` has lost its `#!` line. It will run with the Python that lies beside it."""
        entry = dataclasses.replace(entry, mode=0o755)
        edit = "its interpreter is found beside it" if entry.member else ""
        if b"__future__" not in source:
            return self.add_text(entry, LAUNCHER + source, edit)
        # Such an import may follow only one string, and the script may have its own.
        folder, _, name = entry.path.rpartition("/")
        self.add_text(
            dataclasses.replace(entry, path=f"{folder}/.{name}", mode=0o644), source, edit
        )
        code = (
            "import os, runpy\n"
            "folder = os.path.dirname(os.path.realpath(__file__))\n"
            f"runpy.run_path(os.path.join(folder, {'.' + name!r}), run_name='__main__')\n"
        )
        return self.add_text(dataclasses.replace(entry, member=""), LAUNCHER + code.encode())
