"""Compiles an application's modules with its own version of Python. None of them is run.

A prefix may be read-only, and without bytecode Python would compile them at every start.
"""

import os
import posixpath
import re
import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from sdkpack.base.paths import clean_path
from sdkpack.base.text import last_line
from sdkpack.model import Entry, SdkpackError
from sdkpack.model.application import minor_version
from sdkpack.stages.layout.builder import TreeBuilder
from sdkpack.stages.layout.input_files import InputFile
from sdkpack.tree.writer import TreeWriter

MAX_MODULE_BYTES = 8 << 20
_MAX_WORKERS = 8
_SIZES = struct.Struct("<II")
# All that Python needs to start, and to compile any source.
_NEEDED = re.compile(
    r"bin/python3\.\d+|lib/python3\.\d+/((encodings/)?\w+\.py"
    r"|lib-dynload/(unicodedata|_codecs\w+|_multibytecodec)\..*)"
)
# Each module is compiled in a new process, since what came before it would show in its bytes.
# The result has a hash of its source where others have a time, so it holds wherever it is copied.
_WORKER = """
import _imp, marshal, posix, sys
from _frozen_importlib_external import MAGIC_NUMBER

def holds_address(value):
    if isinstance(value, (tuple, frozenset)):
        return any(map(holds_address, value))
    return value is None or value is ...

def varies(code):
    for value in code.co_consts:
        if isinstance(value, frozenset) and holds_address(value):
            return True
        if hasattr(value, "co_consts") and varies(value):
            return True

def compiled(name, source):
    code = compile(source, name, "exec", dont_inherit=True)
    if sys.version_info < (3, 11) and varies(code):  # such a set's order follows the addresses
        return b""
    key = _imp.source_hash(int.from_bytes(MAGIC_NUMBER, "little"), source)
    return MAGIC_NUMBER + (3).to_bytes(4, "little") + key + marshal.dumps(code)

def read(size):
    return posix.read(0, size)

while sizes := read(8):
    name = read(int.from_bytes(sizes[:4], "little")).decode()
    source = read(int.from_bytes(sizes[4:], "little"))
    if not posix.fork():
        try:
            result = compiled(name, source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last: deep nesting
            result = b""
        sys.stdout.buffer.write(len(result).to_bytes(4, "little") + result)
        sys.stdout.buffer.flush()
        posix._exit(0)
    if posix.wait()[1]:
        sys.exit("it failed on " + name)
"""


class BytecodeCompiler:
    def __init__(self, python: str, scratch: Path, threads: int) -> None:
        self._python = minor_version(python)
        self._folder = scratch / "bytecode"
        self._folder.mkdir()
        self._modules: list[list[Entry]] = [[] for _ in range(min(threads, _MAX_WORKERS))]
        self._sizes = [0] * len(self._modules)

    def add(self, entry: Entry, source: bytes) -> None:
        number = self._sizes.index(min(self._sizes))
        name = entry.path.encode()
        with (self._folder / f"{number}.in").open("ab") as stream:
            stream.write(_SIZES.pack(len(name), len(source)) + name + source)
        self._modules[number].append(entry)
        self._sizes[number] += len(source) + 1

    def finish(self, package: InputFile, tree: TreeBuilder) -> None:
        """`package` is that of a Python that runs on this host."""
        self._run(self._unpack(package))
        tag = "cpython-" + self._python.replace(".", "")
        # In the order of their paths, whatever the number of workers.
        for entry, path, start, size in sorted(self._results(), key=lambda row: row[0].path):
            folder, name = posixpath.split(entry.path)
            compiled = f"{folder}/__pycache__/{name.removesuffix('.py')}.{tag}.pyc"
            with path.open("rb") as stream:
                stream.seek(start)
                tree.add_file(Entry(compiled, entry.component, size=size), [stream.read(size)])

    def _unpack(self, package: InputFile) -> Path:
        writer = TreeWriter(self._folder / "python")
        with closing(package.open_members()) as members:
            for member in members:
                if member.kind == "file" and _NEEDED.fullmatch(name := clean_path(member.path)):
                    with writer.file(name, member.mode, member.size) as stream:
                        stream.writelines(member.content)
        return writer.root / f"bin/python{self._python}"

    def _run(self, program: Path) -> None:
        command = [str(program), "-S", "-B", "-W", "ignore", "-c", _WORKER]
        variables = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "PYTHONNOUSERSITE": "1"}
        if searched := os.environ.get("LD_LIBRARY_PATH"):
            variables["LD_LIBRARY_PATH"] = searched
        with ExitStack() as cleanup:
            workers = []
            for path in sorted(self._folder.glob("*.in")):
                try:
                    worker = subprocess.Popen(
                        command,
                        stdin=cleanup.enter_context(path.open("rb")),
                        stdout=cleanup.enter_context(path.with_suffix(".out").open("wb")),
                        stderr=subprocess.PIPE,
                        cwd=self._folder,
                        env=variables,
                    )
                except OSError as error:
                    raise _cannot_compile(str(error.strerror)) from error
                workers.append(cleanup.enter_context(worker))
                cleanup.callback(worker.kill)
            for worker in workers:
                _, output = worker.communicate()
                if worker.returncode:
                    raise _cannot_compile(last_line(output.decode(errors="replace")))

    def _results(self) -> Iterator[tuple[Entry, Path, int, int]]:
        for number, entries in enumerate(self._modules):
            if not entries:
                continue
            path = self._folder / f"{number}.out"
            with path.open("rb") as stream:
                for entry in entries:
                    size = int.from_bytes(stream.read(4), "little")
                    if size:
                        yield entry, path, stream.tell(), size
                    stream.seek(size, os.SEEK_CUR)


def _cannot_compile(why: str) -> SdkpackError:
    return SdkpackError(
        f"conda-forge's Python cannot compile the application's modules here: {why}",
        "It runs from --out, which needs room, must not be mounted noexec, and needs glibc 2.17.",
    )
